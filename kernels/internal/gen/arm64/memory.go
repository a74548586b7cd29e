package main

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

const vectorBytes = 16

// addIndex sets a register to the address of m, less its offset.
func (f *function) addIndex(m vector.Mem, to asm.R) {
	f.Go("ADD %s<<%d, %s, %s", scalar(m.Index), bits.TrailingZeros(uint(m.Elem.Size())), scalar(m.Base), to)
}

func (f *function) takeAddress(in vector.Instr) {
	m, base, dst := in.Mem, scalar(in.Mem.Base), scalar(in.Dst)
	if m.Index.Class != 0 {
		f.addIndex(m, dst)
		base = dst
	}
	if m.Offset != 0 || base != dst {
		f.Go("ADD $%d, %s, %s", m.Offset, base, dst)
	}
}

// base gives a register with the address of m, less its offset. An instruction takes an index or an
// offset but not both, so neighbouring accesses share one addition.
func (f *function) base(m vector.Mem) asm.R {
	if m.Index.Class == 0 {
		return scalar(m.Base)
	}
	if m.Offset = 0; m != f.indexed {
		f.addIndex(m, indexedBase)
		f.indexed = m
	}
	return indexedBase
}

// pointer gives a register with the address of m.
func (f *function) pointer(m vector.Mem) asm.R {
	if m.Offset == 0 {
		return f.base(m)
	}
	f.Go("ADD $%d, %s, %s", m.Offset, f.base(m), scratchScalar)
	return scratchScalar
}

// address gives m in a form that a vector load or store of that many bytes can encode.
func (f *function) address(m vector.Mem, size int) (base asm.R, offset int) {
	if m.Offset >= 0 && m.Offset%size == 0 && m.Offset/size < 1<<12 {
		return f.base(m), m.Offset
	}
	return f.pointer(m), 0
}

// operand gives m in Go's syntax.
func (f *function) operand(m vector.Mem) string {
	if m.Arg != "" {
		return fmt.Sprintf("%s+%d(FP)", m.Arg, m.Offset)
	}
	return fmt.Sprintf("%d(%s)", m.Offset, f.base(m))
}

// converts reports whether an instruction moves small elements to or from 32-bit lanes.
func converts(in vector.Instr) bool { return in.Mem.Elem.Size() < 4 && in.Kind != vector.Bytes }

// scalarLoads holds the instructions that widen an element into a general register.
var scalarLoads = map[vector.Elem]string{vector.U8: "MOVBU", vector.I8: "MOVB", vector.I16: "MOVH", vector.I32: "MOVW", vector.F32: "MOVW"}

func (f *function) splat(in vector.Instr) {
	arrangement := "4s"
	if in.Kind == vector.Bytes {
		arrangement = "16b"
	}
	if converts(in) || in.Mem.Arg != "" {
		f.Go("%s %s, %s", scalarLoads[in.Mem.Elem], f.operand(in.Mem), scratchScalar)
		f.Word("dup vD."+arrangement+", wN", in.Dst.N, int(scratchScalar))
	} else {
		f.Word("ld1r {vD."+arrangement+"}, [xN]", in.Dst.N, int(f.pointer(in.Mem)))
	}
}

// spreads reports whether an instruction needs the spreader, with which one lookup does the work of two widenings.
func spreads(in vector.Instr) bool {
	return in.Op == vector.OpLoad && in.Mem.Elem == vector.U8 && converts(in)
}

// setSpreader relies on an index past the table giving zero.
func (f *function) setSpreader() {
	f.Go("MOVD $0x7f7f7f017f7f7f00, %s", scratchScalar)
	f.Word("dup vD.2d, xN", spreader, int(scratchScalar))
	f.Go("MOVD $0x7f7f7f037f7f7f02, %s", scratchScalar)
	f.Word("mov vD.d[1], xN", spreader, int(scratchScalar))
}

func (f *function) load(in vector.Instr) {
	dst, size := in.Dst.N, in.Lanes*in.Mem.Elem.Size()
	base, offset := f.address(in.Mem, size)
	f.Load(size, dst, base, offset)
	switch {
	case spreads(in):
		f.Word("tbl vD.16b, {vN.16b}, vM.16b", dst, dst, spreader)
	case in.Mem.Elem == vector.I8:
		f.Word("sxtl vD.8h, vN.8b", dst, dst)
		fallthrough
	case in.Mem.Elem == vector.I16:
		f.Word("sxtl vD.4s, vN.4h", dst, dst)
	}
}

func (f *function) store(in vector.Instr) {
	vectors, at := numbers(in.Args), in.Mem
	if at.Arg != "" {
		f.Go("FMOVS F%d, %s", vectors[0], f.operand(at))
		return
	}
	if converts(in) && in.Lanes > 1 {
		vectors = f.narrow(vectors, "8h")
		if at.Elem.Size() == 1 {
			vectors = f.narrow(vectors, "16b")
		}
	}
	size := in.Lanes * at.Elem.Size() / len(vectors)
	for _, v := range vectors {
		base, offset := f.address(at, size)
		f.Store(size, v, base, offset)
		at.Offset += size
	}
}

// narrow halves the lanes of up to four vectors, whose values fit, into the scratch registers.
func (f *function) narrow(vectors []int, arrangement string) []int {
	packed := []int{scratch, otherScratch}[:(len(vectors)+1)/2]
	for i, pair := range slices.Collect(slices.Chunk(vectors, 2)) {
		f.Lanes("uzp1", arrangement, packed[i], pair[0], pair[len(pair)-1])
	}
	return packed
}
