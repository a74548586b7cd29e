// Package tiles is what the generators of convolution tiles share: where their files go, how Go
// declares them, and Winograd's algebra.
package tiles

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// Package collects the declarations and the assembly of the integer tiles, or of the float ones.
type Package struct {
	Floats bool
	source strings.Builder
}

// Generate calls assemble for each instruction set of both packages, and writes what it gives.
func Generate(arch string, sets []string, assemble func(p *Package, set string) ([]byte, error)) error {
	for _, kind := range []string{"int8", "f32"} {
		p, dir := &Package{Floats: kind == "f32"}, filepath.Join("../../..", kind, "internal/tiles")
		p.Declare("// Assembly finds these in go_asm.h.\ntype (\nCall = tile.Call\nLine = tile.Line\nMatrixCall = tile.MatrixCall\nTransform = tile.Transform\n)\n")
		p.Declare("const (\nCodes = tile.Codes\nPlainCodes = tile.PlainCodes\nChannelCodes = tile.ChannelCodes\nStore = tile.Store\nPlainStore = tile.PlainStore\nAccumulate = tile.Accumulate\nSums = tile.Sums\n)\n")
		for _, set := range sets {
			text, err := assemble(p, set)
			if err == nil && bytes.Contains(text, []byte("TEXT ")) {
				name := filepath.Join(dir, strings.ToLower(set)+"_"+arch+".s")
				err = os.WriteFile(name, append([]byte(vector.Header+vector.AssemblyOnly), text...), 0o644)
			}
			if err != nil {
				return err
			}
		}
		if err := vector.WriteGo(filepath.Join(dir, "tiles_"+arch+".go"), vector.AssemblyOnly, p.source.String()); err != nil {
			return err
		}
	}
	return nil
}

// Declare adds Go source.
func (p *Package) Declare(format string, args ...any) { fmt.Fprintf(&p.source, "\n"+format, args...) }

// Function declares a function that is written in assembly.
func (p *Package) Function(name, parameters string) {
	p.Declare("//go:noescape\nfunc %s(%s)\n", name, parameters)
}

// Name gives the name in Go of a family or a transform, such as denseF32AVX2.
func Name(kind string, floats bool, set string) string {
	return kind + map[bool]string{true: "F32"}[floats] + set
}

// Kernel is a tile.Kernel.
type Kernel struct {
	Rows, Columns int
	Symbol        string
}

// Family declares a tile.Family and its kernels. Fields holds those besides the name.
func (p *Package) Family(kind, set, fields string, kernels []Kernel) {
	shown := strings.ToLower(set) + "/" + kind + map[bool]string{true: "-f32"}[p.Floats]
	p.Declare("var %s = tile.Family{\nName: %q, %sKernels: []tile.Kernel{", Name(kind, p.Floats, set), shown, fields)
	for _, k := range kernels {
		p.Declare("{Rows: %d, Columns: %d, Run: %s},", k.Rows, k.Columns, k.Symbol)
	}
	p.Declare("},\n}\n")
	for _, k := range kernels {
		p.Function(k.Symbol, "c *Call")
	}
}
