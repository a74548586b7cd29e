//go:build mpi && linux && (amd64 || arm64)

package ranks

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/memory"
)

func TestMPIEndsOnTheThreadThatStartedItAndSharesMemory(t *testing.T) {
	if launched().size == 1 {
		// Without the launcher's count of local ranks, as under srun.
		job := exec.CommandContext(t.Context(), "mpiexec.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-np", "2",
			"env", "-u", "MPI_LOCALNRANKS", os.Args[0], "-test.timeout=1m", "-test.run="+t.Name())
		output, err := job.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	runtime.LockOSThread() // so that no other goroutine can be on this thread
	g, leave, err := Join()
	require.NoError(t, err)
	require.EqualValues(t, 2, memory.Sharers.Load())

	m, onMain := g.net.(*mpi), int32(0)
	isMain, err := purego.Dlsym(m.library, "MPI_Is_thread_main")
	require.NoError(t, err)
	finalize := m.symbols["MPI_Finalize"]
	m.symbols["MPI_Finalize"] = purego.NewCallback(func() uintptr {
		_, _, _ = purego.SyscallN(isMain, address(&m.result))
		onMain = m.result
		code, _, _ := purego.SyscallN(finalize)
		return code
	})
	left := make(chan error)
	go func() { left <- leave() }()
	require.NoError(t, <-left)
	require.EqualValues(t, 1, onMain)
}
