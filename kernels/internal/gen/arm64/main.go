// Command arm64 generates the passes of the vector language for NEON.
package main

import (
	"flag"
	"log"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector/passes"
)

// The back end keeps the highest vector registers for itself.
const (
	scratch = 29 + iota
	otherScratch
	// spreader holds the indices that turn four bytes into 32-bit lanes.
	spreader
)

// Dot products add nothing to a pass, so one target serves all three sets.
var neon = vector.Target{
	Name: "NEON", ISAs: []string{"NEON", "DotProd", "I8MM"},
	Lanes: 4, Vectors: scratch, Scalars: len(scalars), TableVectors: scratch - tableStep,
}

func main() {
	root := flag.String("root", "../../../..", "the root of the project")
	flag.Parse()
	log.SetFlags(0)
	backend := vector.Backend{Arch: "arm64", Targets: []vector.Target{neon}, Assemble: assemble}
	if err := passes.Generate(*root, backend); err != nil {
		log.Fatal(err)
	}
}

func assemble(funcs []*vector.Func) ([]byte, error) {
	file := &asm.File{}
	file.WriteString("#include \"textflag.h\"\n")
	for _, f := range funcs {
		(&function{Func: f, File: file, labels: map[int]int{}}).assemble()
	}
	return file.Bytes(), nil
}
