// Package memory refuses work that the process has no room for, since Go cannot recover from an allocation that fails.
package memory

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"
)

// ErrMemory is the cause of every refusal.
var ErrMemory = errors.New("not enough memory")

// Sharers is the number of ranks that divide the memory of this machine, or 0 for a process on its own.
var Sharers atomic.Int64

const (
	// One part in spareParts of each limit is left for the allocations that nobody checks.
	spareParts = 16
	// Reading the limits is slow, so it waits until firstCredit bytes are taken, and then until an eighth of the room is, or mostCredit.
	firstCredit, mostCredit = 4 << 20, 256 << 20
)

var (
	// taking keeps two goroutines from counting on the same room.
	taking sync.Mutex
	// taken counts up to firstCredit from below 0.
	taken atomic.Int64
)

// Room is the free memory under the tightest limit.
type Room struct {
	Limit string
	// Bytes is the room in all, and block the most for one allocation.
	Bytes, block int64
}

// narrow applies a limit that leaves so many bytes beside those in use.
func (r *Room) narrow(limit string, free, used int64) {
	if free = max(free-(free+used)/spareParts, 0); free < r.Bytes {
		r.Limit, r.Bytes, r.block = limit, free, min(r.block, free)
	}
}

// measure counts garbage as in use, and a limit that cannot be read as none.
func measure() (r Room, used int64) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	used = int64(stats.Sys - stats.HeapIdle)
	r = Room{"the address space", math.MaxInt, math.MaxInt}
	if limit := debug.SetMemoryLimit(-1); limit != paced.Load() {
		r.narrow("GOMEMLIMIT", limit-used, used)
	}
	r.narrowToSystem(used, &stats)
	return r, used
}

// Find returns the free memory, after a garbage collection if the given number of bytes would not fit otherwise.
func Find(bytes int64) Room {
	r, used := measure()
	if bytes > r.block && bytes-used < r.Bytes {
		debug.FreeOSMemory()
		r, _ = measure()
	}
	return r
}

// Refuse returns the error for work that does not fit.
func (r Room) Refuse(what string, bytes int64, advice string) error {
	return fmt.Errorf("%w: %s needs %d MB, and %s leaves %d MB; %s", ErrMemory, what, (bytes+999_999)/1e6, r.Limit, r.Bytes/1e6, advice)
}

// Take calls allocate if a block of the given size fits in memory.
func Take(what string, bytes int64, allocate func()) error {
	if taken.Add(bytes) > firstCredit {
		taking.Lock()
		defer taking.Unlock()
		r := Find(bytes)
		if bytes > r.block {
			taken.Store(firstCredit)
			r.Bytes = r.block
			return r.Refuse(what, bytes, "use smaller inputs or fewer at a time, or allow more memory")
		}
		taken.Store(firstCredit - min((r.block-bytes)/8, mostCredit))
	}
	allocate()
	return nil
}

// Check is Take for a caller that allocates next.
func Check(what string, bytes int64) error { return Take(what, bytes, func() {}) }

// Resize sets the length of s to count. It keeps the memory of s if that is enough, and otherwise none of its content.
func Resize[T any](what string, s *[]T, count int) error {
	if count <= cap(*s) {
		*s = (*s)[:count]
		return nil
	}
	*s = nil
	return Take(what, int64(count)*int64(unsafe.Sizeof((*s)[0])), func() { *s = make([]T, count) })
}

// paced is the limit that Pace has set, which refuses nothing.
var paced atomic.Int64
