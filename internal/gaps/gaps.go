// Package gaps keeps track of the free parts of an arena.
package gaps

import (
	"cmp"
	"slices"
)

const cacheLine = 64

// Span is the bytes from Start up to End. It counts in 64 bits, so that a sum past a limit is seen as one.
type Span struct{ Start, End int64 }

// Rounded returns a size in whole cache lines.
func Rounded(bytes int) int64 { return (int64(bytes) + cacheLine - 1) &^ (cacheLine - 1) }

// List holds free spans in order, none touching the next.
type List []Span

// Take allocates bytes from the smallest gap that fits, if there is one, and returns its start.
func (l *List) Take(bytes int) (start int64, found bool) {
	size, best, gaps := Rounded(bytes), -1, *l
	for i, g := range gaps {
		if room := g.End - g.Start; room >= size && (best < 0 || room < gaps[best].End-gaps[best].Start) {
			if best = i; room == size { // none is tighter, and a deep model leaves many
				break
			}
		}
	}
	if best < 0 {
		return 0, false
	}
	start = gaps[best].Start
	if gaps[best].Start += size; gaps[best].Start == gaps[best].End {
		*l = slices.Delete(gaps, best, best+1)
	}
	return start, true
}

// Release frees a block, and merges it with the gaps beside it.
func (l *List) Release(start int64, bytes int) {
	freed, gaps := Span{start, start + Rounded(bytes)}, *l
	first, _ := slices.BinarySearchFunc(gaps, start, func(g Span, at int64) int { return cmp.Compare(g.Start, at) })
	end := first
	if end < len(gaps) && gaps[end].Start == freed.End {
		freed.End, end = gaps[end].End, end+1
	}
	if first > 0 && gaps[first-1].End == freed.Start {
		freed.Start, first = gaps[first-1].Start, first-1
	}
	if first == end { // slices.Replace would add 6 kB to every service
		gaps = append(gaps, Span{})
		copy(gaps[first+1:], gaps[first:])
		end++
	}
	gaps[first] = freed
	gaps = append(gaps[:first+1], gaps[end:]...)
	*l = gaps
}
