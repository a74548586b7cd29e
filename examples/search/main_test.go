package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindsTheLineThatSharesTheWords(t *testing.T) {
	for query, want := range map[string]string{"Stolen card, lost": "My card is lost or stolen.", "late parcel": "My parcel is late."} {
		var out strings.Builder
		require.NoError(t, search(t.Context(), &out, query))
		require.Contains(t, strings.Split(out.String(), "\n")[0], want)
	}
}
