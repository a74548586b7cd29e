package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// tableReg gives one of the registers kept for a table.
func (f *function) tableReg(i int) reg.Register {
	return f.full(f.Target.Vectors - f.Target.TableVectors + i)
}

// loadTable puts the table in four AVX-512 registers. For AVX2 it stores rows of 16 entries in the
// frame, each XORed with the row before it in its half of the table.
func (f *function) loadTable(in vector.Instr) {
	source := f.mem(in.Mem)
	if f.wide {
		for i := range 4 {
			f.emit("VMOVUPS", source.Offset(64*i), f.tableReg(i))
		}
		f.emit("MOVQ", operand.U64(0xAAAAAAAAAAAAAAAA), scratchScalar)
		f.emit("KMOVQ", scratchScalar, oddBytes)
		return
	}
	f.table = f.ctx.AllocLocal(256)
	row := sized(f.Target.Vectors, 16)
	for i := range 16 {
		f.emit("VMOVUPS", source.Offset(16*i), row)
		if i%8 > 0 {
			f.emit("VPXOR", source.Offset(16*(i-1)), row, row)
		}
		f.emit("VMOVUPS", row, f.table.Offset(16*i))
	}
}

var oddBytes = reg.K7

func (f *function) lookup(in vector.Instr) {
	if f.wide {
		f.lookupWords(f.reg(in.Dst), f.reg(in.Args[0]))
	} else {
		f.lookupRows(f.reg(in.Dst), f.reg(in.Args[0]))
	}
}

// lookupRows counts the low seven bits of each index down by 16 a row. A shuffle gives 0 once that
// is negative, so the rows up to the index's own XOR to its entry. The top bit picks the half.
func (f *function) lookupRows(dst, x reg.Register) {
	index, row, sixteen := f.scratch(0), f.scratch(1), f.scratch(2)
	halves := []reg.Register{f.tableReg(0), f.tableReg(1)}
	f.constant(0x7F7F7F7F, index)
	f.emit("VPAND", x, index, index)
	f.constant(0x10101010, sixteen)
	for i := range 8 {
		if i > 0 {
			f.emit("VPSUBB", sixteen, index, index)
		}
		for h, half := range halves {
			f.emit("VBROADCASTI128", f.table.Offset(128*h+16*i), row)
			if i == 0 {
				f.emit("VPSHUFB", index, row, half)
				continue
			}
			f.emit("VPSHUFB", index, row, row)
			f.emit("VPXOR", row, half, half)
		}
	}
	f.emit("VPBLENDVB", x, halves[1], halves[0], dst)
}

// lookupWords works without VBMI's byte permutations: it fetches the pair of entries that holds each
// byte's, for the even bytes and then the odd, and the lowest bit of the index picks from the pair.
func (f *function) lookupWords(dst, x reg.Register) {
	even, odd, upper, spare := f.scratch(0), f.scratch(1), f.scratch(2), f.tableReg(4)
	for i, pairs := range []reg.Register{even, odd} {
		top := x
		if i == 0 {
			f.emit("VPSLLW", operand.U8(8), x, spare)
			top = spare
		}
		f.emit("VPMOVW2M", top, reg.K1)
		f.emit("VPSRLW", operand.U8(9), top, pairs)
		f.emit("VMOVAPS", pairs, upper)
		f.emit("VPERMI2W", f.tableReg(1), f.tableReg(0), pairs)
		f.emit("VPERMI2W", f.tableReg(3), f.tableReg(2), upper)
		f.emit("VMOVDQU16", upper, reg.K1, pairs)
	}
	f.emit("VPSLLW", operand.U8(7), x, spare)
	f.emit("VPMOVB2M", spare, reg.K1)
	f.emit("VPSRLW", operand.U8(8), even, upper)
	f.emit("VMOVDQU8", odd, oddBytes, upper) // the second entries
	f.emit("VPSLLW", operand.U8(8), odd, odd)
	f.emit("VMOVDQU8", odd, oddBytes, even) // the first entries
	f.emit("VPBLENDMB", upper, even, reg.K1, dst)
}
