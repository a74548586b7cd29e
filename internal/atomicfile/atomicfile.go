// Package atomicfile replaces a file so that a reader, a crash or a full disk finds either the
// earlier content or the new one, whole.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

// Write has fill write a temporary file beside path, syncs it, and renames it to path. An earlier
// file keeps its owner and permissions, and a symbolic link keeps pointing where it did. A device, a pipe or
// the standard output, which a rename would destroy, is written directly.
//
// Content that cannot be put at path is kept in a file that the error names. For that, fill may be called twice.
func Write(path string, fill func(io.Writer) error) error {
	kept, err := write(path, fill)
	if err != nil && kept == "" && !IsStream(path) {
		kept = rescue(path, fill)
	}
	if err = explain(path, err); kept != "" {
		return fmt.Errorf("%w; the result is kept as %s", err, kept)
	}
	return err
}

// WriteBytes is Write for content that is already in memory.
func WriteBytes(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Check reports whether Write could replace path, and changes nothing. Call it before long work.
func Check(path string) error { return explain(path, check(path)) }

func check(path string) error {
	target, earlier, err := resolve(path)
	if err != nil || isStream(earlier) {
		return err
	}
	if earlier != nil { // it may be immutable or mounted read-only, which its folder does not show
		f, err := os.OpenFile(target, os.O_WRONLY, 0)
		if err != nil {
			return fmt.Errorf("%w; make it writable, or give another name", errors.Unwrap(err))
		}
		_ = f.Close()
	}
	f, err := createBeside(target)
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{0}) // a full disk may still have room for an empty file
	return errors.Join(err, f.Close(), os.Remove(f.Name()))
}

// write gives the temporary file, if that is whole but could not take the place of path.
func write(path string, fill func(io.Writer) error) (kept string, _ error) {
	target, earlier, err := resolve(path)
	if err != nil {
		return "", err
	}
	if isStdout(earlier) {
		return "", fill(os.Stdout)
	}
	if isStream(earlier) {
		f, err := os.OpenFile(target, os.O_WRONLY, 0)
		if err != nil {
			return "", err
		}
		return "", errors.Join(fill(f), f.Close())
	}
	f, err := createBeside(target)
	if err != nil {
		return "", err
	}
	if earlier != nil {
		_ = f.Chmod(earlier.Mode().Perm()) // some file systems have no permissions
		keepOwner(f, earlier)
	}
	if err := fillAndClose(f, fill); err != nil {
		_ = os.Remove(f.Name())
		return "", err
	}
	if err := replace(f.Name(), target); err != nil {
		return f.Name(), err
	}
	syncFolder(filepath.Dir(target))
	return "", nil
}

// rescue writes to the system's temporary folder, which may be on another disk. It gives "" if that fails too.
func rescue(path string, fill func(io.Writer) error) string {
	f, err := os.CreateTemp("", "qatkit-*"+filepath.Ext(path))
	if err != nil {
		return ""
	}
	if fillAndClose(f, fill) != nil {
		_ = os.Remove(f.Name())
		return ""
	}
	return f.Name()
}

// maxLinks only ends a chain that changes while it is followed: os.Stat has refused a loop.
const maxLinks = 255

// resolve follows symbolic links to the file that is to be replaced, which need not exist yet.
func resolve(path string) (target string, earlier fs.FileInfo, err error) {
	earlier, err = os.Stat(path)
	switch {
	case path == "":
		return "", nil, errors.New("the path is empty")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", nil, err
	case err == nil && earlier.IsDir():
		return "", nil, errors.New("it is a folder; give the name of a file")
	case isStream(earlier):
		return path, earlier, nil
	}
	for range maxLinks {
		link, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(link) {
			folder, _ := filepath.Split(path)
			link = folder + link // Join would cancel ".." against a folder that is itself a link
		}
		path = link
	}
	return path, earlier, nil //nolint:nilerr // Readlink fails on what is not a link, which ends the chain
}

func isStream(info fs.FileInfo) bool {
	return info != nil && (info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe|fs.ModeSocket) != 0 || isStdout(info))
}

func isStdout(info fs.FileInfo) bool {
	stdout, err := os.Stdout.Stat()
	// Windows gives devices and pipes no identity, so SameFile would take NUL for the console.
	return info != nil && err == nil && os.SameFile(info, stdout) && (runtime.GOOS != "windows" || info.Mode().IsRegular())
}

// IsStream reports whether a second Write would add to the first, and not replace it.
func IsStream(path string) bool {
	info, _ := os.Stat(path)
	return isStream(info)
}

// IsStdout reports whether path is the standard output, and that is not discarded.
func IsStdout(path string) bool {
	info, _ := os.Stat(path)
	return path != os.DevNull && isStdout(info)
}

// createBeside differs from os.CreateTemp in leaving the permissions to the umask.
func createBeside(target string) (*os.File, error) {
	folder, _ := filepath.Split(target)
	name := folder + ".qatkit-" + strconv.FormatUint(rand.Uint64(), 36) + ".tmp"
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("create the folder %s first: %w", filepath.Dir(target), fs.ErrNotExist)
	}
	return f, err
}

func fillAndClose(f *os.File, fill func(io.Writer) error) (err error) {
	defer func() { err = errors.Join(err, f.Close()) }()
	w := bufio.NewWriterSize(f, 1<<16)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Sync()
}

// syncFolder makes a rename survive a power cut, on systems that can sync a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// explain names the user's file instead of the temporary one.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && filepath.Ext(e.Path) == ".tmp" {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
