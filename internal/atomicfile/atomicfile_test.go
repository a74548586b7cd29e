package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertHolds(t *testing.T, path, want string) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(content))
}

func assertAlone(t *testing.T, path string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestEarlierFileIsWholeUntilTheNewOneIs(t *testing.T) {
	path, failure := filepath.Join(t.TempDir(), "model"), errors.New("failure")
	require.NoError(t, WriteBytes(path, []byte("earlier")))
	err := Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<18))
		assertHolds(t, path, "earlier")
		return errors.Join(err, failure)
	})
	require.ErrorIs(t, err, failure)
	require.ErrorContains(t, err, path)
	require.NoError(t, Check(path))
	assertHolds(t, path, "earlier")
	require.NoError(t, WriteBytes(path, []byte("new")))
	assertHolds(t, path, "new")
	assertAlone(t, path)
}

func TestPathsThatCannotBeWritten(t *testing.T) {
	folder := t.TempDir()
	missing := filepath.Join(folder, "missing", "model")
	for path, want := range map[string]string{folder: "is a folder", missing: "create the folder", "": "empty"} {
		assert.ErrorContains(t, Check(path), want)
		assert.ErrorContains(t, WriteBytes(path, nil), want)
	}
	assert.ErrorIs(t, Check(missing), fs.ErrNotExist)
}
