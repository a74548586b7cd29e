// Package kerneltest is what the tests of all kernels share: the instruction sets to run, buffers
// between guard pages, awkward values, and the proof that every kernel ran.
//
// With QAT_REQUIRE_ISA=a,b in the environment, tests run exactly those sets and fail if one is not
// available, and a package that uses [Main] fails if one of their kernels was never called.
package kerneltest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/qatkit/qatkit/kernels"
)

const requireVariable = "QAT_REQUIRE_ISA"

// required lists the sets that the environment asks for, if it does.
func required() ([]kernels.ISA, error) {
	var sets []kernels.ISA
	for name := range strings.FieldsFuncSeq(os.Getenv(requireVariable), func(r rune) bool { return r == ',' || r == ' ' }) {
		isa, err := kernels.ParseISA(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", requireVariable, err)
		}
		sets = append(sets, isa)
	}
	return sets, nil
}

// ISAs lists the instruction sets to test: those required, or else all that are available.
func ISAs(t testing.TB) []kernels.ISA {
	t.Helper()
	sets, err := required()
	if err != nil {
		t.Fatal(err)
	}
	if sets == nil {
		return kernels.Available()
	}
	return sets
}

// EachISA runs a subtest for each instruction set to test.
func EachISA(t *testing.T, test func(t *testing.T, isa kernels.ISA)) {
	t.Helper()
	for _, isa := range ISAs(t) {
		t.Run(isa.String(), func(t *testing.T) { test(t, isa) })
	}
}
