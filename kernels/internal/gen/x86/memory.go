package main

import (
	"cmp"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// conversions holds, for each small element, the instructions between it and 32-bit lanes. A pack
// narrows words, as VPACKSSDW leaves them, to bytes.
var conversions = map[vector.Elem]struct{ broadcast, shift, widen, truncate, pack, extract string }{
	vector.U8:  {"VPBROADCASTB", "VPSRLD", "VPMOVZXBD", "VPMOVDB", "VPACKUSWB", "VPEXTRB"},
	vector.I8:  {"VPBROADCASTB", "VPSRAD", "VPMOVSXBD", "VPMOVDB", "VPACKSSWB", "VPEXTRB"},
	vector.I16: {"VPBROADCASTW", "VPSRAD", "VPMOVSXWD", "VPMOVDW", "", "VPEXTRW"},
}

// converts reports whether an instruction moves small elements to or from 32-bit lanes.
func converts(in vector.Instr) bool { return in.Mem.Elem.Size() < 4 && in.Kind != vector.Bytes }

// moveOf gives the instruction that moves exactly the given number of bytes between memory and a vector.
func moveOf(bytes int) string {
	switch bytes {
	case 4:
		return "VMOVSS"
	case 8:
		return "VMOVSD"
	}
	return "VMOVUPS"
}

func (f *function) splat(in vector.Instr) {
	dst, size, c := f.reg(in.Dst), in.Mem.Elem.Size(), conversions[in.Mem.Elem]
	f.emit(cmp.Or(c.broadcast, "VBROADCASTSS"), f.mem(in.Mem), dst)
	if converts(in) {
		f.emit(c.shift, operand.U8(32-8*size), dst, dst)
	}
}

// laneMask holds the lanes that OpMask chose. K1 is for comparisons.
var laneMask = reg.K2

// maskedMoves holds the instruction that takes a bit of a mask for each element of a size.
var maskedMoves = map[int]string{1: "VMOVDQU8", 2: "VMOVDQU16", 4: "VMOVUPS"}

func (f *function) mask(in vector.Instr) {
	f.emit("MOVQ", f.reg(in.Args[1]), scratchScalar)
	f.emit("SUBQ", f.reg(in.Args[0]), scratchScalar)
	f.emit("BZHIQ", scratchScalar, f.constants.words(-1, -1), scratchScalar)
	f.emit("KMOVQ", scratchScalar, laneMask)
}

func (f *function) load(in vector.Instr) {
	if mnemonic := maskedMoves[in.Mem.Elem.Size()]; in.Masked {
		if converts(in) {
			mnemonic = conversions[in.Mem.Elem].widen
		}
		f.emit(mnemonic+"_Z", f.mem(in.Mem), laneMask, f.reg(in.Dst))
		return
	}
	if converts(in) {
		f.emit(conversions[in.Mem.Elem].widen, f.mem(in.Mem), sized(in.Dst.N, 4*in.Lanes))
		return
	}
	bytes := in.Lanes * in.Mem.Elem.Size()
	f.emit(moveOf(bytes), f.mem(in.Mem), sized(in.Dst.N, bytes))
}

func (f *function) store(in vector.Instr) {
	size := in.Mem.Elem.Size()
	if group := 4 / size; converts(in) && len(in.Args)%group == 0 {
		for i := range len(in.Args) / group {
			f.storePacked(in.Mem.Elem, in.Args[i*group:][:group], f.mem(in.Mem).Offset(i*f.vectorBytes()))
		}
		return
	}
	lanes := in.Lanes / len(in.Args)
	bytes := lanes * size
	for i, r := range in.Args {
		n, at := r.N, f.mem(in.Mem).Offset(i*bytes)
		if converts(in) && lanes > 1 {
			n = f.narrow(in.Mem.Elem, n, lanes)
		}
		switch {
		case in.Masked:
			f.emit(maskedMoves[size], sized(n, bytes), laneMask, at)
		case bytes < 4:
			f.emit(conversions[in.Mem.Elem].extract, operand.U8(0), sized(n, 16), at)
		default:
			f.emit(moveOf(bytes), sized(n, bytes), at)
		}
	}
}

// narrow packs the lanes of register n, and gives the register that holds them.
func (f *function) narrow(e vector.Elem, n, lanes int) int {
	packed := sized(f.Target.Vectors, lanes*e.Size())
	if f.wide {
		f.emit(conversions[e].truncate, sized(n, 4*lanes), packed)
		return f.Target.Vectors
	}
	upper := sized(n, 16)
	if lanes > 4 {
		f.emit("VEXTRACTI128", operand.U8(1), f.full(n), packed)
		upper = packed
	}
	f.emit("VPACKSSDW", upper, sized(n, 16), packed)
	if e.Size() == 1 {
		f.emit(conversions[e].pack, packed, packed, packed)
	}
	return f.Target.Vectors
}

// storePacked narrows two or four registers into one. Packing works within 16-byte parts, so a
// permutation restores the order.
func (f *function) storePacked(e vector.Elem, regs []vector.Reg, at operand.Mem) {
	packed, other, size := f.scratch(0), f.scratch(1), e.Size()
	f.emit("VPACKSSDW", f.reg(regs[1]), f.reg(regs[0]), packed)
	if size == 1 {
		f.emit("VPACKSSDW", f.reg(regs[3]), f.reg(regs[2]), other)
		f.emit(conversions[e].pack, other, packed, packed)
	}
	order, share := make([]int, f.Target.Lanes), f.Target.Lanes/len(regs)
	for i := range order {
		source, lane := i/share, i%share
		order[i] = lane/size*4 + source*size + lane%size
	}
	f.emit("VMOVUPS", f.constants.words(order...), other)
	f.emit("VPERMD", packed, other, packed)
	f.emit("VMOVUPS", packed, at)
}

// pick permutes every source by the same indices, and blends in the lanes that each supplies.
func (f *function) pick(in vector.Instr) {
	lanes := f.Target.Lanes
	order, masks, moved := make([]int, lanes), make([]int, len(in.Args)), make([]bool, len(in.Args))
	for i, p := range in.Picks {
		order[i] = p % lanes
		masks[p/lanes] |= 1 << i
		moved[p/lanes] = moved[p/lanes] || order[i] != i
	}
	indices, result, permuted := f.scratch(0), f.scratch(1), f.scratch(2)
	loaded, started := false, false
	for k, mask := range masks {
		source := f.reg(in.Args[k])
		if moved[k] && !loaded {
			f.emit("VMOVUPS", f.constants.words(order...), indices)
			loaded = true
		}
		switch {
		case mask == 0:
			continue
		case !started && moved[k]:
			f.emit("VPERMD", source, indices, result)
		case !started:
			f.emit("VMOVAPS", source, result)
		case f.wide:
			f.emit("KMOVW", f.constants.words(mask), reg.K1)
			if moved[k] {
				f.emit("VPERMD", source, indices, reg.K1, result)
			} else {
				f.emit("VMOVAPS", source, reg.K1, result)
			}
		default:
			if moved[k] {
				f.emit("VPERMD", source, indices, permuted)
				source = permuted
			}
			f.emit("VPBLENDD", operand.U8(mask), source, result, result)
		}
		started = true
	}
	f.emit("VMOVAPS", result, f.reg(in.Dst))
}
