package prepare_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/prepare"
)

func TestByteSizes(t *testing.T) {
	for text, want := range map[string]int64{"9000": 9000, "7B": 7, "300kB": 300_000, "1.5MiB": 3 << 19, "2 mb": 2e6, "1G": 1e9} {
		got, err := prepare.ParseSize(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "0", "-1", "1.2.3", "kB", "1TB", "1ib", strings.Repeat("9", 30)} {
		_, err := prepare.ParseSize(text)
		require.Error(t, err, text)
	}
}
