package vector

import (
	"fmt"
	"math"
	"slices"
)

// Value is lanes of one kind. It never changes. Operands must have the same kind, and what each
// method does to which kinds is said at its Op.
type Value struct {
	b    *Builder
	kind Kind
	// regs has a register for each part of an unrolled step, or one that serves them all.
	regs     []Reg
	source   *Instr // of an argument or a constant
	variable *Var
	version  int
}

func (v Value) registers() []Reg {
	if v.source != nil {
		return []Reg{v.b.fetch(Vector, *v.source)}
	}
	if v.variable != nil && v.variable.version != v.version {
		panic("a value from Get is used after Set")
	}
	return slices.Clone(v.regs)
}

func (b *Builder) constant(kind Kind, bits uint32) Value {
	return Value{b: b, kind: kind, source: &Instr{Op: OpConst, Imm: int(bits)}}
}

// Const gives x in every lane.
func (b *Builder) Const(x float32) Value { return b.constant(Floats, math.Float32bits(x)) }

// ConstInt gives x in every lane.
func (b *Builder) ConstInt(x int32) Value { return b.constant(Ints, uint32(x)) }

// ConstByte gives x in every lane.
func (b *Builder) ConstByte(x uint8) Value { return b.constant(Bytes, uint32(x)*0x01010101) }

// Keep marks a value that is the same in every lane and lives long, so that it can wait in memory
// when registers are few.
func (v Value) Keep() Value {
	if v.b.pinVectors || v.source != nil {
		return v
	}
	slot := v.b.define(Slot, Instr{Op: OpSpill, Args: v.registers()[:1]})
	return Value{b: v.b, kind: v.kind, source: &Instr{Op: OpReload, Args: []Reg{slot}}}
}

// operandKinds lists the kinds that each operation takes.
var operandKinds = map[Op][]Kind{
	OpAdd: {Floats, Ints}, OpSub: {Floats, Ints}, OpMul: {Floats, Ints},
	OpDiv: {Floats}, OpSqrt: {Floats}, OpMulAdd: {Floats},
	OpMax: {Floats, Ints, Bytes}, OpMin: {Floats, Ints},
	OpToInt: {Floats}, OpToFloat: {Ints},
	OpAnd: {Ints}, OpOr: {Ints}, OpXor: {Ints}, OpShiftLeft: {Ints}, OpShiftRight: {Ints},
	OpIfLess: {Floats, Ints}, OpIfEqual: {Floats, Ints},
	OpLookup: {Bytes},
}

// apply emits an operation for each register of the widest operand.
func (b *Builder) apply(op Op, result Kind, imm int, operands ...Value) Value {
	kind, count := operands[0].kind, 1
	var regs [][]Reg
	for i, v := range operands {
		want := kind
		if len(operands) == 4 && i >= 2 { // the branches of a selection
			want = result
		}
		if v.kind != want || !slices.Contains(operandKinds[op], kind) || want == Bytes && len(operands) == 4 {
			panic(fmt.Sprintf("operand %d of %s has the wrong kind", i+1, op))
		}
		regs = append(regs, v.registers())
		count = max(count, len(regs[i]))
	}
	v := Value{b: b, kind: result}
	for r := range count {
		in := Instr{Op: op, Kind: kind, Imm: imm}
		for _, operand := range regs {
			in.Args = append(in.Args, operand[r%len(operand)])
		}
		v.regs = append(v.regs, b.define(Vector, in))
	}
	return v
}

func (v Value) with(op Op, others ...Value) Value {
	return v.b.apply(op, v.kind, 0, append([]Value{v}, others...)...)
}

// Add gives v + w.
func (v Value) Add(w Value) Value { return v.with(OpAdd, w) }

// Sub gives v − w.
func (v Value) Sub(w Value) Value { return v.with(OpSub, w) }

// Mul gives v·w.
func (v Value) Mul(w Value) Value { return v.with(OpMul, w) }

// Div gives v/w.
func (v Value) Div(w Value) Value { return v.with(OpDiv, w) }

// Sqrt gives √v.
func (v Value) Sqrt() Value { return v.with(OpSqrt) }

// MulAdd gives v·w + c with a single rounding, which a Go loop does not reproduce.
func (v Value) MulAdd(w, c Value) Value { return v.with(OpMulAdd, w, c) }

// Max gives v where v > w, and otherwise w. So a NaN in w comes through, and one in v does not.
func (v Value) Max(w Value) Value { return v.with(OpMax, w) }

// Min gives v where v < w, and otherwise w.
func (v Value) Min(w Value) Value { return v.with(OpMin, w) }

// Clamp bounds v, and lets NaN through.
func (v Value) Clamp(lo, hi Value) Value { return hi.Min(lo.Max(v)) }

// ToInt rounds Floats half to even, into Ints. They must fit.
func (v Value) ToInt() Value { return v.b.apply(OpToInt, Ints, 0, v) }

// ToByte rounds Floats for a Store to U8, clamped from 0 to hi. NaN gives 0.
func (v Value) ToByte(hi Value) Value {
	if v.b.target.Saturates && v.b.width().lanes > 1 {
		return hi.Min(v).ToInt()
	}
	return v.Max(v.b.Const(0)).Min(hi).ToInt()
}

// ToFloat converts Ints.
func (v Value) ToFloat() Value { return v.b.apply(OpToFloat, Floats, 0, v) }

// As reads the same bits as another kind.
func (v Value) As(kind Kind) Value {
	v.kind = kind
	return v
}

// And gives v & w.
func (v Value) And(w Value) Value { return v.with(OpAnd, w) }

// Or gives v | w.
func (v Value) Or(w Value) Value { return v.with(OpOr, w) }

// Xor gives v ^ w.
func (v Value) Xor(w Value) Value { return v.with(OpXor, w) }

// ShiftLeft gives v << n.
func (v Value) ShiftLeft(n int) Value { return v.b.apply(OpShiftLeft, Ints, n, v) }

// ShiftRight gives v >> n, keeping the sign.
func (v Value) ShiftRight(n int) Value { return v.b.apply(OpShiftRight, Ints, n, v) }

// Abs gives |v| of Floats.
func (v Value) Abs() Value { return v.As(Ints).And(v.b.ConstInt(math.MaxInt32)).As(Floats) }

// Neg gives −v of Floats.
func (v Value) Neg() Value { return v.As(Ints).Xor(v.b.ConstInt(math.MinInt32)).As(Floats) }

// Cond is a comparison of Floats or Ints, lane by lane. NaN is neither less nor greater.
type Cond struct {
	op      Op
	x, y    Value
	negated bool
}

// Less is v < w.
func (v Value) Less(w Value) Cond { return Cond{op: OpIfLess, x: v, y: w} }

// Greater is v > w.
func (v Value) Greater(w Value) Cond { return w.Less(v) }

// Equal is v == w.
func (v Value) Equal(w Value) Cond { return Cond{op: OpIfEqual, x: v, y: w} }

// IsNaN is v != v.
func (v Value) IsNaN() Cond { return Cond{OpIfEqual, v, v, true} }

// Select gives then where c holds, and otherwise elsewhere.
func (c Cond) Select(then, otherwise Value) Value {
	if c.negated {
		then, otherwise = otherwise, then
	}
	return c.x.b.apply(c.op, then.kind, 0, c.x, c.y, then, otherwise)
}
