package kernels

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/qatkit/qatkit/internal/cores"
)

// Waking a goroutine takes tens of microseconds, longer than many layers, so a worker spins between
// jobs. It leaves after this long without one, which is why an idle team costs nothing and needs no Close.
const workerIdleTimeout = 300 * time.Microsecond

// spinsPerYield keeps a spinning goroutine from holding its processor for more than a few microseconds.
const spinsPerYield = 2048

// callers counts the goroutines inside Team.Run. Once they fill the processors, workers would only
// get in their way.
var callers atomic.Int32

// Team runs the tasks of one job after another on several threads. The goroutine that calls Run is
// one of them, and only one goroutine may use a team at a time.
type Team struct {
	task       func(thread, index int)
	workers    []worker
	processors int32
	_          [64]byte
	backoff    backoff
	_          [64]byte
	unfinished atomic.Int32
	// taskTime is the shortest mean time of a task among the threads of this job.
	taskTime atomic.Int64
}

type worker struct {
	// tasks is this thread's queue: the next index in the low half, and the end in the high half.
	tasks   atomic.Uint64
	_       [56]byte // a cache line of its own
	awake   atomic.Bool
	work    func()
	scratch []byte
	_       [64]byte
}

// NewTeam gives a team of that many threads, or of one per processor if threads is not positive.
func NewTeam(threads int) *Team {
	processors := cores.Count()
	if threads < 1 {
		threads = processors
	}
	t := &Team{workers: make([]worker, threads), processors: int32(processors)}
	for i := range t.workers {
		t.workers[i].work = func() { t.work(i) }
	}
	return t
}

// Threads gives the size of the team.
func (t *Team) Threads() int { return len(t.workers) }

// Scratch gives size bytes, aligned to a cache line, that belong to a thread until its task ends.
func (t *Team) Scratch(thread, size int) []byte {
	m := &t.workers[thread]
	if len(m.scratch) < size {
		m.scratch = Aligned[byte](size)
	}
	return m.scratch[:size]
}

// Run calls task for every index below count and returns when all calls have. It allocates nothing.
//
// Each thread starts on its own run of consecutive indices, so that successive layers find their
// part of an image in that core's cache, and then helps the others. Which thread gets which index
// is not fixed: a result must not depend on it. While sharing loses time, the caller runs them all.
func (t *Team) Run(count int, task func(thread, index int)) {
	saturated := callers.Add(1) >= t.processors
	defer callers.Add(-1)
	if count > 1 && len(t.workers) > 1 && !saturated {
		if start := clock(); t.backoff.allowsParallel(start) {
			t.runParallel(count, task)
			end := clock()
			t.backoff.record(end, time.Duration(t.taskTime.Load())*time.Duration(count)-(end-start))
			return
		}
	}
	for i := range count {
		task(0, i)
	}
}

func (t *Team) runParallel(count int, task func(thread, index int)) {
	t.task = task
	t.taskTime.Store(math.MaxInt64)
	t.unfinished.Store(int32(count))
	threads := uint64(len(t.workers))
	for i := range threads {
		m := &t.workers[i]
		m.tasks.Store(uint64(count)*(i+1)/threads<<32 | uint64(count)*i/threads)
		if i > 0 && !m.awake.Load() && m.awake.CompareAndSwap(false, true) {
			go m.work()
		}
	}
	t.drain(0)
	for spins := 1; t.unfinished.Load() > 0; spins++ {
		if spins%(16*spinsPerYield) == 0 {
			runtime.Gosched()
		}
	}
}

// drain runs tasks until none is left to start, and reports whether there was one.
func (t *Team) drain(thread int) bool {
	done, start := int32(0), clock()
	for i := range t.workers {
		share := &t.workers[(thread+i)%len(t.workers)].tasks
		for s := share.Load(); uint32(s) < uint32(s>>32); s = share.Load() {
			// The owner takes from the front and helpers from the back. A job cannot end while a
			// task is claimed, so t.task is that task's.
			next, index := s+1, uint32(s)
			if i > 0 {
				next, index = s-1<<32, uint32(s>>32)-1
			}
			if share.CompareAndSwap(s, next) {
				t.task(thread, int(index))
				done++
			}
		}
	}
	if done == 0 {
		return false
	}
	taskTime := int64(clock()-start) / int64(done)
	for least := t.taskTime.Load(); taskTime < least && !t.taskTime.CompareAndSwap(least, taskTime); {
		least = t.taskTime.Load()
	}
	t.unfinished.Add(-done)
	return true
}

func (t *Team) work(thread int) {
	m := &t.workers[thread]
	defer m.awake.Store(false)
	for idle := clock(); clock()-idle < workerIdleTimeout && callers.Load() < t.processors; {
		worked := t.drain(thread)
		for range spinsPerYield {
			if s := m.tasks.Load(); uint32(s) < uint32(s>>32) {
				worked = t.drain(thread) || worked
			}
		}
		if worked {
			idle = clock()
		}
	}
}
