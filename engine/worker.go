package engine

import (
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/kernels/pass"
)

// worker is what steps run on: a team, and the passes that share their work with it.
type worker struct {
	team   *kernels.Team
	codes  *i8.Passes
	floats *f32.Passes
	loop   pass.Loop
	// rooms holds each thread's scratch buffer for streams.
	rooms    [][]float32
	products []f32.ProductCall
}

// newWorker takes an instruction set that has been checked, which is all that could fail.
func newWorker(isa kernels.ISA, team *kernels.Team) *worker {
	codes, _ := i8.NewPasses(isa, team)
	floats, _ := f32.NewPasses(isa, team)
	return &worker{team: team, codes: codes, floats: floats, loop: pass.NewLoop(team), products: make([]f32.ProductCall, team.Threads())}
}

// taskBytes is the least memory that a task should touch. Below it, handing the task to another
// thread and moving its cache lines there take as long as the work.
const taskBytes = 32 << 10

// spread gives a run that calls work on ranges that cover count items, each of which touches about
// so many bytes.
func (p *planner) spread(count, bytes int, work func(from, to int)) func(*worker) {
	grain, task := p.grain(count, bytes), func(t pass.Part) { work(t.Lo, t.Hi) }
	return func(w *worker) { w.loop.For(count, grain, task) }
}

// spreadWithRoom is spread with a scratch buffer of floats for each thread.
func (p *planner) spreadWithRoom(count, bytes, room int, work func(from, to int, room []float32)) func(*worker) {
	var on *worker
	grain, task := p.grain(count, bytes), func(t pass.Part) { work(t.Lo, t.Hi, on.rooms[t.Thread()]) }
	return func(w *worker) {
		on = w.withRooms(room)
		w.loop.For(count, grain, task)
	}
}

func (p *planner) grain(count, bytes int) int {
	if p.Threads == 1 {
		return count
	}
	return int(p.taskBytes/int64(max(bytes, 1))) + 1
}
