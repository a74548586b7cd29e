package engine

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/internal/gaps"
)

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
	free := gaps.List{{End: math.MaxInt64}} // the last gap is the least tight, so the arena grows only when it must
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
				b.offset, _ = free.Take(b.size)
				size = max(size, b.offset+gaps.Rounded(b.size))
			}
			b.placed, buffers = true, append(buffers, b)
		}
		for _, b := range s.buffers {
			if b.home == inArena && b.lastStep == i {
				free.Release(b.offset, b.size)
				b.lastStep = -1
			}
		}
	}
	return buffers, size
}
