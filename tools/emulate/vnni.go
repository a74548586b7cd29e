//go:build linux && amd64

package main

import (
	"encoding/binary"
	"math"
	"syscall"
)

var le = binary.LittleEndian

// An inst is a decoded VEX.0F38.W0 instruction.
type inst struct {
	op, prefix      byte
	width           int // 16 or 32 bytes
	dst, src1, src2 int // src2 is -1 for memory at addr + index
	addr, index     uint64
	next            uint64
}

func (in inst) isVNNI() bool { return in.prefix == 1 && in.op&0xfc == 0x50 }

// decode reads the instruction at which a thread stands.
func (p *program) decode(r *syscall.PtraceRegs) (in inst, ok bool) {
	if r.Rip-p.start >= uint64(len(p.text)) {
		return in, false
	}
	var c [10]byte
	copy(c[:], p.text[r.Rip-p.start:])
	if c[0] != 0xc4 || c[1]&0x1f != 2 || c[2]&0x80 != 0 {
		return in, false
	}
	R, X, B := int(^c[1]>>4&8), int(^c[1]>>3&8), int(^c[1]>>2&8)
	mod, rm := c[4]>>6, int(c[4]&7)
	in = inst{op: c[3], prefix: c[2] & 3, width: 16 << (c[2] >> 2 & 1), dst: R | int(c[4]>>3&7), src1: int(^c[2] >> 3 & 15), src2: B | rm, next: r.Rip + 5}
	if mod == 3 {
		return in, true
	}
	in.src2 = -1
	gpr := [16]uint64{r.Rax, r.Rcx, r.Rdx, r.Rbx, r.Rsp, r.Rbp, r.Rsi, r.Rdi, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15}
	n, base := 5, rm
	if rm == 4 { // SIB byte
		if index := X | int(c[5]>>3&7); index != 4 {
			in.index = gpr[index] << (c[5] >> 6)
		}
		n, base = 6, int(c[5]&7)
	}
	noBase := mod == 0 && base == 5
	if !noBase {
		in.addr += gpr[B|base]
	}
	if mod == 1 {
		in.addr += uint64(int8(c[n]))
		n++
	} else if mod == 2 || noBase {
		in.addr += uint64(int32(le.Uint32(c[n:])))
		n += 4
	}
	in.next = r.Rip + uint64(n)
	if noBase && rm == 5 { // RIP-relative
		in.addr += in.next
	}
	return in, true
}

// vectors is a thread's XSAVE area.
type vectors [16 << 10]byte

// Offsets in the XSAVE area.
const offXMM, offInUse, offYMMHigh = 160, 512, 576

func (x *vectors) get(i int) (v [32]byte) {
	copy(v[:16], x[offXMM+16*i:])
	copy(v[16:], x[offYMMHigh+16*i:])
	return v
}

func (x *vectors) set(i int, v [32]byte) {
	copy(x[offXMM+16*i:], v[:16])
	copy(x[offYMMHigh+16*i:], v[16:])
	x[offInUse] |= 6 // XMM and YMM state
}

// compute gives the result of the instruction on its three operands.
func (in inst) compute(acc, a, b [32]byte) (out [32]byte) {
	for i := 0; i < in.width; i += 4 {
		sum := int64(int32(le.Uint32(acc[i:])))
		if in.op&2 == 0 { // unsigned bytes by signed bytes
			for j := i; j < i+4; j++ {
				sum += int64(a[j]) * int64(int8(b[j]))
			}
		} else { // signed words
			for j := i; j < i+4; j += 2 {
				sum += int64(int16(le.Uint16(a[j:]))) * int64(int16(le.Uint16(b[j:])))
			}
		}
		if in.op&1 != 0 {
			sum = min(max(sum, math.MinInt32), math.MaxInt32)
		}
		le.PutUint32(out[i:], uint32(sum))
	}
	return out
}
