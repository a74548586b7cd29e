package tiling

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// A pointwise convolution can write a strip of rows straight into the staged block of the depthwise one that follows.
// The expanded map of an inverted residual, the largest value of its network, then never leaves the cache.

const (
	// minFedBytes is about where a map and its staged copy stop fitting the second-level cache.
	minFedBytes = 256 << 10
	// minFedWidth makes a row worth a pass over the pointwise weights.
	minFedWidth = 24
	stripBytes  = 160 << 10
)

// feed runs the plan of one row on its caller's thread.
type feed struct {
	plan *Plan
	team *kernels.Team
}

func (p *Plan) newFeed() *feed {
	own := &Plan{request: p.request, packed: p.packed, parts: p.parts, tasks: p.tasks, srcCount: p.srcCount, dstCount: p.dstCount, scratchSize: p.scratchSize, sums: p.sums}
	f := &feed{own, kernels.NewTeam(1)}
	own.newWorkers(1)
	f.team.Scratch(0, p.scratchSize) // which thread gets a block is not fixed, and a warm run must not allocate
	return f
}

// After gives a plan that takes the input of the convolution before p, and runs both. It gives nil where that would
// not be faster.
func (p *Plan) After(before *Packed) *Plan {
	c := p.packed
	if !c.Family.Depthwise || c.Transposed || c.Source.Convert != nil || len(p.axes) != 2 || !before.isPointwise() {
		return nil
	}
	down, along := p.axes[0], p.axes[1]
	if along.In < minFedWidth || down.In*along.In*c.In*c.Source.Size < minFedBytes {
		return nil
	}
	r := p.request
	r.fed = true
	fed, err := newPlan(c, r)
	if err != nil || fed.parts[0].shares > 1 || !fed.parts[0].stagesWholeRows() {
		return nil
	}
	row := []graph.Axis{pointwise(1), pointwise(along.In)}
	if fed.feeder, err = NewPlan(before, 1, row, c.Source.Size, 1); err != nil {
		return nil
	}
	fed.srcCount = fed.srcCount / c.In * before.In
	return fed
}

func (l *Layout) isPointwise() bool {
	changes := func(axis int) bool {
		a := l.Window.Axis(axis)
		return a.Size > 1 || a.Stride > 1 || a.Before != 0 || a.After != 0
	}
	return !l.Transposed && len(l.Window.Size) == 2 && !changes(0) && !changes(1)
}

// stagesWholeRows reports whether a block of a 2d grid holds consecutive rows of the input, from end to end.
func (g *grid) stagesWholeRows() bool {
	if len(g.axes) != 3 {
		return false
	}
	down, along := &g.axes[1], &g.axes[2]
	return along.block == along.Out && along.Before >= 0 && along.span(along.Out)-along.Before >= along.In && len(down.stagedInputs) == down.span(down.block)
}

// keepRows moves the rows that a block shares with the one above it to the top, and gives their number.
func (s *stager) keepRows() int {
	g := s.grid
	down := &g.axes[1]
	if !s.follows || s.origin[1] == -down.Before {
		return 0
	}
	rowBytes, passed := down.stagedStride*g.channels*g.element, min(down.block*down.Stride, len(down.stagedInputs))
	s.filled = copy(s.dst, s.dst[passed*rowBytes:g.stageSize])
	return s.filled / rowBytes
}
