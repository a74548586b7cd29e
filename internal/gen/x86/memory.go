package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/internal/gen/vector"
)

// widens reports whether an instruction moves single bytes to or from 32-bit lanes.
func widens(in vector.Instr) bool { return in.Mem.Elem.Size() == 1 && in.Kind != vector.Bytes }

func signed(in vector.Instr, ifSigned, ifUnsigned string) string {
	if in.Mem.Elem == vector.I8 {
		return ifSigned
	}
	return ifUnsigned
}

// moveOf gives the instruction that moves exactly so many bytes between memory and a vector.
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
	dst := f.reg(in.Dst)
	if in.Mem.Elem.Size() == 4 {
		f.emit("VBROADCASTSS", f.mem(in.Mem), dst)
		return
	}
	f.emit("VPBROADCASTB", f.mem(in.Mem), dst)
	if widens(in) {
		f.emit(signed(in, "VPSRAD", "VPSRLD"), operand.U8(24), dst, dst)
	}
}

func (f *function) load(in vector.Instr) {
	if widens(in) {
		f.emit(signed(in, "VPMOVSXBD", "VPMOVZXBD"), f.mem(in.Mem), sized(in.Dst.N, 4*in.Lanes))
		return
	}
	bytes := in.Lanes * in.Mem.Elem.Size()
	f.emit(moveOf(bytes), f.mem(in.Mem), sized(in.Dst.N, bytes))
}

func (f *function) store(in vector.Instr) {
	if widens(in) && len(in.Args) == 4 {
		f.storePacked(in)
		return
	}
	lanes := in.Lanes / len(in.Args)
	bytes := lanes * in.Mem.Elem.Size()
	for i, r := range in.Args {
		n, at := r.N, f.mem(in.Mem).Offset(i*bytes)
		if widens(in) && lanes > 1 {
			n = f.narrow(in, n, lanes)
		}
		if bytes == 1 {
			f.emit("VPEXTRB", operand.U8(0), sized(n, 16), at)
		} else {
			f.emit(moveOf(bytes), sized(n, bytes), at)
		}
	}
}

// narrow packs the lanes of register n into bytes, and gives the register that holds them.
func (f *function) narrow(in vector.Instr, n, lanes int) int {
	packed := sized(f.Target.Vectors, 16)
	if f.wide {
		f.emit("VPMOVDB", sized(n, 4*lanes), packed)
		return f.Target.Vectors
	}
	upper := sized(n, 16)
	if lanes > 4 {
		f.emit("VEXTRACTI128", operand.U8(1), f.full(n), packed)
		upper = packed
	}
	f.emit("VPACKSSDW", upper, sized(n, 16), packed)
	f.emit(signed(in, "VPACKSSWB", "VPACKUSWB"), packed, packed, packed)
	return f.Target.Vectors
}

// storePacked narrows four registers into one. Packing works within 16-byte parts, so a permutation
// restores the order.
func (f *function) storePacked(in vector.Instr) {
	packed, other := f.scratch(0), f.scratch(1)
	f.emit("VPACKSSDW", f.reg(in.Args[1]), f.reg(in.Args[0]), packed)
	f.emit("VPACKSSDW", f.reg(in.Args[3]), f.reg(in.Args[2]), other)
	f.emit(signed(in, "VPACKSSWB", "VPACKUSWB"), other, packed, packed)
	order, parts := make([]int, f.Target.Lanes), f.Target.Lanes/4
	for i := range order {
		order[i] = i%parts*4 + i/parts
	}
	f.emit("VMOVUPS", f.constants.words(order...), other)
	f.emit("VPERMD", packed, other, packed)
	f.emit("VMOVUPS", packed, f.mem(in.Mem))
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
