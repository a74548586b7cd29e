//go:build !purego

package tiles

import (
	"sync"
	"syscall"
)

// permitAMX is called only once a plan wants AMX, since Linux then refuses small signal stacks in the whole process.
var permitAMX = sync.OnceValue(func() bool {
	const requestPermission, tileData = 0x1023, 18
	_, _, errno := syscall.RawSyscall(syscall.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
})
