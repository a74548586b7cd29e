package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A limit on the size of files fails a write half way, as a full disk does.
func TestNoRoomLeavesTheEarlierFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, WriteBytes(path, []byte("earlier")))
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := WriteBytes(path, make([]byte, 2<<20))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	assert.EqualError(t, err, "cannot write "+path+": file too large")
	assertHolds(t, path, "earlier")
	assertAlone(t, path)
}

func TestUnwritableFolderLeavesTheEarlierFile(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("permissions do not bind root")
	}
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, WriteBytes(path, []byte("earlier")))
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o500))
	assert.ErrorIs(t, Check(path), fs.ErrPermission)
	assert.ErrorIs(t, WriteBytes(path, nil), fs.ErrPermission)
	assertHolds(t, path, "earlier")
	require.NoError(t, os.Chmod(filepath.Dir(path), 0o700))
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	folder := t.TempDir()
	link, target := filepath.Join(folder, "latest"), filepath.Join(folder, "model")
	require.NoError(t, os.Symlink("model", link))
	require.NoError(t, WriteBytes(link, []byte("earlier")))
	require.NoError(t, os.Chmod(target, 0o640))
	require.NoError(t, WriteBytes(link, []byte("new")))
	assertHolds(t, target, "new")
	info, err := os.Stat(target)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o640), info.Mode())
}

func TestPipeIsWrittenNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	require.NoError(t, WriteBytes(path, []byte("new")))
	content := make([]byte, 3)
	_, err = pipe.Read(content)
	require.NoError(t, err)
	assert.Equal(t, "new", string(content))
	require.NoError(t, pipe.Close())
}
