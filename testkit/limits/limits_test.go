//go:build linux && !race

// Package limits_test gives the product input past each limit of docs/formats.md, in a process that
// the kernel holds to 1 GB. The race detector's own memory would not fit under that cap.
package limits_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	memoryCap = 1_000_000_000
	// cappedVariable tells a test that it is the child.
	cappedVariable = "QAT_TEST_CAPPED"
)

// pastLimit is a file that read must refuse with a message that holds cause.
type pastLimit struct {
	name    string
	content func() []byte
	// size, if set, extends the file with a hole.
	size  int64
	read  func(path string) error
	cause string
}

// capMemory limits the memory that the process may write to. The limit on address space would not
// do, since Go reserves far more of that than it uses.
func capMemory(t *testing.T) {
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}))
	block, err := syscall.Mmap(-1, 0, memoryCap, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err == nil {
		require.NoError(t, syscall.Munmap(block))
		t.Skip("this kernel or emulator does not enforce the cap")
	}
}

// capped runs the calling test again in a child under the cap, and reports whether this is that child.
func capped(t *testing.T) bool {
	if strconv.IntSize < 64 {
		t.Skip("a 32-bit program has lower limits")
	}
	if os.Getenv(cappedVariable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), cappedVariable+"=1", "GOMAXPROCS=2")
		output, err := child.CombinedOutput()
		if err != nil && child.ProcessState == nil {
			t.Skipf("the test cannot start itself, as under an emulator: %v", err)
		}
		require.NoError(t, err, "%s", output)
		t.Logf("%s", output)
		return false
	}
	capMemory(t)
	return true
}

func requireRefused(t *testing.T, cases []pastLimit) {
	if !capped(t) {
		return
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "input")
			require.NoError(t, os.WriteFile(path, c.content(), 0o600))
			if c.size > 0 {
				require.NoError(t, os.Truncate(path, c.size))
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := c.read(path)
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, c.cause)
			require.ErrorContains(t, err, path)
			allocated := after.TotalAlloc - before.TotalAlloc
			t.Logf("refused after allocating %d KiB", allocated>>10)
			require.Less(t, allocated, uint64(memoryCap/4))
		})
	}
}

func text(content string) func() []byte { return func() []byte { return []byte(content) } }
