// Package passes holds every pass that is written in the vector language, a file for each table.
package passes

import (
	"strings"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

var sets = append([]vector.Set{
	codeSet,
	floatSet,
	rowSet,
	matrixSet,
	pixelSet,
	trainingSet,
	functionSet("kernels/pass", "Functions", valuePass),
	functionSet("kernels/training", "Slopes", slopePass),
}, combinationSets()...)

// Generate writes the files of every set.
func Generate(root string, backend vector.Backend) error {
	for _, set := range sets {
		if err := vector.Generate(root, set, backend); err != nil {
			return err
		}
	}
	return nil
}

// row gives the row of a pass whose portable function has the same name, in lower case.
func row(name string, build func(*vector.Builder)) vector.Pass {
	return vector.Pass{Name: name, Portable: strings.ToLower(name[:1]) + name[1:], Build: build}
}
