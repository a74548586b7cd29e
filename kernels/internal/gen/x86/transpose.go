package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// eachRow calls visit with the address of each row of a block.
func (f *function) eachRow(first, stride vector.Reg, visit func(r int, row operand.Mem)) {
	at := operand.Mem{Base: f.reg(first)}
	for r := 0; r < vector.Block; r += 2 {
		if r > 0 {
			f.emit("LEAQ", at.Idx(f.reg(stride), 2), scratchScalar)
			at.Base = scratchScalar
		}
		visit(r, at)
		visit(r+1, at.Idx(f.reg(stride), 1))
	}
}

func (f *function) transpose(in vector.Instr) {
	if in.Mem.Elem.Size() == 1 {
		f.transposeBytes(in)
	} else {
		f.transposeWords(in)
	}
}

// transposeWords loads rows r and r+4 into the halves of a register, which leaves two 4×4 transposes
// within halves: one for the left columns, one for the right.
func (f *function) transposeWords(in vector.Instr) {
	y := func(n int) reg.Register { return sized(n, 32) }
	f.eachRow(in.Args[2], in.Args[3], func(r int, row operand.Mem) {
		for side := range 2 {
			if n := 4*side + r%4; r < 4 {
				f.emit("VMOVUPS", row.Offset(16*side), sized(n, 16))
			} else {
				f.emit("VINSERTF128", operand.U8(1), row.Offset(16*side), y(n), y(n))
			}
		}
	})
	for n := 0; n < 8; n += 4 {
		for k := 0; k < 4; k += 2 {
			f.emit("VPUNPCKLDQ", y(n+k+1), y(n+k), y(8+k))
			f.emit("VPUNPCKHDQ", y(n+k+1), y(n+k), y(9+k))
		}
		for k := range 2 {
			f.emit("VPUNPCKLQDQ", y(10+k), y(8+k), y(n+2*k))
			f.emit("VPUNPCKHQDQ", y(10+k), y(8+k), y(n+2*k+1))
		}
	}
	f.eachRow(in.Args[0], in.Args[1], func(r int, row operand.Mem) { f.emit("VMOVUPS", y(r), row) })
}

// transposeBytes interleaves bytes, then pairs, then fours, which leaves two rows in each register.
func (f *function) transposeBytes(in vector.Instr) {
	x := func(n int) reg.Register { return sized(n, 16) }
	f.eachRow(in.Args[2], in.Args[3], func(r int, row operand.Mem) { f.emit("VMOVSD", row, x(r)) })
	for k := range 4 {
		f.emit("VPUNPCKLBW", x(2*k+1), x(2*k), x(k))
	}
	for k := 0; k < 4; k += 2 {
		f.emit("VPUNPCKLWD", x(k+1), x(k), x(4+k))
		f.emit("VPUNPCKHWD", x(k+1), x(k), x(5+k))
	}
	for k := range 2 {
		f.emit("VPUNPCKLDQ", x(6+k), x(4+k), x(2*k))
		f.emit("VPUNPCKHDQ", x(6+k), x(4+k), x(2*k+1))
	}
	f.eachRow(in.Args[0], in.Args[1], func(r int, row operand.Mem) {
		f.emit([]string{"VMOVLPS", "VMOVHPS"}[r%2], x(r/2), row)
	})
}
