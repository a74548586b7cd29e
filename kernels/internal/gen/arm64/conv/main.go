// Conv writes the arm64 convolution tiles of kernels/int8 and kernels/f32. A tile.Call says what they compute.
package main

import (
	"fmt"
	"log"
	"strings"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// The instruction sets.
const (
	neon    = "NEON"
	dotProd = "DotProd"
	i8mm    = "I8MM"
)

// element is a tile.Element.
type element string

const (
	bytes       element = "Bytes"
	signedBytes element = "SignedBytes"
	words       element = "Words"
	floats      element = "Floats"
)

func (e element) size() int { return map[element]int{bytes: 1, signedBytes: 1, words: 2, floats: 4}[e] }

const (
	vectorBytes = 16
	vectorCount = 32
)

// shape is a tile of rows × vectors accumulators.
type shape struct{ rows, vectors int }

func (s shape) columns() int { return s.vectors * vectorBytes / 4 }

// family is a tile.Family.
type family struct {
	loop
	// stride is 0 unless the kernels slide.
	stride int
}

// loop is an inner loop, and the tiles that it serves.
type loop struct {
	target    string
	element   element
	depth     int
	depthwise bool
	// perCycle is that of a Neoverse N1 or N2, which have two vector units. Only one multiplies integers lane by lane.
	perCycle int
	shapes   []shape
	// step emits one round of the inner loop, for the first rows of a tile.
	step func(k *kernel, height int)
	// product holds the multiplication for the low and for the high half of a vector of weights, or one for all.
	product []string
}

// Wide tiles take three quarters of the registers, which leaves room for a step's weights and inputs.
// Narrow ones have more rows, to hide the latency of a multiplication. A matrix product spends one
// instruction on joining two rows, so its tiles are no narrower than six products.
var (
	usual    = []shape{{6, 4}, {8, 2}}
	matrices = []shape{{6, 4}, {8, 3}}
	zipped   = []shape{{4, 4}, {6, 2}}

	loops = []loop{
		{neon, words, 2, false, 4, usual, (*kernel).byLane, []string{"smlal vD.4s, vN.4h, vL.h[H]", "smlal2 vD.4s, vN.8h, vL.h[H]"}},
		{neon, words, 1, true, 4, usual, (*kernel).byColumn, []string{"smlal vD.4s, vN.4h, vM.4h", "smlal2 vD.4s, vN.8h, vM.8h"}},
		{neon, bytes, 2, false, 8, usual, (*kernel).byPairs, []string{"smlal vD.8h, vN.8b, vM.8b", "smlal2 vD.8h, vN.16b, vM.16b"}},
		{neon, floats, 1, false, 8, usual, (*kernel).byLane, []string{"fmla vD.4s, vN.4s, vM.s[I]"}},
		{neon, floats, 1, true, 8, usual, (*kernel).byColumn, []string{"fmla vD.4s, vN.4s, vM.4s"}},
		{dotProd, signedBytes, 4, false, 32, usual, (*kernel).byLane, []string{"sdot vD.4s, vN.16b, vM.4b[I]"}},
		{dotProd, signedBytes, 4, true, 32, zipped, (*kernel).byTaps, []string{"sdot vD.4s, vN.16b, vM.16b"}},
		{i8mm, bytes, 8, false, 64, matrices, (*kernel).byMatrix, []string{"usmmla vD.4s, vN.16b, vM.16b"}},
		{i8mm, bytes, 4, true, 32, zipped, (*kernel).byTaps, []string{"usdot vD.4s, vN.16b, vM.16b"}},
	}
)

// pairsRows reports whether an accumulator holds two columns of two rows, not four columns of one.
func (f family) pairsRows() bool { return f.target == i8mm && !f.depthwise }

// short reports whether an accumulator holds two 16-bit sums for each column, one for each byte of a step.
func (f family) short() bool { return f.target == neon && f.element == bytes }

// servesWinograd reports whether the kernels need tile.Sums and tile.Call.Resume.
func (f family) servesWinograd() bool { return !f.depthwise && f.target == neon && !f.short() }

// kind is the way in which a family multiplies, and part of its name.
func (f family) kind() string {
	switch {
	case f.stride > 0:
		return fmt.Sprint("slide", f.stride)
	case f.depthwise:
		return "depthwise"
	case f.short():
		return "short"
	}
	return "dense"
}

func main() {
	if err := tiles.Generate("arm64", []string{neon, dotProd, i8mm}, assemble); err != nil {
		log.Fatal(err)
	}
}

// output is the assembly of one instruction set, and the package that declares it.
type output struct {
	*asm.File
	pkg *tiles.Package
}

// function starts a function whose parameters take 8 bytes each.
func (o output) function(name string, frame int, parameters ...string) {
	o.pkg.Function(name, strings.Join(parameters, ", "))
	o.Text(name, frame, 8*len(parameters))
}

func assemble(p *tiles.Package, target string) ([]byte, error) {
	o := output{&asm.File{}, p}
	o.WriteString("#include \"textflag.h\"\n#include \"go_asm.h\"\n")
	o.spillTable()
	for _, l := range loops {
		if l.target != target || (l.element == floats) != p.Floats {
			continue
		}
		f := family{loop: l}
		o.family(f)
		if l.depthwise && l.depth == slidingDepth {
			l.shapes = slidingShapes
			o.family(family{l, 1})
			o.family(family{l, 2})
		}
		if !f.depthwise && !f.short() && f.element != floats {
			o.stage(f)
		}
	}
	if target == neon {
		for _, t := range append(p.Winograd(2, neon), p.Winograd(4, neon)...) {
			o.Text(t.Symbol, 0, 8)
			(&transform{File: o.File, Transform: t}).emit()
		}
	}
	return o.Bytes(), nil
}

func (o output) family(f family) {
	fields := fmt.Sprintf("Element: tile.%s, Depth: %d, Depthwise: %t, PerCycle: %d,\n", f.element, f.depth, f.depthwise, f.perCycle)
	if f.element != floats {
		fields += "Overlaps: true,\n"
	}
	if f.short() {
		fields += "Short: &tile.Short{Products: 1, HighestCode: 127},\n" // the multiplication is signed
	}
	if f.stride > 0 {
		fields += fmt.Sprintf("Slides: &tile.Slide{Size: 3, Stride: %d, Taps: %#v},\n", f.stride, slidingTaps)
	}
	var kernels []tiles.Kernel
	for _, s := range f.shapes {
		k := newKernel(o, f, s)
		kernels = append(kernels, tiles.Kernel{Rows: k.pixels(), Columns: s.columns(), Symbol: k.symbol()})
		k.emit()
	}
	o.pkg.Family(f.kind(), f.target, fields, kernels)
}
