//go:build mpi && linux && (amd64 || arm64)

// Importing purego makes a binary dynamic, even without cgo, hence the tag.

package ranks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// abi holds the handles and constants that differ between libraries.
type abi struct {
	world, bytes, errorsReturn uintptr
	serialized                 int32
}

// mpi calls the library from any goroutine, but from one at a time.
type mpi struct {
	abi
	library uintptr
	symbols map[string]uintptr
	size    int
	comms   [lanes]uintptr
	// The library writes these, and the buffers of a request, between calls. Go does not move what is on the heap.
	requests [lanes]uintptr
	buffers  [lanes][2][]byte
	busy     [lanes]bool
	result   int32
	status   [64]byte
	text     [8192]byte
}

var functions = strings.Fields(`MPI_Init_thread MPI_Finalize MPI_Comm_rank MPI_Comm_size MPI_Comm_dup MPI_Comm_set_errhandler
	MPI_Error_string MPI_Iallgather MPI_Ialltoall MPI_Ibcast MPI_Test`)

// connect starts and ends MPI on one thread, as the standard asks.
func connect(l launch) (g *Group, end func() error, err error) {
	turn := make(chan struct{})
	var ended error
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(turn)
		var finalize func() error
		if g, finalize, err = open(l); err == nil {
			turn <- struct{}{}
			<-turn
			ended = finalize()
		}
	}()
	<-turn
	return g, func() error {
		turn <- struct{}{}
		<-turn
		return ended
	}, err
}

func open(l launch) (*Group, func() error, error) {
	defer keepSignalHandlers()()
	m, name, err := load(l.libraries)
	if err != nil {
		return nil, nil, err
	}
	rank, err := m.initialize()
	if err == nil && m.size != l.size {
		err = fmt.Errorf("it sees %d; start the job with that library's own launcher, or name the launcher's library in %s", m.size, setting)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s does not work: %w", name, err)
	}
	return &Group{net: m, rank: rank, size: m.size}, m.finalize, nil
}

func load(names []string) (m *mpi, name string, err error) {
	m = &mpi{symbols: map[string]uintptr{}}
	var problems []string
	for _, name = range names {
		if m.library, err = purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_GLOBAL); err == nil {
			break
		}
		problems = append(problems, err.Error())
	}
	if err != nil {
		return nil, "", fmt.Errorf("no MPI library loads (%s); put its folder in LD_LIBRARY_PATH, or its path in %s", strings.Join(problems, "; "), setting)
	}
	find := func(symbol string) uintptr {
		address, _ := purego.Dlsym(m.library, symbol)
		return address
	}
	for _, function := range functions {
		if m.symbols[function] = find(function); m.symbols[function] == 0 {
			return nil, "", fmt.Errorf("%s lacks %s; it must be Open MPI or MPICH, with MPI 3 or later", name, function)
		}
	}
	switch {
	case strings.Contains(filepath.Base(name), "mpi_abi"): // the standard one of MPI 5
		m.abi = abi{0x101, 0x247, 0x143, 2048}
	case find("ompi_mpi_comm_world") != 0:
		m.abi = abi{find("ompi_mpi_comm_world"), find("ompi_mpi_byte"), find("ompi_mpi_errors_return"), 2}
	default:
		m.abi = abi{0x44000000, 0x4c00010d, 0x54000001, 2}
	}
	return m, name, nil
}

// keepSignalHandlers gives a function that puts back Go's. Some libraries install their own, on a stack that Go cannot use.
func keepSignalHandlers() (restore func()) {
	const maskBytes = 8
	var actions [32][4]uint64
	for signal := range actions {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&actions[signal])), maskBytes, 0, 0)
	}
	return func() {
		for signal := range actions { // those that cannot be handled are refused
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&actions[signal])), 0, maskBytes, 0, 0)
		}
	}
}

func (m *mpi) call(function string, arguments ...uintptr) error {
	code, _, _ := purego.SyscallN(m.symbols[function], arguments...)
	if int32(code) == 0 {
		return nil
	}
	_, _, _ = purego.SyscallN(m.symbols["MPI_Error_string"], code, address(&m.text), address(&m.result))
	return fmt.Errorf("%s: %s", function, unix.ByteSliceToString(m.text[:]))
}

// address is for memory that an mpi holds on to.
func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func (m *mpi) initialize() (rank int, err error) {
	ask := func(function string, arguments ...uintptr) int {
		if err == nil {
			err = m.call(function, append(arguments, address(&m.result))...)
		}
		return int(m.result)
	}
	if ask("MPI_Init_thread", 0, 0, uintptr(m.serialized)) < int(m.serialized) && err == nil {
		err = errors.New("it was built without MPI_THREAD_SERIALIZED")
	}
	if err == nil {
		err = m.call("MPI_Comm_set_errhandler", m.world, m.errorsReturn)
	}
	rank, m.size = ask("MPI_Comm_rank", m.world), ask("MPI_Comm_size", m.world)
	for l := 0; err == nil && l < len(m.comms); l++ {
		err = m.call("MPI_Comm_dup", m.world, address(&m.comms[l]))
	}
	return rank, err
}

func (m *mpi) start(l lane, op operation, dst, src []byte) error {
	m.buffers[l], m.busy[l] = [2][]byte{dst, src}, true
	to, from, request := address(unsafe.SliceData(dst)), address(unsafe.SliceData(src)), address(&m.requests[l])
	function, count := "MPI_Iallgather", uintptr(len(dst)/m.size)
	switch op {
	case broadcast:
		return m.call("MPI_Ibcast", to, uintptr(len(dst)), m.bytes, 0, m.comms[l], request)
	case allToAll:
		function = "MPI_Ialltoall"
	}
	return m.call(function, from, count, m.bytes, to, count, m.bytes, m.comms[l], request)
}

func (m *mpi) done(l lane) (bool, error) {
	err := m.call("MPI_Test", address(&m.requests[l]), address(&m.result), address(&m.status))
	m.busy[l] = err == nil && m.result == 0
	return !m.busy[l], err
}

// wait polls and yields, since MPI_Wait spins: on a shared core it would hold up the rank that it waits for.
func (m *mpi) wait(l lane) error {
	const patience, idle = 50 * time.Microsecond, 100 * time.Millisecond
	for start := time.Now(); ; {
		if ended, err := m.done(l); ended {
			return err
		}
		if waited := time.Since(start); waited > idle && !m.busy[bulk] {
			time.Sleep(idle / 1000)
		} else if waited > patience {
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
}

func (m *mpi) finalize() error {
	// No rank exits before all have printed their errors, since a launcher kills the job at the first failure.
	busy := make([]byte, m.size+1)
	if m.busy[bulk] {
		busy[m.size] = 1
	}
	if err := m.start(control, allGather, busy[:m.size], busy[m.size:]); err != nil {
		return err
	}
	if err := m.wait(control); err != nil || slices.Contains(busy, 1) { // MPI cannot end with sums that a failure left half done
		return err
	}
	// Unloading runs what the library left for exit, which Go does not. Without that, MPICH 5 kills the slower ranks.
	return cmp.Or(m.call("MPI_Finalize"), purego.Dlclose(m.library))
}

// launcherCPUs gives the number that the parent process may use, which the launcher has not bound.
func launcherCPUs() int {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(os.Getppid(), &set) // which leaves it empty
	return set.Count()
}
