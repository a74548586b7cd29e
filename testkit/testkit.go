// Package testkit holds what the tests of all packages share. The folders below it hold the rest of
// the test support, and the tests that belong to no one package.
package testkit

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// Close requires got to have the values of want, to within delta. Testify's own check reads only as
// many values as it was given, and so passes on none.
func Close[T float32 | float64](t require.TestingT, want, got []T, delta float64, about ...any) {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.NotEmpty(t, want, about...)
	require.Len(t, got, len(want), about...)
	require.InDeltaSlice(t, want, got, delta, about...) //nolint:forbidigo // the lengths are equal
}

// Setting returns one of the variables of docs/development.md, and skips the test without it.
func Setting(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("$%s is not set", variable)
	}
	return value
}
