// Package kernels holds what the int8 and float32 kernels share: the choice of instruction set, the
// team of threads that runs them, and the geometry of a convolution.
//
// Kernels work channels-last: a batch is (N, spatial..., C).
package kernels

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// ISA is a set of kernels. Integer results are the same on all of them.
type ISA uint8

// The instruction sets, from the slowest to the fastest of each architecture.
const (
	Generic ISA = iota
	AVX2
	AVXVNNI
	AVX512VNNI
	AMX
	NEON
	DotProd
	I8MM
)

var isaNames = [...]string{"generic", "avx2", "avxvnni", "avx512vnni", "amx", "neon", "dotprod", "i8mm"}

// String gives the name by which QAT_ISA selects the set.
func (isa ISA) String() string {
	if int(isa) >= len(isaNames) {
		return fmt.Sprintf("isa(%d)", uint8(isa))
	}
	return isaNames[isa]
}

// Available lists the sets that this build can run on this CPU, the fastest last.
func Available() []ISA { return append([]ISA{Generic}, detect()...) }

// Check reports a set that this build cannot run on this CPU.
func (isa ISA) Check() error {
	if !slices.Contains(Available(), isa) {
		return fmt.Errorf("this CPU or build cannot run the %s kernels; choose one of %v", isa, Available())
	}
	return nil
}

// ParseISA gives the set of that name, if it is available.
func ParseISA(name string) (ISA, error) {
	i := slices.Index(isaNames[:], strings.ToLower(name))
	if i < 0 {
		return Generic, fmt.Errorf("%q is not an instruction set; choose one of %v", name, Available())
	}
	return ISA(i), ISA(i).Check()
}

// DefaultISA gives the set that QAT_ISA names, or else the fastest available.
func DefaultISA() (ISA, error) {
	name := os.Getenv("QAT_ISA")
	if name == "" {
		return slices.Max(Available()), nil
	}
	isa, err := ParseISA(name)
	if err != nil {
		return Generic, fmt.Errorf("QAT_ISA: %w", err)
	}
	return isa, nil
}
