package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// mnemonics holds the operations that are one instruction, by the kind of their operands.
var mnemonics = map[vector.Op]map[vector.Kind]string{
	vector.OpMove:       {0: "VMOVAPS"},
	vector.OpAdd:        {vector.Floats: "VADDPS", vector.Ints: "VPADDD"},
	vector.OpSub:        {vector.Floats: "VSUBPS", vector.Ints: "VPSUBD"},
	vector.OpMul:        {vector.Floats: "VMULPS", vector.Ints: "VPMULLD"},
	vector.OpDiv:        {vector.Floats: "VDIVPS"},
	vector.OpSqrt:       {vector.Floats: "VSQRTPS"},
	vector.OpMax:        {vector.Floats: "VMAXPS", vector.Ints: "VPMAXSD", vector.Bytes: "VPMAXUB"},
	vector.OpMin:        {vector.Floats: "VMINPS", vector.Ints: "VPMINSD"},
	vector.OpToInt:      {vector.Floats: "VCVTPS2DQ"},
	vector.OpToFloat:    {vector.Ints: "VCVTDQ2PS"},
	vector.OpAnd:        {vector.Ints: "VPAND"},
	vector.OpOr:         {vector.Ints: "VPOR"},
	vector.OpXor:        {vector.Ints: "VPXOR"},
	vector.OpShiftLeft:  {vector.Ints: "VPSLLD"},
	vector.OpShiftRight: {vector.Ints: "VPSRAD"},
}

// renamed holds the instructions that AVX-512 calls otherwise.
var renamed = map[string]string{"VPAND": "VPANDD", "VPOR": "VPORD", "VPXOR": "VPXORD"}

func (f *function) arithmetic(in vector.Instr) {
	mnemonic := mnemonics[in.Op][in.Kind]
	if other, ok := renamed[mnemonic]; ok && f.wide {
		mnemonic = other
	}
	var operands []operand.Op
	if in.Op == vector.OpShiftLeft || in.Op == vector.OpShiftRight {
		operands = append(operands, operand.U8(in.Imm))
	}
	for _, r := range slices.Backward(in.Args) {
		operands = append(operands, f.reg(r))
	}
	f.emit(mnemonic, append(operands, f.reg(in.Dst))...)
}

func (f *function) mulAdd(in vector.Instr) {
	a, b, c, dst := f.reg(in.Args[0]), f.reg(in.Args[1]), f.reg(in.Args[2]), f.reg(in.Dst)
	switch in.Dst {
	case in.Args[0]:
		f.emit("VFMADD213PS", c, b, dst)
	case in.Args[1]:
		f.emit("VFMADD213PS", c, a, dst)
	case in.Args[2]:
		f.emit("VFMADD231PS", b, a, dst)
	default:
		f.emit("VMOVAPS", c, dst)
		f.emit("VFMADD231PS", b, a, dst)
	}
}

// predicates holds the immediates of VCMPPS.
var predicates = map[vector.Op]operand.U8{vector.OpIfEqual: 0, vector.OpIfLess: 1}

func (f *function) choose(in vector.Instr) {
	a, b, then, otherwise := f.reg(in.Args[0]), f.reg(in.Args[1]), f.reg(in.Args[2]), f.reg(in.Args[3])
	mask := f.scratch(0)
	if f.wide {
		mask = reg.K1
	}
	switch {
	case in.Kind == vector.Floats:
		f.emit("VCMPPS", predicates[in.Op], b, a, mask)
	case in.Op == vector.OpIfLess:
		f.emit("VPCMPGTD", a, b, mask)
	default:
		f.emit("VPCMPEQD", b, a, mask)
	}
	if f.wide {
		f.emit("VBLENDMPS", then, otherwise, mask, f.reg(in.Dst))
	} else {
		f.emit("VBLENDVPS", mask, then, otherwise, f.reg(in.Dst))
	}
}

func (f *function) sumFours(in vector.Instr) {
	sums, terms, top, test := sized(0, 32), sized(1, 32), f.label(-len(f.labels)-1), f.label(-len(f.labels)-2)
	f.emit("VXORPD", sums, sums, sums)
	f.emit("MOVQ", f.reg(in.Args[1]), scratchScalar)
	f.emit("JMP", test)
	f.ctx.Label(string(top))
	f.emit("VCVTPS2PD", operand.Mem{Base: scratchScalar}, terms)
	f.emit("VADDPD", terms, sums, sums)
	f.emit("ADDQ", operand.U8(16), scratchScalar)
	f.ctx.Label(string(test))
	f.emit("CMPQ", scratchScalar, f.reg(in.Args[2]))
	f.emit("JCS", top)
	f.emit("VMOVUPD", sums, operand.Mem{Base: f.reg(in.Args[0])})
}
