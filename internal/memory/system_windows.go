package memory

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"
)

var memoryStatus = windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")

func (r *Room) narrowToSystem(used int64, stats *runtime.MemStats) {
	var status struct { // MEMORYSTATUSEX
		length, _               uint32
		total, _, _, freeCommit int64
		_                       [3]int64
	}
	status.length = uint32(unsafe.Sizeof(status))
	if ok, _, _ := memoryStatus.Call(uintptr(unsafe.Pointer(&status))); ok != 0 {
		r.narrow("the machine", min(status.total-used, status.freeCommit+int64(stats.HeapIdle-stats.HeapReleased)), used)
	}
}
