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
	require.Regexp(t, `(?s)int8: 100.00% of the digits right.*is a 0 with .* the model says 0 and`, printed.String())
}
