package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/examples/internal/mnist/mnisttest"
)

func TestItLearnsBars(t *testing.T) {
	var printed strings.Builder
	require.NoError(t, run(t.Context(), &printed, mnisttest.Bars(t, 640, 20)))
	require.Regexp(t, `int8: 100.00% of 20 test images right`, printed.String())
}
