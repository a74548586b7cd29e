// Package passes holds every pass that is written in the vector language, a file for each table.
package passes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

var sets = []vector.Set{
	codeSet,
	floatSet,
	probeSet,
	trainingSet,
	functionSet("kernels/internal/pass", "Functions", valuePass),
	functionSet("kernels/training", "Slopes", slopePass),
}

// Generate writes the files of the named sets, or of all if there are no names.
func Generate(root string, backend vector.Backend, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(sets, func(s vector.Set) bool { return s.Name == name }) {
			return fmt.Errorf("no set of passes is named %q", name)
		}
	}
	for _, set := range sets {
		if len(names) > 0 && !slices.Contains(names, set.Name) {
			continue
		}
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
