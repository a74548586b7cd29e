package memory

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/host"
)

// onMachine has 1,600 MB available, and these files under /sys/fs/cgroup.
func onMachine(t *testing.T, cgroups string, files map[string]string) {
	all := fstest.MapFS{
		"proc/meminfo":     {Data: []byte("MemTotal: 9000000 kB\nMemFree: 10 kB\nMemAvailable: 1562500 kB\n")},
		"proc/self/cgroup": {Data: []byte(cgroups)},
	}
	for name, content := range files {
		all["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(content)}
	}
	host.Root = t.TempDir()
	t.Cleanup(func() { host.Root = "" })
	require.NoError(t, os.CopyFS(host.Root, all))
	debug.FreeOSMemory()
	taken.Store(0)
}

// assertRoom allows for what the test itself holds.
func assertRoom(t *testing.T, limit string, megabytes float64) {
	t.Helper()
	r := Find(0)
	assert.Equal(t, limit, r.Limit)
	assert.InDelta(t, megabytes*15/16-15, float64(r.Bytes)/1e6, 15)
}

func TestTheTightestLimitCounts(t *testing.T) {
	onMachine(t, "0::/pod/a\n", map[string]string{"pod/a/memory.max": "max\n"})
	assertRoom(t, "the machine", 1600)
	onMachine(t, "0::/pod/a\n", map[string]string{
		"pod/a/memory.max": "1000000000\n", "pod/memory.max": "900000000\n", "pod/memory.current": "400000000\n",
		"pod/memory.stat": "anon 100000000\ninactive_file 200000000\nactive_file 100000000\n",
	})
	assertRoom(t, "the container", 800)
	onMachine(t, "4:memory:/docker/a\n0::/\n", map[string]string{
		"memory/memory.limit_in_bytes": "800000000\n", "memory/memory.usage_in_bytes": "260000000\n",
		"memory/memory.stat": "inactive_file 0\ntotal_inactive_file 100000000\n",
	})
	assertRoom(t, "the container", 640)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(320e6))
	assertRoom(t, "GOMEMLIMIT", 320)
}

func TestRanksShareTheMachineButNotTheLimitOfAProcess(t *testing.T) {
	onMachine(t, "", nil)
	defer Sharers.Store(Sharers.Swap(4))
	assertRoom(t, "the machine", 400)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(320e6))
	assertRoom(t, "GOMEMLIMIT", 320)
}

func TestTakeRefusesOnlyWhatDoesNotFit(t *testing.T) {
	onMachine(t, "", nil)
	require.NoError(t, Check("it", 1450e6))
	err := Take("it", 1510e6, t.FailNow)
	require.ErrorIs(t, err, ErrMemory)
	require.Regexp(t, `it needs 1510 MB, and the machine leaves 14\d\d MB; use smaller`, err)
}

func TestSmallBlocksAddUpAndGarbageDoesNot(t *testing.T) {
	onMachine(t, "", nil)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(100e6))
	blocks, count := make([][]byte, 200), 0
	for count < len(blocks) && Resize("a block", &blocks[count], 1e6) == nil {
		count++
	}
	assert.InDelta(t, 82, count, 12)
	runtime.KeepAlive(blocks)
	assert.NoError(t, Check("a block", 60e6))
}

func TestPaceRefusesNothingAndKeepsTheUsersLimit(t *testing.T) {
	onMachine(t, "", nil)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	Pace()
	assert.InDelta(t, 1500e6, debug.SetMemoryLimit(-1), 30e6)
	assertRoom(t, "the machine", 1600)
	debug.SetMemoryLimit(320e6)
	Pace()
	assert.EqualValues(t, 320e6, debug.SetMemoryLimit(-1))
}
