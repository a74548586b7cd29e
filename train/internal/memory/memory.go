// Package memory says how much more of it the process can get.
package memory

import (
	"math"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Available gives the bytes that the machine, the container and the limit on the address space leave, if other
// processes give way. A limit that cannot be read counts as none.
func Available() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	free := uint64(math.MaxUint)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if limit, err := source(); err == nil {
			free = min(free, limit-min(stats.HeapInuse, limit))
		}
	}
	return min(free, addressSpace()+stats.HeapIdle)
}
