package mnist

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOtherFilesAreNotTakenForTheOriginals(t *testing.T) {
	dir := t.TempDir()
	require.ErrorIs(t, verify(dir), os.ErrNotExist)
	require.NoError(t, os.WriteFile(filepath.Join(dir, originals[0].name), []byte("not digits"), 0o600))
	require.ErrorContains(t, verify(dir), originals[0].name+" is not the original file")
}

func TestAFailedDownloadSaysWhatToDo(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	_, _, err := Load(t.Context(), "")
	require.ErrorContains(t, err, "name a folder of its IDX files with -data")
}
