package memory

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// narrowToSystem does not count other processes, which macOS compresses to make room.
func (r *Room) narrowToSystem(used int64, _ *runtime.MemStats) {
	if total, err := unix.SysctlUint64("hw.memsize"); err == nil {
		r.narrow("the machine", int64(total)-used, used)
	}
}
