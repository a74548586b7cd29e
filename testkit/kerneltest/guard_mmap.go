//go:build linux || darwin

package kerneltest

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// guardedRoom gives at least size bytes that start and end at a guard page.
func guardedRoom(t testing.TB, size int) []byte {
	t.Helper()
	page := os.Getpagesize()
	size = (size/page + 1) * page
	mapping, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatalf("mapping %d bytes: %v", size, err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(mapping); err != nil {
			t.Errorf("unmapping %d bytes: %v", size, err)
		}
	})
	room := mapping[page : page+size : page+size]
	if err := unix.Mprotect(room, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatalf("unprotecting %d bytes: %v", size, err)
	}
	return room
}
