//go:build linux && amd64

// Avxvnni runs a linux/amd64 Go binary as if this AVX2 processor also had AVX-VNNI.
//
// The binary runs natively, under ptrace. When VEX VPDPBUSD, VPDPBUSDS, VPDPWSSD or VPDPWSSDS traps,
// this program computes it on the thread's saved registers. Any other unknown instruction, the EVEX
// forms included, still raises SIGILL. Assembly functions with "cpuid" in their name report AVX-VNNI;
// no feature of the real processor is hidden.
//
// The environment, directory, output and exit status are the child's own, but for status 125, which
// means that this program failed. Subprocesses are not traced. Timings mean nothing.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"
)

const (
	ptraceExitKill = 0x100000
	processVMReadv = 310
	ntX86Xstate    = 0x202
)

// xsave holds the vectors of the thread that trapped.
var xsave vectors

func cpuid(leaf, sub uint32) (a, b, c, d uint32)

func must(err error) {
	// ESRCH: the child exited while one of its threads was stopped.
	if err != nil && !errors.Is(err, syscall.ESRCH) {
		fmt.Fprintln(os.Stderr, "exec-avxvnni:", err)
		os.Exit(125)
	}
}

func ptrace(req, tid int, addr uintptr, data unsafe.Pointer) {
	if _, _, e := syscall.RawSyscall6(syscall.SYS_PTRACE, uintptr(req), uintptr(tid), addr, uintptr(data), 0, 0); e != 0 {
		must(e)
	}
}

// execute applies in to xsave. It reports false if the memory operand faults.
func execute(tid int, in inst) bool {
	var b [32]byte
	if in.src2 >= 0 {
		b = xsave.get(in.src2)
	} else {
		// Unlike PTRACE_PEEKDATA, this respects page protection.
		local, remote := syscall.Iovec{Base: &b[0], Len: uint64(in.width)}, [2]uint64{in.addr, uint64(in.width)}
		n, _, e := syscall.RawSyscall6(processVMReadv, uintptr(tid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
		if e != 0 && e != syscall.EFAULT {
			must(e)
		}
		if int(n) != in.width {
			return false
		}
	}
	xsave.set(in.dst, in.compute(xsave.get(in.dst), xsave.get(in.src1), b))
	return true
}

// trap handles a SIGILL and returns the signal to deliver, or 0.
func (p *program) trap(tid int) syscall.Signal {
	var r syscall.PtraceRegs
	ptrace(syscall.PTRACE_GETREGS, tid, 0, unsafe.Pointer(&r))
	defer ptrace(syscall.PTRACE_SETREGS, tid, 0, unsafe.Pointer(&r))
	if p.cpuids[r.Rip] {
		leaf, sub := uint32(r.Rax), uint32(r.Rcx)
		a, b, c, d := cpuid(leaf, sub)
		if leaf == 7 && sub == 0 {
			a = max(a, 1)
		} else if leaf == 7 && sub == 1 {
			a |= 1 << 4
		}
		r.Rax, r.Rbx, r.Rcx, r.Rdx = uint64(a), uint64(b), uint64(c), uint64(d)
		r.Rip += 2
		return 0
	}
	in, ok := p.decode(&r)
	if !ok {
		return syscall.SIGILL
	}
	state := syscall.Iovec{Base: &xsave[0], Len: uint64(len(xsave))}
	ptrace(syscall.PTRACE_GETREGSET, tid, ntX86Xstate, unsafe.Pointer(&state))
	defer ptrace(syscall.PTRACE_SETREGSET, tid, ntX86Xstate, unsafe.Pointer(&state))
	for ; ok; in, ok = p.decode(&r) { // adjacent instructions share one trap
		if !execute(tid, in) {
			info := [16]uint64{uint64(syscall.SIGSEGV), 1 /* SEGV_MAPERR */, in.addr}
			ptrace(syscall.PTRACE_SETSIGINFO, tid, 0, unsafe.Pointer(&info))
			return syscall.SIGSEGV
		}
		r.Rip = in.next
	}
	return 0
}

func main() {
	if len(os.Args) < 2 {
		must(errors.New("usage: exec-avxvnni TEST-BINARY [FLAG...]"))
	}
	p := load(os.Args[1])
	runtime.LockOSThread() // only the thread that starts the child may trace it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	pid, err := syscall.ForkExec(os.Args[1], os.Args[1:], &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Ptrace: true}})
	must(err)
	go func() {
		for s := range signals {
			_ = syscall.Kill(pid, s.(syscall.Signal)) // the child may have gone
		}
	}()
	for started := false; ; started = true {
		var ws syscall.WaitStatus
		tid, err := syscall.Wait4(-1, &ws, syscall.WALL, nil)
		must(err)
		if !ws.Stopped() {
			if tid != pid {
				continue
			}
			if ws.Signaled() {
				os.Exit(128 + int(ws.Signal()))
			}
			os.Exit(ws.ExitStatus())
		}
		sig := ws.StopSignal()
		switch {
		case !started:
			must(syscall.PtraceSetOptions(pid, syscall.PTRACE_O_TRACECLONE|ptraceExitKill))
			for pc := range p.cpuids {
				_, err := syscall.PtracePokeText(pid, uintptr(pc), []byte{0x0f, 0x0b})
				must(err)
			}
			sig = 0
		case sig == syscall.SIGSTOP || ws.TrapCause() == syscall.PTRACE_EVENT_CLONE: // a new thread
			sig = 0
		case sig == syscall.SIGILL:
			sig = p.trap(tid)
		}
		must(syscall.PtraceCont(tid, int(sig)))
	}
}
