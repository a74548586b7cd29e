package engine

import (
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/qatkit/qatkit/kernels"
)

// An arena of largeArena bytes or more is given back once staleRuns runs have passed without one that needed half of it.
// The pool looks for those every sweepRuns runs.
const largeArena, staleRuns, sweepRuns = 16 << 20, 1000, 64

// pool keeps idle sessions. Unlike a sync.Pool it survives garbage collection, so a warm model stays warm.
type pool struct {
	mutex    sync.Mutex
	sessions []*session
	limit    int
	runs     uint
}

func (p *pool) take(options Options) *session {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	last := len(p.sessions) - 1
	if last < 0 {
		p.limit = 2 * runtime.GOMAXPROCS(0) // room for the runs that were preempted, too
		return &session{worker: newWorker(options.ISA, kernels.NewTeam(options.Threads))}
	}
	s := p.sessions[last]
	p.sessions[last], p.sessions = nil, p.sessions[:last]
	return s
}

func (p *pool) put(s *session) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.runs++; len(s.arena) >= largeArena && s.schedules[0].arena() >= len(s.arena)/2 {
		s.filled = p.runs
	}
	if len(p.sessions) < p.limit {
		p.sessions = append(p.sessions, s)
	}
	if p.runs%sweepRuns == 0 && p.drop(staleRuns) {
		go debug.FreeOSMemory() // warm runs allocate nothing, so no collection is due
	}
}

// drop forgets the sessions whose large arenas have not been needed for so many runs, and reports whether there were any.
func (p *pool) drop(runs uint) bool {
	all := p.sessions
	p.sessions = all[:0]
	for _, s := range all {
		if len(s.arena) < largeArena || p.runs-s.filled < runs {
			p.sessions = append(p.sessions, s)
		}
	}
	clear(all[len(p.sessions):])
	return len(p.sessions) < len(all)
}

// makeRoom drops all large arenas that are idle, and reports whether there were any.
func (p *pool) makeRoom() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.drop(0)
}
