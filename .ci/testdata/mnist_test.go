package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/examples/internal/mnist"
	"github.com/qatkit/qatkit/examples/internal/mnist/mnisttest"
)

// The step "upgrade" adds this test to the released MNIST example.
func TestItLearnsBars(t *testing.T) {
	digits, test, err := mnist.Load(t.Context(), mnisttest.Bars(t, 320, 20))
	require.NoError(t, err)
	stages, err := fit(t.Context(), digits, t.TempDir())
	require.NoError(t, err)
	var table strings.Builder
	require.NoError(t, compare(t.Context(), &table, stages, test))
	require.Regexp(t, `int8 │ +100\.00%`, table.String())
}
