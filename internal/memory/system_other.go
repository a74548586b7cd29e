//go:build !linux && !darwin && !windows

package memory

import "runtime"

func (*Room) narrowToSystem(int64, *runtime.MemStats) {}
