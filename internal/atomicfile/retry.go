package atomicfile

import (
	"errors"
	"runtime"
	"syscall"
	"time"
)

// patience outlasts the loading of a large checkpoint, or a virus scan of it.
var patience = 10 * time.Second

// Retry repeats an operation while Windows says that its file is in use. There a file that is open cannot be
// replaced, and one that is being renamed cannot be opened.
func Retry(operation func() error) error {
	const accessDenied, sharingViolation = syscall.Errno(5), syscall.Errno(32)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := operation()
		if runtime.GOOS != "windows" || !errors.Is(err, accessDenied) && !errors.Is(err, sharingViolation) || time.Now().After(deadline) {
			return err
		}
	}
}
