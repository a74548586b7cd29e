// Command x86 generates the passes of the vector language for AVX2 and AVX-512.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector/passes"
)

// scratchVectors is the number of registers, the highest, that the back end keeps for itself.
const scratchVectors = 3

var (
	avx2 = vector.Target{
		Name: "AVX2", ISAs: []string{"AVX2", "AVXVNNI"},
		Lanes: 8, Vectors: 16 - scratchVectors, Scalars: len(scalars), TableVectors: 2, Saturates: true,
	}
	avx512 = vector.Target{
		Name: "AVX512", ISAs: []string{"AVX512VNNI", "AMX"},
		Lanes: 16, Vectors: 32 - scratchVectors, Scalars: len(scalars), TableVectors: 5, Masks: true,
	}
)

// features lists what package kernels has detected before it picks each target.
var features = map[string][]string{
	avx2.Name:   {"AVX", "AVX2", "FMA3"},
	avx512.Name: {"AVX", "AVX2", "FMA3", "BMI2", "AVX512F", "AVX512BW", "AVX512VL"},
}

func main() {
	root := flag.String("root", "../../../..", "the root of the project")
	flag.Parse()
	log.SetFlags(0)
	backend := vector.Backend{Arch: "amd64", Targets: []vector.Target{avx2, avx512}, Assemble: assemble}
	if err := passes.Generate(*root, backend); err != nil {
		log.Fatal(err)
	}
}

func assemble(funcs []*vector.Func) ([]byte, error) {
	ctx := build.NewContext()
	constants := &pool{ctx: ctx}
	for _, f := range funcs {
		(&function{Func: f, ctx: ctx, constants: constants, wide: f.Target.Name == avx512.Name}).assemble()
	}
	file, err := ctx.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	for i, f := range file.Functions() {
		for _, feature := range f.ISA {
			if !slices.Contains(features[funcs[i].Target.Name], feature) {
				return nil, fmt.Errorf("%s uses %s, which its CPUs may lack", f.Name, feature)
			}
		}
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ = bytes.Cut(text, []byte("\n\n")) // avo's own header
	return text, err
}
