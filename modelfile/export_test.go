package modelfile

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

// Opened gives the JSON of a file's graph, and a function that makes a well-formed file from other
// JSON and the same tensors. It is for the tests that import infer, and so cannot be in this package.
func Opened(t testing.TB, content []byte) (string, func(description string) []byte) {
	c, err := readContainer(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	if c.graph == "" {
		opened, text, err := openCompact(c.arrays, int64(len(content)))
		require.NoError(t, err)
		return string(text), func(description string) []byte {
			c.arrays[indexKey], c.arrays[weightsKey] = opened.tensors([]byte(description))
			parts, _ := c.parts()
			return bytes.Join(parts, nil)
		}
	}
	return c.graph, func(description string) []byte {
		parts, _ := (&container{Version, description, c.arrays}).parts() // no parts are no model either
		return bytes.Join(parts, nil)
	}
}

// Sealed mends the checksum of a file.
var Sealed = sealed
