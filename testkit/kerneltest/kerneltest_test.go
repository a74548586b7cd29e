package kerneltest

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/kernels"
)

var sink byte

func TestReadingPastAGuardedEdgeFaults(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("there are no guard pages here")
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for edge, outside := range map[Edge]int{Start: -1, End: 3} {
		buffer := Guarded(t, edge, []uint8{1, 2, 3})
		require.Equal(t, []uint8{1, 2, 3}, buffer)
		require.Panics(t, func() { sink = *(*byte)(unsafe.Add(unsafe.Pointer(&buffer[0]), outside)) })
	}
	require.Zero(t, sink)
}

func double(x int) int { return 2 * x }
func negate(x int) int { return -x }

func TestWatchNamesTheKernelThatNeverRan(t *testing.T) {
	table := struct {
		direct, missing func(int) int
		nested          []struct{ run func(int) int }
	}{direct: double, nested: []struct{ run func(int) int }{{negate}}}
	var w watch
	w.add(reflect.ValueOf([]any{&table, nil}))
	require.Equal(t, 6, table.direct(3))
	require.Equal(t, []string{"github.com/qatkit/qatkit/testkit/kerneltest.negate"}, w.skipped())
	require.Equal(t, -3, table.nested[0].run(3))
	require.Empty(t, w.skipped())
}

func TestRequiredSetsMustBeAvailable(t *testing.T) {
	t.Setenv(requireVariable, "generic")
	require.Equal(t, []kernels.ISA{kernels.Generic}, ISAs(t))
	t.Setenv(requireVariable, "avx2,neon")
	_, err := required()
	require.ErrorContains(t, err, "cannot run")
}
