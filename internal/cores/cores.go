// Package cores says how many threads can run at once.
package cores

import "runtime"

// Count is GOMAXPROCS, or the number of CPUs if that is less.
func Count() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }
