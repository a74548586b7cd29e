//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

func detect() []ISA {
	sets := []ISA{NEON}
	if cpu.ARM64.HasASIMDDP {
		sets = append(sets, DotProd)
		if cpu.ARM64.HasI8MM {
			sets = append(sets, I8MM)
		}
	}
	return sets
}
