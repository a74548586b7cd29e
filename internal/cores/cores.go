// Package cores says how many threads can run at once.
package cores

import (
	"runtime"
	"strconv"
	"sync"

	"github.com/qatkit/qatkit/internal/host"
)

// Count is GOMAXPROCS, or the number of CPUs if that is less. Go follows a container's quota only down to 2, so this goes on to 1.
func Count() int {
	count := min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	if count == 2 && hasOneCPU() {
		return 1
	}
	return count
}

var hasOneCPU = sync.OnceValue(quotaIsOne)

// quotaIsOne reports whether a cgroup allows the time of one CPU at most.
func quotaIsOne() bool {
	for _, folder := range host.Cgroups("cpu") {
		quota, period := host.Number(folder+"cpu.cfs_quota_us", ""), host.Number(folder+"cpu.cfs_period_us", "")
		if words := host.Words(folder + "cpu.max"); len(words) == 2 {
			quota, _ = strconv.ParseInt(words[0], 10, 64) // 0 for "max"
			period, _ = strconv.ParseInt(words[1], 10, 64)
		}
		if quota > 0 && quota <= period {
			return true
		}
	}
	return false
}
