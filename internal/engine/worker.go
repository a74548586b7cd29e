package engine

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
)

// worker is what steps run on: a team, and the passes that share their work with it.
type worker struct {
	team   *kernels.Team
	codes  *i8.Passes
	floats *f32.Passes
}

// newWorker takes an instruction set that has been checked, which is all that could fail.
func newWorker(isa kernels.ISA, team *kernels.Team) *worker {
	codes, _ := i8.NewPasses(isa, team)
	floats, _ := f32.NewPasses(isa, team)
	return &worker{team, codes, floats}
}

// taskBytes is the least memory that a task should touch. Below it, handing the task to another
// thread and moving its cache lines there take as long as the work.
const taskBytes = 32 << 10

// tasksPerThread lets the others take over from a thread that was held up.
const tasksPerThread = 4

// spread gives a run that calls work on ranges that cover count items, each of which touches about
// so many bytes. Small work stays on the caller's thread.
func (p *planner) spread(count, bytes int, work func(from, to int)) func(*worker) {
	tasks := int(min(int64(count)*int64(bytes)/p.taskBytes, int64(p.Threads)*tasksPerThread))
	if p.Threads == 1 || tasks < 2 {
		return func(*worker) { work(0, count) }
	}
	share := (count-1)/tasks + 1
	task := func(_, i int) { work(i*share, i*share+min(share, count-i*share)) }
	return func(w *worker) { w.team.Run((count-1)/share+1, task) }
}
