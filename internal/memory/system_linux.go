package memory

import (
	"math"
	"runtime"
	"syscall"

	"github.com/qatkit/qatkit/internal/host"
)

// heapStep is how much address space Go reserves at a time.
const heapStep = 64 << 20

func (r *Room) narrowToSystem(used int64, stats *runtime.MemStats) {
	own := func(key string) int64 { return max(host.Number("/proc/self/status", key), 0) << 10 }
	// The kernel counts the idle heap as taken until Go releases it, and a new block as free until it is written.
	reusable := min(own("RssAnon:")-used, int64(stats.HeapIdle-stats.HeapReleased))
	shared := func(limit string, free int64) { r.narrow(limit, free/max(Sharers.Load(), 1)+reusable, used) }
	if free := host.Number("/proc/meminfo", "MemAvailable:"); free >= 0 {
		shared("the machine", free<<10)
	}
	for _, folder := range host.Cgroups("memory") {
		for _, v := range [...]struct{ limit, usage, prefix string }{{"max", "current", ""}, {"limit_in_bytes", "usage_in_bytes", "total_"}} {
			read := func(file, key string) int64 { return max(host.Number(folder+"memory."+file, key), 0) }
			if limit := read(v.limit, ""); limit > 0 && limit < math.MaxInt64/2 { // the page cache gives way
				shared("the container", limit-read(v.usage, "")+read("stat", v.prefix+"active_file")+read("stat", v.prefix+"inactive_file"))
			}
		}
	}
	mapped := func(name string, resource int, key string) {
		var limit syscall.Rlimit
		if syscall.Getrlimit(resource, &limit) != nil || limit.Cur > math.MaxInt64/2 {
			return
		}
		// Go never unmaps its heap. What is idle serves again, but in pieces.
		fresh, idle := max(int64(limit.Cur)-own(key)-heapStep, 0), int64(stats.HeapIdle)
		r.narrow(name, fresh+idle, used)
		if block := max(fresh, idle/4); block < r.block {
			r.Limit, r.block = name, block
		}
	}
	mapped("ulimit -v", syscall.RLIMIT_AS, "VmSize:")
	mapped("ulimit -d", syscall.RLIMIT_DATA, "VmData:")
}
