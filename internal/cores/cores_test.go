package cores

import (
	"os"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/host"
)

func TestAQuotaOfOneCPUGivesOneThread(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // as Go sets it for any quota up to 2
	defer func(cached func() bool) { hasOneCPU, host.Root = cached, "" }(hasOneCPU)
	hasOneCPU = quotaIsOne
	const v1, v2 = "4:cpuset:/\n3:cpu,cpuacct:/docker/a\n0::/\n", "0::/pod/a\n"
	for _, c := range []struct {
		cgroups, file, content string
		threads                int
	}{
		{v2, "pod/a/cpu.max", "100000 100000", 1},
		{v2, "pod/a/cpu.max", "100001 100000", 2},
		{v2, "pod/a/cpu.max", "max 100000", 2},
		{v2, "pod/cpu.max", "25000 50000", 1},
		{v2, "pod/b/cpu.max", "25000 50000", 2},
		{v1, "cpu/cpu.cfs_quota_us", "100000", 1},
		{v1, "cpu/cpu.cfs_quota_us", "150000", 2},
		{v1, "cpu/cpu.cfs_quota_us", "-1", 2},
	} {
		host.Root = t.TempDir()
		require.NoError(t, os.CopyFS(host.Root, fstest.MapFS{
			"proc/self/cgroup":                    {Data: []byte(c.cgroups)},
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": {Data: []byte("100000\n")},
			"sys/fs/cgroup/" + c.file:             {Data: []byte(c.content + "\n")},
		}))
		assert.Equal(t, min(c.threads, runtime.NumCPU()), Count(), "%s: %s", c.file, c.content)
	}
}
