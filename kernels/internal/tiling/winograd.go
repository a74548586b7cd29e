package tiling

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// winograd is a form of Winograd's algorithm. It serves windows of size 3 and stride 1 along their last
// axis or two; taps along other axes lengthen its sums. Its grid is that of tiles: a convolution of size
// Size+2 and stride Size.
type winograd struct {
	*tile.Winograd
	axes int
	// dilation, which only one axis may have, interleaves that many tiles at each pixel of the grid.
	dilation int
}

// taps gives the number of weights that are transformed together.
func (w *winograd) taps() int { return 3 * w.down(3) }

// down gives a size along the second to last axis: the given one, or 1 if that axis is not transformed.
func (w *winograd) down(size int) int {
	if w.axes == 1 {
		return 1
	}
	return size
}

// positions gives the number of products that a tile takes for each pair of channels.
func (w *winograd) positions() int { return (w.Size + 2) * w.down(w.Size+2) }

// tiled gives the axis of the grid for a transformed axis of the window.
func (w *winograd) tiled(a graph.Axis) graph.Axis {
	a.Size, a.Stride, a.Dilation = (w.Size+2)*w.dilation, w.Size*w.dilation, 1
	a.Out = ceilDiv(a.Out, a.Stride)
	return a
}

// In integers the algorithm is exact. The filters are scaled to whole numbers, so a tile comes out as a
// multiple of the sum, modulo 2^32, from which the kernels recover any sum below sumLimits.
var sumLimits = map[int]int{2: 1 << 29, 4: 1 << 25}

const (
	largestProduct = 255 * 128
	// winogradChannels make whole registers in every transform.
	winogradChannels = 32
	// Weights past cachedBytes arrive at about bytesPerCycle, from the last cache or from memory.
	cachedBytes   = 512 << 10
	bytesPerCycle = 5
	// transformProducts is what transforming one value along one axis costs, in products.
	transformProducts = 7
	// callCycles is what the calls of the transforms cost a tile along one axis.
	callCycles = 180
	// maxDilation keeps the tiles of one pixel of the grid from overflowing a block.
	maxDilation = 32
	// defaultSize is assumed for an axis whose size is not known.
	defaultSize = 32
	// These bound the transformed inputs and products of a block. A small one leaves the second-level
	// cache to the weights, but every block reads all of them, so large weights want a large one.
	minWinogradBytes = 200 << 10
	maxWinogradBytes = 640 << 10
)

// Fastest gives whichever of l and its Winograd forms should take the least time on one input of the
// nominal spatial size. For integers, largestSum bounds the magnitude of every sum.
func (l *Layout) Fastest(forms []*tile.Winograd, nominal []int, largestSum func() int) *Layout {
	axes, err := l.nominalAxes(nominal)
	if err != nil {
		return l
	}
	best := l
	for _, form := range forms {
		candidate := l.transformed(form, axes)
		alwaysFits := largestSum == nil || l.FanIn() < sumLimits[form.Size]/largestProduct
		if candidate != nil && candidate.cycles(axes) < best.cycles(axes) && (alwaysFits || largestSum() < sumLimits[form.Size]) {
			best = candidate
		}
	}
	return best
}

func (l *Layout) nominalAxes(nominal []int) ([]graph.Axis, error) {
	if nominal == nil {
		nominal = slices.Repeat([]int{defaultSize}, len(l.Window.Size))
	}
	return l.Window.Axes(nominal, false)
}

// transformed gives l in a form of Winograd's, or nil if that cannot take it.
func (l *Layout) transformed(form *tile.Winograd, axes []graph.Axis) *Layout {
	rank := len(axes)
	serves := func(axis, dilation int) bool {
		return axis >= 0 && axes[axis].Size == 3 && axes[axis].Stride == 1 && axes[axis].Dilation <= dilation
	}
	if l.Transposed || l.Groups > 1 || l.In%winogradChannels != 0 || !serves(rank-1, maxDilation) {
		return nil
	}
	t := &Layout{Conv: l.Conv, Family: form.Products, pixelsPerVector: 1, winograd: &winograd{form, 1, axes[rank-1].Dilation}}
	if serves(rank-1, 1) && serves(rank-2, 1) {
		t.winograd.axes = 2
	}
	t.cutPanels()
	t.steps = t.winograd.positions() * t.sumLength() / form.Products.Depth
	t.phases = []phase{{rows: l.phases[0].rows, steps: t.steps, overreads: true}}
	return t
}

// sumLength gives the number of products in the sum at one position of a tile.
func (l *Layout) sumLength() int { return l.FanIn() / l.winograd.taps() }

// cycles estimates the time of a layout that is not transposed.
func (l *Layout) cycles(axes []graph.Axis) float64 {
	return max(l.arithmetic(axes), float64(l.Bytes()-cachedBytes)/bytesPerCycle)
}

// arithmetic is cycles for weights that are in cache.
func (l *Layout) arithmetic(axes []graph.Axis) float64 {
	rows, perRow := 1.0, l.steps*l.Family.Depth*l.Slots
	for i, a := range axes {
		if l.winograd != nil && i >= len(axes)-l.winograd.axes {
			a.Out = l.winograd.tiled(a).Out * l.winograd.dilation
		}
		rows *= float64(a.Out)
	}
	if l.winograd != nil {
		perRow += l.winograd.positions() * (l.sumLength() + l.Slots) * l.winograd.axes * transformProducts
		perRow += l.winograd.axes * callCycles * l.Family.PerCycle
	}
	return rows * float64(perRow) / float64(l.Family.PerCycle)
}

// pitches gives the bytes of a tile's transformed inputs and of its products for one panel. A cache
// line is added to each, so that the rows of a kernel fall into different sets.
func (l *Layout) pitches() (inputs, products int) {
	positions := l.winograd.positions()
	return positions*l.sumLength()*l.Family.Element.Size() + cacheLine, positions*4*l.Panels[0].Kernel.Columns + cacheLine
}

// blockPixels gives the most pixels of the grid that a block may have.
func (l *Layout) blockPixels() int {
	inputs, products := l.pitches()
	tiles := max(min(max(l.Bytes()/4, minWinogradBytes), maxWinogradBytes)/(inputs+products), 2*l.Panels[0].Kernel.Rows)
	return ceilDiv(tiles, l.winograd.dilation)
}
