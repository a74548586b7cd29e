package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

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
	folder := withOwnTemporaryFolder(t)
	missing := filepath.Join(folder, "missing", "model")
	for path, want := range map[string]string{folder: "is a folder", missing: "create the folder", "": "empty"} {
		assert.ErrorContains(t, Check(path), want)
		assert.ErrorContains(t, WriteBytes(path, nil), want)
	}
	assert.ErrorIs(t, Check(missing), fs.ErrNotExist)
}

func withOwnTemporaryFolder(t *testing.T) string {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	t.Setenv("TMP", folder)
	return folder
}

// assertKept checks the file that an error names, and gives its folder.
func assertKept(t *testing.T, err error, want string) string {
	t.Helper()
	require.Error(t, err)
	_, kept, _ := strings.Cut(err.Error(), "; the result is kept as ")
	assertHolds(t, kept, want)
	return filepath.Dir(kept)
}

func TestAResultThatCannotBePutInPlaceIsKeptAndNamed(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 0
	folder, temporary := t.TempDir(), withOwnTemporaryFolder(t)
	path := filepath.Join(folder, "model")
	assert.Equal(t, folder, assertKept(t, Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, "new")
		return errors.Join(err, os.Mkdir(path, 0o700))
	}), "new"))
	assert.Equal(t, temporary, assertKept(t, WriteBytes(filepath.Join(folder, "gone", "model"), []byte("new")), "new"))
}

// Case 153.
func TestAFileIsReplacedOnceItsReaderIsDone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, WriteBytes(path, []byte("earlier")))
	reader, err := os.Open(path)
	require.NoError(t, err)
	require.NoError(t, Check(path))
	var closing sync.WaitGroup
	closing.Go(func() {
		time.Sleep(100 * time.Millisecond)
		assert.NoError(t, reader.Close())
	})
	assert.NoError(t, WriteBytes(path, []byte("new")))
	closing.Wait()
	assertHolds(t, path, "new")
	assertAlone(t, path)
}

func TestTheNullDeviceIsNotTheStandardOutput(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	stdout := os.Stdout
	os.Stdout = w
	err = WriteBytes(os.DevNull, []byte("new"))
	os.Stdout = stdout
	require.NoError(t, errors.Join(err, w.Close()))
	printed, err := io.ReadAll(r)
	require.NoError(t, errors.Join(err, r.Close()))
	assert.Empty(t, printed)
}
