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
	path := filepath.Join(withOwnTemporaryFolder(t), "model")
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

// Case 152.
func TestAReplacedFileKeepsItsOwner(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.WriteFile(path, nil, 0o640))
	if err := os.Chown(path, 1234, 5678); err != nil {
		t.Skip("it takes root to give a file away")
	}
	require.NoError(t, WriteBytes(path, []byte("new")))
	var stat syscall.Stat_t
	require.NoError(t, syscall.Stat(path, &stat))
	assert.Equal(t, []uint32{1234, 5678, 0o640}, []uint32{stat.Uid, stat.Gid, stat.Mode & 0o777})
}

// Case 151.
func TestAMountedFileIsWrittenOrRefusedBeforehand(t *testing.T) {
	host, path := filepath.Join(t.TempDir(), "model"), filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.WriteFile(host, []byte("earlier"), 0o600))
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	if err := syscall.Mount(host, path, "", syscall.MS_BIND, ""); err != nil {
		t.Skip("it takes root to mount a file")
	}
	defer func() { assert.NoError(t, syscall.Unmount(path, 0)) }()
	require.NoError(t, Check(path))
	require.NoError(t, WriteBytes(path, []byte("new")))
	assertHolds(t, host, "new")
	assertAlone(t, path)

	require.NoError(t, syscall.Mount("", path, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	assert.ErrorContains(t, Check(path), "read-only file system; make it writable")
	assertKept(t, WriteBytes(path, []byte("newer")), "newer")
	assertHolds(t, host, "new")
}
