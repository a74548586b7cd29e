package engine

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
)

// passes holds the kernels other than convolution.
type passes struct {
	codes  *i8.Passes
	floats *f32.Passes
}

// newPasses takes an instruction set that has been checked, which is all that could fail.
func newPasses(isa kernels.ISA, team *kernels.Team) passes {
	codes, _ := i8.NewPasses(isa, team)
	floats, _ := f32.NewPasses(isa, team)
	return passes{codes, floats}
}

// worker is what steps run on: a team, and passes that share their work with it.
type worker struct {
	passes
	team  *kernels.Team
	lanes []lane
}

// lane is one thread of a worker, for steps that split their work themselves.
type lane struct {
	passes
	team   *kernels.Team
	thread int
}

func newWorker(isa kernels.ISA, team *kernels.Team) *worker {
	w := &worker{passes: newPasses(isa, team), team: team, lanes: make([]lane, team.Threads())}
	for i := range w.lanes {
		w.lanes[i] = lane{newPasses(isa, nil), team, i}
	}
	return w
}

func (l *lane) scratch(count int) []float32 { return floats(l.team.Scratch(l.thread, 4*count)) }

// taskBytes is the least memory that a task should touch. Below it, handing the task to another
// thread and moving its cache lines there take as long as the work.
const taskBytes = 32 << 10

// tasksPerThread lets the others take over from a thread that was held up.
const tasksPerThread = 4

// spread gives a run that calls work on ranges that cover count items, each of which touches about
// so many bytes. Small work stays on the caller's thread.
func (p *planner) spread(count, bytes int, work func(l *lane, from, to int)) func(*worker) {
	tasks := int(min(int64(count)*int64(bytes)/p.taskBytes, int64(p.Threads)*tasksPerThread))
	if p.Threads == 1 || tasks < 2 {
		return func(w *worker) { work(&w.lanes[0], 0, count) }
	}
	var lanes []lane
	share := (count-1)/tasks + 1
	task := func(thread, i int) { work(&lanes[thread], i*share, i*share+min(share, count-i*share)) }
	return func(w *worker) {
		lanes = w.lanes
		w.team.Run((count-1)/share+1, task)
	}
}
