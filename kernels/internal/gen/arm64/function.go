package main

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

var scalars = []asm.R{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26}

// The back end keeps two general registers for itself.
const (
	indexedBase   asm.R = 16
	scratchScalar asm.R = 17
)

// function emits one pass.
type function struct {
	*vector.Func
	*asm.File
	labels map[int]int
	// indexed is the place, with no offset, whose address is in indexedBase.
	indexed vector.Mem
}

func (f *function) assemble() {
	f.Text(f.Name, (f.Slots+1)/2*8, f.ArgBytes)
	if slices.ContainsFunc(f.Code, spreads) {
		f.setSpreader()
	}
	for _, in := range f.Code {
		emit, ok := emitters[in.Op]
		if !ok {
			emit = (*function).arithmetic
		}
		emit(f, in)
		if in.Op == vector.OpLabel || in.Dst == f.indexed.Base || in.Dst == f.indexed.Index {
			f.indexed = vector.Mem{}
		}
	}
	f.Go("RET")
}

// emitters holds the operations that are more than one mnemonic on vectors.
var emitters = map[vector.Op]func(*function, vector.Instr){
	vector.OpSetInt:  func(f *function, in vector.Instr) { f.Go("MOVD $%d, %s", in.Imm, scalar(in.Dst)) },
	vector.OpLoadInt: func(f *function, in vector.Instr) { f.Go("MOVD %s, %s", f.operand(in.Mem), scalar(in.Dst)) },
	vector.OpAddress: (*function).takeAddress,
	vector.OpAddImm: func(f *function, in vector.Instr) {
		f.Go("ADD $%d, %s, %s", in.Imm, scalar(in.Args[0]), scalar(in.Dst))
	},
	vector.OpAddInt:      onScalars("ADD"),
	vector.OpMulInt:      onScalars("MUL"),
	vector.OpLabel:       func(f *function, in vector.Instr) { f.Label("%s", f.label(in.Imm)) },
	vector.OpJumpLess:    jump("BLT"),
	vector.OpJumpNotLess: jump("BGE"),

	vector.OpConst:    func(f *function, in vector.Instr) { f.Splat(in.Dst.N, uint32(in.Imm), scratchScalar) },
	vector.OpSplat:    (*function).splat,
	vector.OpSplatInt: func(f *function, in vector.Instr) { f.Word("dup vD.4s, wN", in.Dst.N, int(scalar(in.Args[0]))) },
	vector.OpSpill:    func(f *function, in vector.Instr) { f.Go("FMOVS F%d, %s", in.Args[0].N, slot(in.Dst)) },
	vector.OpReload: func(f *function, in vector.Instr) {
		f.Go("MOVD $%s, %s", slot(in.Args[0]), scratchScalar)
		f.Word("ld1r {vD.4s}, [xN]", in.Dst.N, int(scratchScalar))
	},
	vector.OpLoad:      (*function).load,
	vector.OpStore:     (*function).store,
	vector.OpMove:      func(f *function, in vector.Instr) { f.Move(in.Dst.N, in.Args[0].N) },
	vector.OpPick:      (*function).pick,
	vector.OpTable:     (*function).loadTable,
	vector.OpLookup:    (*function).lookup,
	vector.OpSumFours:  (*function).sumFours,
	vector.OpTranspose: (*function).transpose,

	vector.OpMulAdd:     (*function).mulAdd,
	vector.OpMax:        (*function).extreme,
	vector.OpMin:        (*function).extreme,
	vector.OpShiftLeft:  shift("shl vD.4s, vN.4s, #S"),
	vector.OpShiftRight: shift("sshr vD.4s, vN.4s, #R"),
	vector.OpIfLess:     (*function).choose,
	vector.OpIfEqual:    (*function).choose,
}

func scalar(r vector.Reg) asm.R { return scalars[r.N] }

func numbers(vectors []vector.Reg) []int {
	var list []int
	for _, v := range vectors {
		list = append(list, v.N)
	}
	return list
}

func slot(r vector.Reg) string { return fmt.Sprintf("slot%d-%d(SP)", r.N, 4*(r.N+1)) }

func (f *function) label(n int) string {
	if _, ok := f.labels[n]; !ok {
		f.labels[n] = len(f.labels)
	}
	return fmt.Sprint("at", f.labels[n])
}

func onScalars(mnemonic string) func(*function, vector.Instr) {
	return func(f *function, in vector.Instr) {
		f.Go("%s %s, %s, %s", mnemonic, scalar(in.Args[1]), scalar(in.Args[0]), scalar(in.Dst))
	}
}

func jump(mnemonic string) func(*function, vector.Instr) {
	return func(f *function, in vector.Instr) {
		f.Go("CMP %s, %s", scalar(in.Args[1]), scalar(in.Args[0]))
		f.Go("%s %s", mnemonic, f.label(in.Imm))
	}
}
