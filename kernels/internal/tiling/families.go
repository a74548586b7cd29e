package tiling

import (
	"math"

	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/quant"
)

// supports reports whether a special family can take the geometry of l.
func (l *Layout) supports(f *tile.Family) bool {
	if f.Slides == nil {
		return !l.Family.Depthwise
	}
	size := f.Slides.Size
	if !l.Family.Depthwise || l.Transposed || l.Taps() != size*size {
		return false
	}
	along := l.Window.Axis(len(l.Window.Size) - 1)
	return along.Size == size && along.Stride == f.Slides.Stride && (along.Dilation == 1 || along.Stride == 1 && along.Dilation <= maxSlideDilation)
}

// maxSlideDilation keeps lines from becoming too short: a row of outputs has one for each step of the dilation.
const maxSlideDilation = 8

// Sliding gives the layout of a family that slides this window for any weights, or else l.
func (l *Layout) Sliding(families []*tile.Family) *Layout {
	for _, f := range families {
		if f.Slides != nil && f.Short == nil && l.supports(f) {
			if sliding, err := NewLayout(l.Conv, f, 1); err == nil {
				return sliding
			}
		}
	}
	return l
}

// FastestShort gives the fastest of l and the layouts whose 16-bit sums are exact for these weights and inputs.
func (l *Layout) FastestShort(families []*tile.Family, weights []int8, input quant.Params) *Layout {
	highest, best, least := max(input.Hi, input.Zero, 1), l, l.cyclesPerOutput()
	for _, f := range families {
		if !l.supports(f) {
			continue
		}
		short, err := NewLayout(l.Conv, f, 1)
		if err != nil {
			continue
		}
		cycles := short.cyclesPerOutput()
		if f.Guard > 0 {
			cycles *= short.fallbackCost(weights, input)
		}
		if cycles < least && (f.Short == nil || highest <= f.Short.HighestCode && short.fits(weights, math.MaxInt16/int32(highest))) {
			best, least = short, cycles
		}
	}
	return best
}

func (l *Layout) cyclesPerOutput() float64 {
	return float64(l.steps*l.Family.Depth*l.Slots) / float64(l.Family.PerCycle*l.pixelsPerVector)
}

// CyclesPerPixel is cyclesPerOutput with what matters in narrow layers: the finish of each row of a tile, and that
// the narrowest tile waits for its inputs.
func (l *Layout) CyclesPerPixel() float64 {
	const finishCycles, narrowestCost = 3, 1.3
	cycles := l.cyclesPerOutput()
	if kernels := l.Family.Kernels; len(kernels) > 1 && l.Panels[0].Kernel == &kernels[len(kernels)-1] {
		cycles *= narrowestCost
	}
	return cycles + float64(len(l.Panels)*finishCycles)
}

// IsWinograd reports whether the weights are transformed.
func (l *Layout) IsWinograd() bool { return l.winograd != nil }

// fits reports whether the weights of one sign that go into any short sum add up to at most limit.
func (l *Layout) fits(weights []int8, limit int32) bool {
	depth, short := l.Family.Depth, l.Family.Short
	totals := make([][2]int32, depth/short.Products*l.Out)
	for _, p := range l.phases {
		for i, row := range p.rows {
			if i == 0 || short.Steps > 0 && i%(depth*short.Steps) == 0 {
				clear(totals)
			}
			if row < 0 {
				continue
			}
			sums := totals[i%depth/short.Products*l.Out:][:l.Out]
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
