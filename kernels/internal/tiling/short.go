package tiling

import (
	"math"

	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// Shortest gives the layout of the first family whose 16-bit sums are exact for these weights and
// all codes up to the highest, or else l.
func (l *Layout) Shortest(families []*tile.Family, weights []int8, highest uint8) *Layout {
	for _, f := range families {
		if l.Family.Depthwise || highest > f.Short.HighestCode {
			continue
		}
		if short, err := NewLayout(l.Conv, f, 1); err == nil && short.fits(weights, math.MaxInt16/max(int32(highest), 1)) {
			return short
		}
	}
	return l
}

// fits reports whether the weights of one sign that go into any short sum add up to at most limit.
func (l *Layout) fits(weights []int8, limit int32) bool {
	depth, short := l.Family.Depth, l.Family.Short
	totals := make([][2]int32, depth/short.Share*l.Out)
	for _, p := range l.phases {
		for i, row := range p.rows {
			if i == 0 || i%depth == 0 && !short.AcrossSteps {
				clear(totals)
			}
			if row < 0 {
				continue
			}
			sums := totals[i%depth/short.Share*l.Out:][:l.Out]
			for channel, w := range weights[int(row)*l.Out:][:l.Out] {
				s := &sums[channel]
				s[0], s[1] = s[0]+max(int32(w), 0), s[1]-min(int32(w), 0)
				if max(s[0], s[1]) > limit {
					return false
				}
			}
		}
	}
	return true
}
