//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// keepOwner does what it may: only root can give a file away, but any member can give it to a group.
func keepOwner(f *os.File, earlier fs.FileInfo) {
	if stat, ok := earlier.Sys().(*syscall.Stat_t); ok && f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = f.Chown(-1, int(stat.Gid))
	}
}

// replace copies over a target that no rename can replace: a mount point, or another user's file in a sticky folder.
func replace(temporary, target string) error {
	if err := os.Rename(temporary, target); !errors.Is(err, syscall.EBUSY) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	from, err := os.Open(temporary)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	if err = fillAndClose(to, func(w io.Writer) error {
		_, err := io.Copy(w, from)
		return err
	}); err == nil {
		_ = os.Remove(temporary)
	}
	return err
}
