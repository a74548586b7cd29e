package engine

import (
	"cmp"
	"slices"
)

const cacheLine = 64

// home says whose memory a buffer is.
type home uint8

const (
	inArena  home = iota
	atCaller      // an input or output, bound for the length of a run
	inModel       // a constant
)

// buffer is memory that steps read and write. They fetch data when they run, so it may move.
type buffer struct {
	home home
	size int
	data []byte

	offset   int64 // in the arena
	placed   bool
	lastStep int
}

// place gives each arena buffer an offset such that no two that are alive together overlap, and
// returns the size of the arena.
func place(steps []step) (buffers []*buffer, size int64) {
	for i, s := range steps {
		for _, b := range s.buffers {
			if b.home == inArena {
				b.lastStep = i
			}
		}
	}
	var arena allocator
	for i, s := range steps {
		for _, b := range s.buffers {
			if b.home != inArena || b.placed {
				continue
			}
			dying := slices.IndexFunc(s.overwrites, func(old *buffer) bool {
				return old.home == inArena && old.lastStep == i && old.size == b.size
			})
			if dying >= 0 {
				b.offset, s.overwrites[dying].lastStep = s.overwrites[dying].offset, -1
			} else {
				b.offset = arena.take(b.size)
			}
			b.placed, buffers = true, append(buffers, b)
		}
		for _, b := range s.buffers {
			if b.home == inArena && b.lastStep == i {
				arena.release(b.offset, b.size)
				b.lastStep = -1
			}
		}
	}
	return buffers, arena.size
}

// allocator hands out offsets. It counts in 64 bits, so that a sum past the limit is seen as one.
type allocator struct {
	gaps []gap // in order, and none touching the next
	size int64
}

type gap struct{ start, end int64 }

func wholeLines(size int) int64 { return (int64(size) + cacheLine - 1) &^ (cacheLine - 1) }

// take uses the smallest gap that fits, or else grows the arena.
func (a *allocator) take(bytes int) int64 {
	size, best := wholeLines(bytes), -1
	for i, g := range a.gaps {
		if room := g.end - g.start; room >= size && (best < 0 || room < a.gaps[best].end-a.gaps[best].start) {
			best = i
		}
	}
	if best < 0 {
		if best = len(a.gaps) - 1; best < 0 || a.gaps[best].end != a.size {
			a.gaps, best = append(a.gaps, gap{start: a.size}), best+1
		}
		a.size = a.gaps[best].start + size
		a.gaps[best].end = a.size
	}
	start := a.gaps[best].start
	if a.gaps[best].start += size; a.gaps[best].start == a.gaps[best].end {
		a.gaps = slices.Delete(a.gaps, best, best+1)
	}
	return start
}

func (a *allocator) release(start int64, bytes int) {
	g := gap{start, start + wholeLines(bytes)}
	first, _ := slices.BinarySearchFunc(a.gaps, start, func(g gap, at int64) int { return cmp.Compare(g.start, at) })
	end := first
	if end < len(a.gaps) && a.gaps[end].start == g.end {
		g.end, end = a.gaps[end].end, end+1
	}
	if first > 0 && a.gaps[first-1].end == g.start {
		g.start, first = a.gaps[first-1].start, first-1
	}
	a.gaps = slices.Replace(a.gaps, first, end, g)
}
