// Package vector is a small language for passes over memory. A pass is written once, as a Go function
// that calls a [Builder], and becomes assembly for every instruction set:
//
//	func scale(b *vector.Builder) { // func(dst []float32, src []uint8, m float32)
//		dst, src, m := b.Buffer("dst", vector.F32), b.Buffer("src", vector.U8), b.Float("m")
//		b.Each(dst.Len(), func(i vector.Int) {
//			dst.Store(i, src.Load(i).ToFloat().Mul(m))
//		})
//	}
//
// Arguments are declared first, in the order of the Go signature. The language unrolls, handles
// remainders without touching memory outside the elements named, and allocates registers. Each
// operation rounds as written, so a pass gives the same bits as its Go loop on every CPU; only a
// float sum across lanes depends on the instruction set. A pass checks no bounds.
//
// A mistake in a pass panics while generating.
package vector

import (
	"fmt"
	"slices"
	"strings"
)

// Builder records one pass.
type Builder struct {
	target Target
	policy
	masks bool
	// prologue loads what stays in registers for the whole pass.
	prologue, code []Instr
	pinned         map[pinKey]Reg
	numbered       int
	step           *step
	params         []param
	result         string
	argBytes       int
	// interleaves says that the pass moves records, whose elements one mask cannot choose.
	interleaves bool
}

type param struct{ name, goType, layout string }

type pinKey struct {
	op   Op
	kind Kind
	mem  Mem
	imm  int
}

func (b *Builder) number() int {
	b.numbered++
	return b.numbered
}

func (b *Builder) emit(in Instr) { b.code = append(b.code, in) }

// define emits an instruction that writes a new register.
func (b *Builder) define(class Class, in Instr) Reg {
	in.Dst = Reg{class, b.number()}
	b.emit(in)
	return in.Dst
}

// fetch gives a register with an argument or a constant. Where registers are too few to keep
// these, they are loaded again at each use, which takes no arithmetic unit.
func (b *Builder) fetch(class Class, in Instr) Reg {
	if class == Vector && !b.pinVectors || class == Scalar && !b.pinScalars {
		in.Args = slices.Clone(in.Args)
		return b.define(class, in)
	}
	key := pinKey{in.Op, in.Kind, in.Mem, in.Imm}
	if _, ok := b.pinned[key]; !ok {
		in.Dst = Reg{class, b.number()}
		b.pinned[key], b.prologue = in.Dst, append(b.prologue, in)
	}
	return b.pinned[key]
}

// declare adds an argument and gives its offset.
func (b *Builder) declare(p param, size, align int) int {
	if b.result != "" {
		panic("argument " + p.name + " is declared after Return")
	}
	b.params = append(b.params, p)
	return b.place(size, align)
}

func (b *Builder) place(size, align int) int {
	offset := (b.argBytes + align - 1) / align * align
	b.argBytes = offset + size
	return offset
}

// Int declares an int argument.
func (b *Builder) Int(name string) Int {
	return b.word(name, b.declare(param{name, "int", "int"}, 8, 8))
}

func (b *Builder) word(name string, offset int) Int {
	return Int{b: b, source: &Instr{Op: OpLoadInt, Mem: Mem{Arg: name, Offset: offset, Elem: Index}}}
}

// Buffer declares a slice argument.
func (b *Builder) Buffer(name string, e Elem) Buffer {
	offset := b.declare(param{name, "[]" + string(e), "[]" + string(e)}, 24, 8)
	return Buffer{b: b, elem: e, base: b.word(name+"_base", offset), length: b.word(name+"_len", offset+8)}
}

// Float declares a float32 argument, which fills every lane.
func (b *Builder) Float(name string) Value { return b.uniformArg(name, F32) }

// Int32 declares an int32 argument, which fills every lane.
func (b *Builder) Int32(name string) Value { return b.uniformArg(name, I32) }

func (b *Builder) uniformArg(name string, e Elem) Value {
	return b.field(name, b.declare(param{name, string(e), string(e)}, 4, 4), e)
}

func (b *Builder) field(name string, offset int, e Elem) Value {
	in := Instr{Op: OpSplat, Kind: e.kind(), Mem: Mem{Arg: name, Offset: offset, Elem: e}}
	return Value{b: b, kind: in.Kind, source: &in}
}

func (e Elem) kind() Kind {
	if e == F32 {
		return Floats
	}
	return Ints
}

// Return makes the first lane of v the function's result. It comes last.
func (b *Builder) Return(name string, v Value) {
	e := map[Kind]Elem{Floats: F32, Ints: I32}[v.kind]
	b.result = fmt.Sprintf(" (%s %s)", name, e)
	b.emit(Instr{Op: OpStore, Kind: v.kind, Args: v.registers()[:1], Mem: Mem{Arg: name, Offset: b.place(4, 8), Elem: e}, Lanes: 1})
}

// signature gives the function's type, with each argument's type as typeOf gives it.
func (b *Builder) signature(typeOf func(param) string) string {
	var list []string
	for i, p := range b.params {
		if i+1 < len(b.params) && typeOf(b.params[i+1]) == typeOf(p) {
			list = append(list, p.name)
		} else {
			list = append(list, p.name+" "+typeOf(p))
		}
	}
	return "func(" + strings.Join(list, ", ") + ")" + b.result
}

// Params is a quant.Params argument.
type Params struct {
	// Scale is Floats and Zero is Ints. Lo and Hi are the Floats that quant.Params.Limits gives.
	Scale, Zero, Lo, Hi Value
}

// Params declares a quant.Params argument.
func (b *Builder) Params(name string) Params {
	offset := b.declare(param{name, "quant.Params", "struct{Scale float32; Zero, Lo, Hi uint8}"}, 8, 4)
	code := func(field string, at int) Value {
		in := b.field(name+"_"+field, offset+at, U8).source
		return Value{b: b, kind: Ints, regs: []Reg{b.define(Vector, *in)}}
	}
	zero := code("Zero", 4)
	return Params{
		Scale: b.field(name+"_Scale", offset, F32), Zero: zero.Keep(),
		Lo: code("Lo", 5).Sub(zero).ToFloat().Keep(), Hi: code("Hi", 6).Sub(zero).ToFloat().Keep(),
	}
}

// Centered gives codes less the zero point, as Floats.
func (p Params) Centered(q Value) Value { return q.Sub(p.Zero).ToFloat() }

// Out is quant.Params.Out, and gives Ints.
func (p Params) Out(v Value) Value { return v.Max(p.Lo).Min(p.Hi).ToInt().Add(p.Zero) }
