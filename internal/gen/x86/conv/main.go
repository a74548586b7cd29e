// Conv writes the x86 convolution tiles of package tile, whose Call says what they compute.
package main

import (
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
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
	targets    = []target{avx2, avxVNNI, avx512VNNI}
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
	// Without dot products, bytes are summed in 16 bits: two products at a time, or all of them.
	shortPairs kind = "pairs"
	shortSums  kind = "short"
	// guarded kernels sum four products at a time, and check their inputs first.
	guarded kind = "guarded"
	// These slide a 3×3 depthwise window by one pixel, and by two.
	slide1 kind = "slide1"
	slide2 kind = "slide2"
	// These do so with shortSums.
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
	// A sliding kernel's rows are the three outputs that an input reaches.
	slidingWords = []shape{{3, 2, 32}}
	slidingBytes = []shape{{3, 4, 64}, {3, 4, 32}, {3, 4, 16}}

	// The first family of each target is its dense integer one.
	families = []family{
		{avx2, words, dense, narrow},
		{avx2, words, depthwise, []shape{{4, 2, 32}}},
		{avx2, bytes, shortPairs, narrow},
		{avx2, bytes, shortSums, narrow},
		{avx2, bytes, guarded, []shape{{4, 2, 32}, {6, 1, 32}}},
		{avx2, words, slide1, slidingWords},
		{avx2, words, slide2, slidingWords},
		{avx2, bytes, shortSlide1, []shape{{3, 4, 32}}},
		{avx2, bytes, shortSlide2, []shape{{3, 4, 32}}},
		{avx2, floats, dense, narrow},
		{avx2, floats, depthwise, narrow},
		{avxVNNI, bytes, dense, narrow},
		{avxVNNI, words, wordProducts, narrow},
		{avxVNNI, bytes, depthwise, []shape{{2, 4, 32}, {2, 4, 16}}},
		{avxVNNI, words, slide1, slidingWords},
		{avxVNNI, words, slide2, slidingWords},
		{avx512VNNI, bytes, dense, wide},
		{avx512VNNI, words, wordProducts, wide},
		{avx512VNNI, bytes, depthwise, []shape{{4, 4, 64}, {4, 4, 32}, {4, 4, 16}}},
		{avx512VNNI, bytes, slide1, slidingBytes},
		{avx512VNNI, bytes, slide2, slidingBytes},
		{avx512VNNI, floats, dense, wide},
		{avx512VNNI, floats, depthwise, []shape{{6, 4, 64}, {8, 2, 64}, {8, 1, 64}}},
	}
)

func (f family) perColumn() bool { return f.kind == depthwise || f.stride() > 0 }

// stride is 0 unless the kernels slide.
func (f family) stride() int {
	return map[kind]int{slide1: 1, slide2: 2, shortSlide1: 1, shortSlide2: 2}[f.kind]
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

func (f family) short() bool { return f.kind == shortPairs || f.staysShort() }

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
	default:
		return perVector * 3 / 2
	}
}

// names gives the name of the family's variable, and the one that users see.
func (f family) names() (identifier, shown string) {
	identifier = string(f.kind)
	shown = strings.ToLower(f.name) + "/" + identifier
	if f.element == floats {
		identifier, shown = identifier+"F32", shown+"-f32"
	}
	return identifier + f.name, shown
}

const header = "// Code generated by internal/gen/x86/conv. DO NOT EDIT.\n\n//go:build !purego\n\n"

func main() {
	dir := flag.String("dir", "", "the folder of package tile")
	flag.Parse()
	if err := generate(*dir); err != nil {
		log.Fatal(err)
	}
}

func generate(dir string) error {
	var source strings.Builder
	source.WriteString(header + "package tile\n")
	for _, f := range families {
		f.declare(&source)
	}
	for _, t := range targets {
		fmt.Fprintf(&source, "\nfunc registerLoop%s(steps int)\n", t.name)
	}
	for _, w := range winograds {
		w.declare(&source)
	}
	source.WriteString("\n//go:noescape\nfunc widenAVX2(dst, src *byte, count int)\n")
	formatted, err := format.Source([]byte(source.String()))
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "tiles_amd64.go"), formatted, 0o666); err != nil {
		return err
	}
	for _, t := range targets {
		text, err := assemble(t)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, strings.ToLower(t.name)+"_amd64.s"), text, 0o666); err != nil {
			return err
		}
	}
	return nil
}

func (f family) declare(source *strings.Builder) {
	identifier, shown := f.names()
	interleave := 0
	if f.unpacks() || f.slidesShort() {
		interleave = f.depth()
	}
	fmt.Fprintf(source, "\nvar %s = Family{\nName: %q, Element: %s, Depth: %d, Depthwise: %t, Interleave: %d, PerCycle: %d,\n",
		identifier, shown, f.element, f.depth(), f.perColumn(), interleave, f.perCycle())
	if f.short() {
		fmt.Fprintf(source, "Short: &Short{Share: 2, AcrossSteps: %t, HighestCode: 255},\n", f.staysShort())
	}
	if f.kind == guarded {
		fmt.Fprintf(source, "Guard: %d,\n", guardSteps)
	}
	if f.stride() > 0 {
		fmt.Fprintf(source, "Slides: &Slide{Stride: %d, Taps: %#v},\n", f.stride(), f.slidingTaps())
	}
	source.WriteString("Kernels: []Kernel{\n")
	for _, s := range f.shapes {
		k := kernel{family: f, shape: s}
		fmt.Fprintf(source, "{%d, %d, %s},\n", k.pixels(), s.columns(), k.symbol())
	}
	source.WriteString("},\n}\n")
	for _, s := range f.shapes {
		fmt.Fprintf(source, "\n//go:noescape\nfunc %s(c *Call)\n", kernel{family: f, shape: s}.symbol())
	}
}

func assemble(t target) ([]byte, error) {
	c := build.NewContext()
	tables := newTables(c, t)
	for _, f := range families {
		for _, s := range f.shapes {
			if f.target == t {
				kernel{c, tables, f, s}.emit()
			}
		}
	}
	for _, w := range winograds {
		if w.target == t {
			w.emit(c)
		}
	}
	first := families[slices.IndexFunc(families, func(f family) bool { return f.target == t })]
	kernel{c, tables, first, first.shapes[0]}.registerLoop()
	if t == avx2 {
		widen(c)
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
	return []byte(header + body), err
}
