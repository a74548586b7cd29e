//go:build !purego

package kernels

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

func detect() []ISA {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	sets := []ISA{AVX2}
	if x.HasAVXVNNI {
		sets = append(sets, AVXVNNI)
	}
	if x.HasAVX512F && x.HasAVX512BW && x.HasAVX512VL && x.HasAVX512VNNI && x.HasBMI2 {
		if sets = append(sets, AVX512VNNI); x.HasAMXTile && x.HasAMXInt8 && runtime.GOOS == "linux" {
			sets = append(sets, AMX)
		}
	}
	return sets
}
