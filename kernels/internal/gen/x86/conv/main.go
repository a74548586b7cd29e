// Conv writes the x86 convolution tiles of kernels/int8 and kernels/f32. A tile.Call says what they compute.
package main

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// target is an instruction set.
type target struct {
	name string
	// evex targets have 32 registers and masks.
	evex bool
	// width is the bytes of its widest register.
	width int
}

var (
	avx2       = target{"AVX2", false, 32}
	avxVNNI    = target{"AVXVNNI", false, 32}
	avx512VNNI = target{"AVX512VNNI", true, 64}
	targets    = map[string]target{avx2.name: avx2, avxVNNI.name: avxVNNI, avx512VNNI.name: avx512VNNI}
)

// element is a tile.Element.
type element string

const (
	bytes  element = "Bytes"
	words  element = "Words"
	floats element = "Floats"
)

// depth gives how many elements fill the 32 bits of a sum.
func (e element) depth() int { return map[element]int{bytes: 4, words: 2, floats: 1}[e] }

// shape is a tile of rows × vectors accumulators of `size` bytes.
type shape struct{ rows, vectors, size int }

func (s shape) columns() int { return s.vectors * s.size / 4 }

// kind is the way in which a family multiplies, and part of its name.
type kind string

const (
	dense     kind = "dense"
	depthwise kind = "depthwise"
	// wordProducts is dense on words where the CPU has dot products of bytes too.
	wordProducts kind = "words"
	// Without dot products, bytes are summed in 16 bits: two products at a time, four, or all of them.
	shortPairs kind = "pairs"
	shortQuads kind = "quads"
	shortSums  kind = "short"
	// guarded kernels sum four products at a time, and check their inputs first.
	guarded kind = "guarded"
	// These slide a depthwise window by one pixel, and by two. It is 3×3, or 5×5 for the wide ones.
	slide1     kind = "slide1"
	slide2     kind = "slide2"
	wideSlide1 kind = "wideslide1"
	wideSlide2 kind = "wideslide2"
	// These slide 3×3 with shortSums.
	shortSlide1 kind = "shortslide1"
	shortSlide2 kind = "shortslide2"
)

// family is a tile.Family.
type family struct {
	target
	element element
	kind    kind
	shapes  []shape
}

// Tiles take three quarters of the registers, which leaves room for a step's weights and inputs.
// Narrow ones have more rows, to hide the latency of a multiplication, up to the 8 pointers that
// the general registers hold.
var (
	wide   = []shape{{6, 4, 64}, {8, 3, 64}, {8, 2, 64}, {8, 1, 64}}
	narrow = []shape{{6, 2, 32}, {8, 1, 32}}
	// Taking two steps at once needs twice the weights and inputs.
	twoAtOnce = []shape{{4, 2, 32}, {6, 1, 32}}
	// A sliding kernel's rows are the outputs that an input reaches.
	slidingWords = []shape{{3, 2, 32}}
	slidingBytes = []shape{{3, 4, 64}, {3, 4, 32}, {3, 4, 16}}
	wideWords    = []shape{{5, 2, 32}}
	wideBytes    = []shape{{5, 4, 64}, {5, 4, 32}, {5, 4, 16}}

	// The first family of each target is its dense integer one.
	families = []family{
		{avx2, words, dense, narrow},
		{avx2, words, depthwise, []shape{{4, 2, 32}}},
		{avx2, bytes, shortPairs, narrow},
		{avx2, bytes, shortSums, narrow},
		{avx2, bytes, shortQuads, twoAtOnce},
		{avx2, bytes, guarded, twoAtOnce},
		{avx2, words, slide1, slidingWords},
		{avx2, words, slide2, slidingWords},
		{avx2, words, wideSlide1, wideWords},
		{avx2, words, wideSlide2, wideWords},
		{avx2, bytes, shortSlide1, []shape{{3, 4, 32}}},
		{avx2, bytes, shortSlide2, []shape{{3, 4, 32}}},
		{avx2, floats, dense, narrow},
		{avx2, floats, depthwise, narrow},
		{avxVNNI, bytes, dense, narrow},
		{avxVNNI, words, wordProducts, narrow},
		{avxVNNI, bytes, depthwise, []shape{{2, 4, 32}, {2, 4, 16}}},
		{avxVNNI, words, slide1, slidingWords},
		{avxVNNI, words, slide2, slidingWords},
		{avxVNNI, words, wideSlide1, wideWords},
		{avxVNNI, words, wideSlide2, wideWords},
		{avx512VNNI, bytes, dense, wide},
		{avx512VNNI, words, wordProducts, wide[:3]}, // Winograd gains nothing on one vector
		{avx512VNNI, bytes, depthwise, []shape{{4, 4, 64}, {4, 4, 32}, {4, 4, 16}}},
		{avx512VNNI, bytes, slide1, slidingBytes},
		{avx512VNNI, bytes, slide2, slidingBytes},
		{avx512VNNI, bytes, wideSlide1, wideBytes},
		{avx512VNNI, bytes, wideSlide2, wideBytes},
		{avx512VNNI, floats, dense, wide},
		{avx512VNNI, floats, depthwise, []shape{{6, 4, 64}, {8, 2, 64}, {8, 1, 64}}},
	}
)

func (f family) perColumn() bool { return f.kind == depthwise || f.stride() > 0 }

// stride is 0 unless the kernels slide.
func (f family) stride() int {
	return map[kind]int{slide1: 1, slide2: 2, wideSlide1: 1, wideSlide2: 2, shortSlide1: 1, shortSlide2: 2}[f.kind]
}

func (f family) slidesShort() bool { return f.kind == shortSlide1 || f.kind == shortSlide2 }

// staysShort reports whether sums have 16 bits until the last step is taken.
func (f family) staysShort() bool { return f.kind == shortSums || f.slidesShort() }

// depth gives how many elements of a step go into one column.
func (f family) depth() int {
	if f.slidesShort() {
		return 2
	}
	return f.element.depth()
}

// shortSteps gives tile.Short.Steps, and whether the family has short sums.
func (f family) shortSteps() (steps int, short bool) {
	steps, short = map[kind]int{shortPairs: 1, shortQuads: 2}[f.kind]
	return steps, short || f.staysShort()
}

func (f family) takesTwoSteps() bool { return f.kind == shortQuads || f.kind == guarded }

// unpacks reports whether the kernels interleave taps in registers, which leaves columns out of order.
func (f family) unpacks() bool { return f.perColumn() && f.element != floats && !f.slidesShort() }

// servesWinograd reports whether the kernels need tile.Sums and tile.Call.Resume.
func (f family) servesWinograd() bool { return !f.perColumn() && f.element != bytes }

// perCycle assumes two multipliers. Without dot products, the additions share three ports with them.
func (f family) perCycle() int {
	perVector := f.width / 4 * f.element.depth()
	switch {
	case f.target != avx2 || f.element == floats:
		return 2 * perVector
	case f.kind == shortPairs:
		return perVector
	case f.kind == guarded:
		return perVector * 9 / 8
	case f.kind == shortQuads:
		return perVector * 21 / 16
	default:
		return perVector * 3 / 2
	}
}

func main() {
	if err := tiles.Generate("amd64", slices.Sorted(maps.Keys(targets)), assemble); err != nil {
		log.Fatal(err)
	}
}

func (f family) declare(p *tiles.Package) {
	interleave := 0
	if f.unpacks() || f.slidesShort() {
		interleave = f.depth()
	}
	fields := fmt.Sprintf("Element: tile.%s, Depth: %d, Depthwise: %t, Interleave: %d, PerCycle: %d,\n",
		f.element, f.depth(), f.perColumn(), interleave, f.perCycle())
	if !f.evex && f.element != floats {
		fields += "Overlaps: true,\n"
	}
	if steps, short := f.shortSteps(); short {
		fields += fmt.Sprintf("Short: &tile.Short{Products: 2, Steps: %d, HighestCode: 255},\n", steps)
	}
	if f.kind == guarded {
		fields += fmt.Sprintf("Guard: %d,\n", guardSteps)
	}
	if f.stride() > 0 {
		fields += fmt.Sprintf("Slides: &tile.Slide{Size: %d, Stride: %d, Taps: %#v},\n", f.window(), f.stride(), f.slidingTaps())
	}
	var kernels []tiles.Kernel
	for _, s := range f.shapes {
		k := kernel{family: f, shape: s}
		kernels = append(kernels, tiles.Kernel{Rows: k.pixels(), Columns: s.columns(), Symbol: k.symbol()})
	}
	p.Family(string(f.kind), f.name, fields, kernels)
}

func assemble(p *tiles.Package, set string) ([]byte, error) {
	c, t := build.NewContext(), targets[set]
	own := slices.DeleteFunc(slices.Clone(families), func(f family) bool { return f.target != t || (f.element == floats) != p.Floats })
	if len(own) == 0 {
		return nil, nil
	}
	tables := newTables(c, t)
	for _, f := range own {
		f.declare(p)
		for _, s := range f.shapes {
			kernel{c, tables, f, s}.emit()
		}
	}
	for _, w := range winograds {
		if w.target == t && w.floats == p.Floats {
			for _, transform := range p.Winograd(w.size, set) {
				emitTransform(c, t, transform)
			}
		}
	}
	if !p.Floats && t == avx2 {
		p.Function("widenAVX2", "dst, src *byte, count int")
		widen(c)
	}
	if !p.Floats && t == avx512VNNI {
		p.Function("productsAMX", "c *MatrixCall")
		amx{c}.emit("productsAMX")
	}
	file, err := c.Result()
	if err != nil {
		return nil, err
	}
	file.Includes = append(file.Includes, "go_asm.h")
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, body, _ := strings.Cut(string(text), "\n\n")
	return []byte(body), err
}
