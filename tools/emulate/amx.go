//go:build linux && amd64

package main

import (
	"syscall"
)

// matrixUnit is the AMX state of one thread. Like the hardware's, it does not follow a goroutine.
type matrixUnit struct {
	config [64]byte
	tiles  [8][16][64]byte
}

var (
	units = map[int]*matrixUnit{}
	// permitted says that the child has asked for the unit, without which Linux makes its instructions illegal.
	permitted bool
)

// grant answers the arch_prctl that asks for the unit, if a thread has stopped in that call.
func grant(tid int, refuse bool) {
	const requestPermission = 0x1023
	r, done := registers(tid)
	defer done()
	if r.Orig_rax == syscall.SYS_ARCH_PRCTL && r.Rdi == requestPermission {
		if permitted, r.Rax = !refuse, 0; refuse {
			r.Rax -= uint64(syscall.ENOSPC)
		}
	}
}

// amx runs the instruction at which a thread stands, and gives the signal that it raises, or 0.
func (p *program) amx(tid int, r *syscall.PtraceRegs) syscall.Signal {
	const configure, move, multiply = 0x49, 0x4b, 0x5e
	in, ok := p.decode(r)
	if !ok || !permitted {
		return syscall.SIGILL
	}
	if units[tid] == nil {
		units[tid] = new(matrixUnit)
	}
	u, t := units[tid], in.dst&7
	rows, width := int(u.config[48+t]), int(u.config[16+2*t])
	switch {
	case in.op == configure && in.prefix == 0: // LDTILECFG, or TILERELEASE
		if *u = (matrixUnit{}); in.src2 < 0 && !transfer(processVMReadv, tid, u.config[:], in.addr+in.index) {
			return syscall.SIGSEGV
		}
	case u.config[0] != 1 || rows == 0:
		return syscall.SIGILL
	case in.op == configure && in.prefix == 3: // TILEZERO
		clear(u.tiles[t][:])
	case in.op == move && in.prefix >= 2: // TILESTORED, TILELOADD
		call := map[byte]uintptr{2: processVMWritev, 3: processVMReadv}[in.prefix]
		for row := range rows {
			if !transfer(call, tid, u.tiles[t][row][:width], in.addr+uint64(row)*in.index) {
				return syscall.SIGSEGV
			}
		}
	case in.op == multiply && in.prefix == 1: // TDPBUSD
		for row := range rows {
			for at := 0; at < width; at += 4 {
				sum := int32(le.Uint32(u.tiles[t][row][at:]))
				for k, x := range u.tiles[in.src2][row][:u.config[16+2*in.src2]] {
					sum += int32(x) * int32(int8(u.tiles[in.src1][k/4][at+k%4]))
				}
				le.PutUint32(u.tiles[t][row][at:], uint32(sum))
			}
		}
	default:
		return syscall.SIGILL
	}
	r.Rip = in.next
	return 0
}
