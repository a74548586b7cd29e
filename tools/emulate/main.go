//go:build linux && amd64

// Emulate runs a linux/amd64 Go binary as if this processor had one more instruction set: avxvnni on top of AVX2, or amx on
// top of AVX-512 VNNI.
//
// The binary runs natively, under ptrace. When an instruction of that set traps, this program computes it on the thread's saved
// registers. Any other unknown instruction, the EVEX forms of VNNI included, still raises SIGILL. Assembly functions with "cpuid"
// in their name report the set; no feature of the real processor is hidden. With QAT_REFUSE_AMX set, the request for AMX fails.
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
	ptraceExitKill  = 0x100000
	processVMReadv  = 310
	processVMWritev = 311
	ntX86Xstate     = 0x202
)

// xsave holds the vectors of the thread that trapped.
var xsave vectors

func cpuid(leaf, sub uint32) (a, b, c, d uint32)

func must(err error) {
	// ESRCH: the child exited while one of its threads was stopped.
	if err != nil && !errors.Is(err, syscall.ESRCH) {
		fmt.Fprintln(os.Stderr, "emulate:", err)
		os.Exit(125)
	}
}

func ptrace(req, tid int, addr uintptr, data unsafe.Pointer) {
	if _, _, e := syscall.RawSyscall6(syscall.SYS_PTRACE, uintptr(req), uintptr(tid), addr, uintptr(data), 0, 0); e != 0 {
		must(e)
	}
}

// registers gives those of a stopped thread, and the function that stores them.
func registers(tid int) (*syscall.PtraceRegs, func()) {
	r := new(syscall.PtraceRegs)
	ptrace(syscall.PTRACE_GETREGS, tid, 0, unsafe.Pointer(r))
	return r, func() { ptrace(syscall.PTRACE_SETREGS, tid, 0, unsafe.Pointer(r)) }
}

// transfer reads or writes the child's memory, and reports false if that faults. Unlike PTRACE_PEEKDATA, it respects page protection.
func transfer(call uintptr, tid int, b []byte, addr uint64) bool {
	local, remote := syscall.Iovec{Base: &b[0], Len: uint64(len(b))}, [2]uint64{addr, uint64(len(b))}
	n, _, e := syscall.RawSyscall6(call, uintptr(tid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if e != 0 && e != syscall.EFAULT {
		must(e)
	}
	return int(n) == len(b)
}

// execute applies in to xsave. It reports false if the memory operand faults.
func execute(tid int, in inst) bool {
	var b [32]byte
	if in.src2 >= 0 {
		b = xsave.get(in.src2)
	} else if !transfer(processVMReadv, tid, b[:in.width], in.addr+in.index) {
		return false
	}
	xsave.set(in.dst, in.compute(xsave.get(in.dst), xsave.get(in.src1), b))
	return true
}

// trap handles a SIGILL and returns the signal to deliver, or 0.
func (p *program) trap(tid int, amx bool) syscall.Signal {
	r, done := registers(tid)
	defer done()
	if p.cpuids[r.Rip] {
		leaf, sub := uint32(r.Rax), uint32(r.Rcx)
		a, b, c, d := cpuid(leaf, sub)
		switch {
		case leaf == 7 && sub == 0 && amx:
			d |= 3 << 24
		case leaf == 7 && sub == 0:
			a = max(a, 1)
		case leaf == 7 && sub == 1 && !amx:
			a |= 1 << 4
		}
		r.Rax, r.Rbx, r.Rcx, r.Rdx = uint64(a), uint64(b), uint64(c), uint64(d)
		r.Rip += 2
		return 0
	}
	if amx {
		return p.amx(tid, r)
	}
	in, ok := p.decode(r)
	if !ok || !in.isVNNI() {
		return syscall.SIGILL
	}
	state := syscall.Iovec{Base: &xsave[0], Len: uint64(len(xsave))}
	ptrace(syscall.PTRACE_GETREGSET, tid, ntX86Xstate, unsafe.Pointer(&state))
	defer ptrace(syscall.PTRACE_SETREGSET, tid, ntX86Xstate, unsafe.Pointer(&state))
	for ; ok && in.isVNNI(); in, ok = p.decode(r) { // adjacent instructions share one trap
		if !execute(tid, in) {
			info := [16]uint64{uint64(syscall.SIGSEGV), 1 /* SEGV_MAPERR */, in.addr + in.index}
			ptrace(syscall.PTRACE_SETSIGINFO, tid, 0, unsafe.Pointer(&info))
			return syscall.SIGSEGV
		}
		r.Rip = in.next
	}
	return 0
}

func main() {
	if len(os.Args) < 3 || os.Args[1] != "avxvnni" && os.Args[1] != "amx" {
		must(errors.New("usage: exec-emulate avxvnni|amx TEST-BINARY [FLAG...]"))
	}
	p, amx, resume := load(os.Args[2]), os.Args[1] == "amx", syscall.PtraceCont
	if amx {
		resume = syscall.PtraceSyscall
	}
	runtime.LockOSThread() // only the thread that starts the child may trace it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	pid, err := syscall.ForkExec(os.Args[2], os.Args[2:], &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Ptrace: true}})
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
			must(syscall.PtraceSetOptions(pid, syscall.PTRACE_O_TRACECLONE|syscall.PTRACE_O_TRACESYSGOOD|ptraceExitKill))
			for pc := range p.cpuids {
				_, err := syscall.PtracePokeText(pid, uintptr(pc), []byte{0x0f, 0x0b})
				must(err)
			}
			sig = 0
		case sig == syscall.SIGSTOP || ws.TrapCause() == syscall.PTRACE_EVENT_CLONE: // a new thread
			sig = 0
		case sig == syscall.SIGTRAP|0x80: // a system call
			grant(tid, os.Getenv("QAT_REFUSE_AMX") != "")
			sig = 0
		case sig == syscall.SIGILL:
			sig = p.trap(tid, amx)
		}
		must(resume(tid, int(sig)))
	}
}
