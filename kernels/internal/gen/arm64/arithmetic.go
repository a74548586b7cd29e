package main

import (
	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// instruction is a mnemonic and the arrangement of all its vectors.
type instruction struct{ mnemonic, arrangement string }

// instructions holds the operations that are one instruction, by the kind of their operands. For a
// choice it is the comparison, of b with a.
var instructions = map[vector.Op]map[vector.Kind]instruction{
	vector.OpAdd:     {vector.Floats: {"fadd", "4s"}, vector.Ints: {"add", "4s"}},
	vector.OpSub:     {vector.Floats: {"fsub", "4s"}, vector.Ints: {"sub", "4s"}},
	vector.OpMul:     {vector.Floats: {"fmul", "4s"}, vector.Ints: {"mul", "4s"}},
	vector.OpDiv:     {vector.Floats: {"fdiv", "4s"}},
	vector.OpSqrt:    {vector.Floats: {"fsqrt", "4s"}},
	vector.OpMax:     {vector.Ints: {"smax", "4s"}, vector.Bytes: {"umax", "16b"}},
	vector.OpMin:     {vector.Ints: {"smin", "4s"}},
	vector.OpToInt:   {vector.Floats: {"fcvtns", "4s"}},
	vector.OpToFloat: {vector.Ints: {"scvtf", "4s"}},
	vector.OpAnd:     {vector.Ints: {"and", "16b"}},
	vector.OpOr:      {vector.Ints: {"orr", "16b"}},
	vector.OpXor:     {vector.Ints: {"eor", "16b"}},
	vector.OpIfLess:  {vector.Floats: {"fcmgt", "4s"}, vector.Ints: {"cmgt", "4s"}},
	vector.OpIfEqual: {vector.Floats: {"fcmeq", "4s"}, vector.Ints: {"cmeq", "4s"}},
}

func (f *function) arithmetic(in vector.Instr) {
	i := instructions[in.Op][in.Kind]
	f.Lanes(i.mnemonic, i.arrangement, append([]int{in.Dst.N}, numbers(in.Args)...)...)
}

func shift(form string) func(*function, vector.Instr) {
	return func(f *function, in vector.Instr) {
		if in.Imm == 0 {
			f.Move(in.Dst.N, in.Args[0].N)
		} else {
			f.Word(form, in.Dst.N, in.Args[0].N, in.Imm)
		}
	}
}

func (f *function) mulAdd(in vector.Instr) {
	a, b, c, sum := in.Args[0].N, in.Args[1].N, in.Args[2].N, in.Dst.N
	if sum != c && (sum == a || sum == b) {
		sum = scratch
	}
	f.Move(sum, c)
	f.Lanes("fmla", "4s", sum, a, b)
	f.Move(in.Dst.N, sum)
}

// extreme compares floats and chooses, because FMAX and FMIN treat NaN and zeros otherwise than the language.
func (f *function) extreme(in vector.Instr) {
	if in.Kind != vector.Floats {
		f.arithmetic(in)
		return
	}
	a, b := in.Args[0], in.Args[1]
	choice := []vector.Reg{a, b, a, b}
	if in.Op == vector.OpMax {
		choice = []vector.Reg{b, a, a, b}
	}
	f.choose(vector.Instr{Op: vector.OpIfLess, Kind: in.Kind, Dst: in.Dst, Args: choice})
}

// choose uses whichever of the three bitwise selections overwrites the right register.
func (f *function) choose(in vector.Instr) {
	dst, then, otherwise := in.Dst.N, in.Args[2].N, in.Args[3].N
	compare := func(mask int) {
		i := instructions[in.Op][in.Kind]
		f.Lanes(i.mnemonic, i.arrangement, mask, in.Args[1].N, in.Args[0].N)
	}
	switch dst {
	case otherwise:
		compare(scratch)
		f.Lanes("bit", "16b", dst, then, scratch)
	case then:
		compare(scratch)
		f.Lanes("bif", "16b", dst, otherwise, scratch)
	default:
		compare(dst)
		f.Lanes("bsl", "16b", dst, then, otherwise)
	}
}

func (f *function) sumFours(in vector.Instr) {
	const low, high, terms, wide = 0, 1, 2, 3
	top, test := f.label(-len(f.labels)-1), f.label(-len(f.labels)-2)
	f.Word("movi vD.16b, #0", low)
	f.Word("movi vD.16b, #0", high)
	f.Go("MOVD %s, %s", scalar(in.Args[1]), scratchScalar)
	f.Go("B %s", test)
	f.Label("%s", top)
	f.Load(16, terms, scratchScalar, 0)
	f.Word("fcvtl vD.2d, vN.2s", wide, terms)
	f.Lanes("fadd", "2d", low, low, wide)
	f.Word("fcvtl2 vD.2d, vN.4s", wide, terms)
	f.Lanes("fadd", "2d", high, high, wide)
	f.Go("ADD $16, %s", scratchScalar)
	f.Label("%s", test)
	f.Go("CMP %s, %s", scalar(in.Args[2]), scratchScalar)
	f.Go("BLO %s", top)
	f.StoreAll([]int{low, high}, scalar(in.Args[0]), 0)
}
