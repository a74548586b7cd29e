package memory

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
)

// Pace has the collector keep garbage within the room and within mostGarbage, unless GOMEMLIMIT or GOGC say otherwise.
// That is for a program to choose, not a library.
func Pace() {
	if r, used := measure(); debug.SetMemoryLimit(-1) == math.MaxInt64 {
		paced.Store(r.Bytes + min(used, math.MaxInt64-r.Bytes))
		debug.SetMemoryLimit(paced.Load())
	}
	if os.Getenv("GOGC") == "" {
		boundGarbage(0)
	}
}

// By default Go lets garbage grow as large as the live heap. Tensors hold no pointers, so collecting sooner costs little.
const mostGarbage, leastPercent = 256 << 20, 10

// boundGarbage runs again after each collection.
func boundGarbage(int) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetGCPercent(gcPercent(stats.HeapAlloc))
	runtime.AddCleanup(new([64]byte), boundGarbage, 0)
}

func gcPercent(live uint64) int {
	return int(max(100*mostGarbage/max(live, mostGarbage), leastPercent))
}
