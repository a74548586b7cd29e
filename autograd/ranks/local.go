package ranks

import (
	"context"
	"slices"
	"sync"
)

// InProcess runs a job whose ranks are goroutines, and gives the error of each. Run finds a rank's group in its context.
func InProcess(ctx context.Context, size int, work func(ctx context.Context, rank int) error) []error {
	hub, errs := &hub{rounds: map[turn]*round{}, size: size}, make([]error, size)
	var all sync.WaitGroup
	for rank := range size {
		g := &Group{net: &endpoint{hub: hub, rank: rank}, rank: rank, size: size}
		all.Go(func() { errs[rank] = work(context.WithValue(ctx, groupKey{}, g), rank) })
	}
	all.Wait()
	return errs
}

type hub struct {
	sync.Mutex
	rounds map[turn]*round
	size   int
}

type turn struct {
	lane
	number int
}

// round is one collective operation. full is closed once every rank has sent its bytes.
type round struct {
	sent    [][]byte
	missing int
	full    chan struct{}
}

type endpoint struct {
	*hub
	rank    int
	pending [lanes]struct {
		*round
		started int
		op      operation
		dst     []byte
	}
}

func (e *endpoint) start(l lane, op operation, dst, src []byte) error {
	e.Lock()
	defer e.Unlock()
	p := &e.pending[l]
	at := turn{l, p.started}
	if e.rounds[at] == nil {
		e.rounds[at] = &round{make([][]byte, e.size), e.size, make(chan struct{})}
	}
	if op == broadcast {
		src = dst
	}
	p.round, p.started, p.op, p.dst = e.rounds[at], p.started+1, op, dst
	p.sent[e.rank] = slices.Clone(src)
	if p.missing--; p.missing == 0 {
		delete(e.rounds, at)
		close(p.full)
	}
	return nil
}

func (e *endpoint) done(l lane) (bool, error) {
	select {
	case <-e.pending[l].full:
		return true, e.wait(l)
	default:
		return false, nil
	}
}

func (e *endpoint) wait(l lane) error {
	p := &e.pending[l]
	<-p.full
	dst := p.dst
	for _, src := range p.sent {
		if p.op == allToAll {
			src = src[e.rank*len(src)/e.size:][:len(src)/e.size]
		}
		dst = dst[copy(dst, src):]
	}
	return nil
}
