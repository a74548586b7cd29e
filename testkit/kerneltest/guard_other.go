//go:build !(linux || darwin)

package kerneltest

import (
	"testing"

	"github.com/qatkit/qatkit/kernels"
)

// guardedRoom gives plain memory, so only writes past the edge that has no guard are noticed.
func guardedRoom(_ testing.TB, size int) []byte { return kernels.Aligned[byte](size + 256) }
