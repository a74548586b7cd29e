package tiling

import "unsafe"

// Source is an input, and the way to bring it into the form that a kernel reads.
type Source struct {
	Data []byte
	// Size is the size of one element of Data.
	Size int
	// Convert turns elements of Data into the kernel's. It is nil if they are the same.
	Convert func(dst, src []byte)
	// Border is any number of the kernel's elements that stand for zero. It is nil if zero bytes do.
	Border []byte
}

// stager copies blocks of an input, with their padding, into a thread's scratch memory.
type stager struct {
	block
	grid   *grid
	source *Source
	dst    []byte
	filled int
	// feed, if it is set, computes the rows from the source. Then those of the last block are kept, if this one follows it.
	feed    *feed
	follows bool
	kept    int
}

// read gives the address from which the offsets of the located block count.
func (s *stager) read(g *grid, source *Source, scratch []byte) unsafe.Pointer {
	if g.stageSize == 0 {
		pixel := 0
		for i := range g.axes {
			pixel += s.origin[i] * g.axes[i].srcStride
		}
		return unsafe.Pointer(&source.Data[pixel*g.channels*source.Size])
	}
	s.grid, s.source, s.dst, s.filled = g, source, scratch, 0
	if s.feed != nil {
		s.kept = s.keepRows()
	}
	s.copyAxis(0, 0, 0)
	s.padTo(g.stageSize)
	return unsafe.Pointer(&scratch[0])
}

// copyAxis copies the part of the block, from axis i inwards, that starts at the given pixels.
func (s *stager) copyAxis(i, dst, src int) {
	g := s.grid
	a, origin := &g.axes[i], s.origin[i]
	if i < len(g.axes)-1 {
		for j, input := range a.stagedInputs {
			if in := origin + input; in >= 0 && in < a.In && (i == 0 || j >= s.kept) {
				s.copyAxis(i+1, dst+j*a.stagedStride, src+in*a.srcStride)
			}
		}
		return
	}
	first, end := max(origin, 0), min(origin+a.span(a.block), a.In)
	if first >= end {
		return
	}
	to, from := g.channels*g.element, g.channels*s.source.Size
	if s.feed != nil {
		from = s.feed.plan.packed.In * s.source.Size
	}
	s.padTo((dst + first - origin) * to)
	row, input := s.dst[s.filled:][:(end-first)*to], s.source.Data[(src+first)*from:(src+end)*from]
	switch {
	case s.feed != nil:
		s.feed.plan.Run(s.feed.team, row, input)
	case s.source.Convert != nil:
		s.source.Convert(row, input)
	default:
		copy(row, input)
	}
	s.filled += len(row)
}

// padTo fills the gap since the last row: its padding and that of the next, in one go.
func (s *stager) padTo(end int) {
	if s.source.Border == nil {
		clear(s.dst[s.filled:end])
		s.filled = end
	}
	for s.filled < end {
		s.filled += copy(s.dst[s.filled:end], s.source.Border)
	}
}
