package kerneltest

import (
	"testing"
	"unsafe"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

// Edge is the end of a buffer that touches a guard page. A buffer is seldom a whole number of pages,
// so a test runs once with each.
type Edge int

// The edges.
const (
	Start Edge = iota
	End
)

// Edges lists both edges.
var Edges = []Edge{Start, End}

// canary fills what lies between a buffer and its other guard page.
const canary = 0xA5

// Guarded returns a copy of values between two pages that fault when touched, right against one of
// them. When the test ends, it fails if the gap to the other was written, and the copy is freed.
func Guarded[T kernels.Number](t testing.TB, edge Edge, values []T) []T {
	t.Helper()
	size := len(values) * int(unsafe.Sizeof(T(0)))
	room := guardedRoom(t, size)
	buffer, gap := room[:size:size], room[size:]
	if edge == End {
		gap, buffer = room[:len(room)-size], room[len(room)-size:]
	}
	// A stray write lands near the buffer, and checking a whole page would be slow in an emulator.
	const watched = 256
	if n := min(len(gap), watched); edge == End {
		gap = gap[len(gap)-n:]
	} else {
		gap = gap[:n]
	}
	for i := range gap {
		gap[i] = canary
	}
	t.Cleanup(func() {
		for _, b := range gap {
			if b != canary {
				t.Errorf("something wrote outside a buffer of %d elements", len(values))
				return
			}
		}
	})
	guarded := rawbytes.View[T](buffer)
	copy(guarded, values)
	return guarded
}
