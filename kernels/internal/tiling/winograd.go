package tiling

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// Winograd's algorithm serves windows that are 3×3 with stride 1 in their last two axes; taps along
// other axes lengthen its sums. Its grid is that of tiles: a convolution of size Size+2 and stride Size.
//
// In integers it is exact. The filters are scaled to whole numbers, so a tile comes out as 4 or
// 576 times the sum, modulo 2^32, from which the kernels recover any sum below sumLimits.
var sumLimits = map[int]int{2: 1 << 29, 4: 1 << 25}

const (
	largestProduct = 255 * 128
	// winogradChannels make whole registers in every transform.
	winogradChannels = 32
	// Weights past cachedBytes arrive at about bytesPerCycle, from the last cache or from memory.
	cachedBytes   = 512 << 10
	bytesPerCycle = 5
	// transformProducts is what transforming one value costs, in products.
	transformProducts = 14
	// usualSize stands for the size of an axis that is not known.
	usualSize = 32
	// These bound the transformed inputs and products of a block. A small one leaves the second-level
	// cache to the weights, but every block reads all of them, so large weights want a large one.
	minWinogradBytes = 200 << 10
	maxWinogradBytes = 640 << 10
)

// Fastest gives whichever of l and its Winograd forms should take the least time on one input of the
// nominal spatial size. For integers, largestSum bounds the magnitude of every sum.
func (l *Layout) Fastest(forms []*tile.Winograd, nominal []int, largestSum func() int) *Layout {
	rank := len(l.Window.Size)
	if rank < 2 || l.Transposed || l.Groups > 1 || l.In%winogradChannels != 0 {
		return l
	}
	if nominal == nil {
		nominal = slices.Repeat([]int{usualSize}, rank)
	}
	axes, err := l.Window.Axes(nominal, false)
	if err != nil || slices.ContainsFunc(axes[rank-2:], func(a graph.Axis) bool { return a.Size != 3 || a.Stride != 1 || a.Dilation != 1 }) {
		return l
	}
	best := l
	for _, form := range forms {
		candidate := &Layout{Conv: l.Conv, Family: form.Products, winograd: form}
		candidate.cutPanels()
		candidate.steps = candidate.positions() * l.FanIn() / 9 / form.Products.Depth
		candidate.phases = []phase{{rows: l.phases[0].rows, steps: candidate.steps, overreads: true}}
		surely := largestSum == nil || l.FanIn() < sumLimits[form.Size]/largestProduct
		if candidate.cycles(axes) < best.cycles(axes) && (surely || largestSum() < sumLimits[form.Size]) {
			best = candidate
		}
	}
	return best
}

// positions gives the number of products that a tile takes for each pair of channels.
func (l *Layout) positions() int { return (l.winograd.Size + 2) * (l.winograd.Size + 2) }

// cycles estimates the time of a layout that is not transposed.
func (l *Layout) cycles(axes []graph.Axis) float64 {
	rows, perRow := 1.0, l.steps*l.Family.Depth*l.Slots
	for i, a := range axes {
		if l.winograd != nil && i >= len(axes)-2 {
			a.Out = ceilDiv(a.Out, l.winograd.Size)
		}
		rows *= float64(a.Out)
	}
	if l.winograd != nil {
		perRow += l.positions() * (l.FanIn()/9 + l.Slots) * transformProducts
	}
	return max(rows*float64(perRow)/float64(l.Family.PerCycle), float64(l.Bytes()-cachedBytes)/bytesPerCycle)
}

// pitches gives the bytes of a tile's transformed inputs and of its products for one panel. A cache
// line is added to each, so that the rows of a kernel fall into different sets.
func (l *Layout) pitches() (inputs, products int) {
	return l.positions()*l.FanIn()/9*l.Family.Element.Size() + cacheLine, l.positions()*4*l.Panels[0].Kernel.Columns + cacheLine
}

// blockTiles gives the most tiles that a block may have.
func (l *Layout) blockTiles() int {
	inputs, products := l.pitches()
	return max(min(max(l.Bytes()/4, minWinogradBytes), maxWinogradBytes)/(inputs+products), 2*l.Panels[0].Kernel.Rows)
}

// winogradPlan says where a block's tiles stand in a thread's scratch memory. A tile's inputs are
// (outer tap, position, channel) and its products (position, column).
type winogradPlan struct {
	*tile.Winograd
	inputs, products int // offsets
	tiles            []tile.Pixel
	steps            []int32
	channelBytes     int
	productPitch     int
	height, width    int // of the output
}

// newWinogradPlan adds its needs to the size of the scratch memory.
func newWinogradPlan(l *Layout, g *grid, axes []graph.Axis, scratchSize *int) *winogradPlan {
	p := &winogradPlan{
		Winograd: l.winograd, channelBytes: l.In * l.Family.Element.Size(),
		height: axes[len(axes)-2].Out, width: axes[len(axes)-1].Out,
	}
	inputs, products := l.pitches()
	p.productPitch = products
	p.inputs = ceilDiv(*scratchSize, cacheLine) * cacheLine
	p.products = p.inputs + len(g.pixels)*inputs
	*scratchSize = p.products + len(g.pixels)*products
	for t := range g.pixels {
		p.tiles = append(p.tiles, tile.Pixel{Src: int32(t * inputs), Dst: int32(t * products)})
	}
	for outer := range l.Taps() / 9 {
		for offset := 0; offset < p.channelBytes; offset += l.Family.StepBytes() {
			p.steps = append(p.steps, int32(outer*l.positions()*p.channelBytes+offset))
		}
	}
	return p
}

func (p *winogradPlan) transformInput(w *worker) {
	n, taps, t := p.Size+2, w.part.taps, &w.transform
	row := n * p.channelBytes
	w.outputs.columnBytes = 0
	for i, pixel := range w.pixels {
		for tap := 0; tap < len(taps); tap += n * n {
			dst := unsafe.Pointer(&w.scratch[p.inputs+int(p.tiles[i].Src)+tap*p.channelBytes])
			*t = tile.Transform{Src: unsafe.Add(w.src, pixel.Src+taps[tap]), Dst: dst, SrcStep: int(taps[n]), DstStep: row, Run: row, Lines: 1}
			p.InputDown(t)
			*t = tile.Transform{Src: dst, Dst: dst, SrcStep: p.channelBytes, DstStep: p.channelBytes, Run: p.channelBytes, Lines: n, Line: row}
			p.InputAlong(t)
		}
	}
}

// outputGroup tiles are transformed and finished together, while they are in the first-level cache.
const outputGroup = 2

func (p *Plan) runWinogradPanel(w *worker, panel *Panel) {
	wp, c, t := p.winograd, &w.call, &w.transform
	n, columnBytes := wp.Size+2, 4*panel.Kernel.Columns
	products, weights := unsafe.Pointer(&w.scratch[wp.products]), p.packed.Weights[p.packed.offset(w.part.phase, panel):]
	c.Steps, c.Bias, c.Mode, c.Resume = wp.steps, unsafe.Pointer(&noBias), tile.Sums, false
	for position := range n * n {
		c.Src, c.Dst = unsafe.Pointer(&w.scratch[wp.inputs+position*wp.channelBytes]), unsafe.Add(products, position*columnBytes)
		sweep(c, panel.Kernel, wp.tiles[:len(w.pixels)], weights[position*len(wp.steps)*columnBytes:], len(wp.steps), columnBytes)
	}
	p.aim(w, panel)
	c.Src, c.Steps, c.Mode, c.Resume = products, nil, p.packed.Finish.Mode, true
	if w.outputs.columnBytes != columnBytes {
		wp.listOutputs(w, columnBytes)
	}
	row := n * columnBytes
	for first := 0; first < len(w.pixels); first += outputGroup {
		end := min(first+outputGroup, len(w.pixels))
		t.Src = unsafe.Add(products, wp.tiles[first].Dst)
		t.Dst, t.SrcStep, t.DstStep, t.Run, t.Lines, t.Line = t.Src, row, row, row, end-first, wp.productPitch
		wp.OutputDown(t)
		t.SrcStep, t.DstStep, t.Run, t.Lines, t.Line = columnBytes, columnBytes, columnBytes, wp.Size, row
		for _, pixel := range wp.tiles[first:end] {
			t.Src = unsafe.Add(products, pixel.Dst)
			t.Dst = t.Src
			wp.OutputAlong(t)
		}
		c.Pixels = w.outputs.pixels[w.outputs.starts[first]:w.outputs.starts[end]]
		panel.Kernel.Run(c)
	}
}

// outputList holds the pixels of a block's tiles that lie inside the output, for panels of one width.
type outputList struct {
	columnBytes int
	pixels      []tile.Pixel
	starts      []int // of each tile's pixels, and then their end
}

func (p *winogradPlan) listOutputs(w *worker, columnBytes int) {
	g, list := w.part.grid, &w.outputs
	last := len(g.axes) - 1
	down, along := &g.axes[last-1], &g.axes[last]
	if list.pixels == nil { // with room for any block, since which ones a thread gets is not fixed
		list.pixels, list.starts = make([]tile.Pixel, len(p.tiles)*p.Size*p.Size), make([]int, len(p.tiles)+1)
	}
	count := 0
	for i, first := range w.pixels {
		top := w.origin[last-1] + down.Before + i/along.block%down.block*p.Size
		left := w.origin[last] + along.Before + i%along.block*p.Size
		for y := range min(p.Size, p.height-top) {
			for x := range min(p.Size, p.width-left) {
				list.pixels[count] = tile.Pixel{
					Src: p.tiles[i].Dst + int32((y*(p.Size+2)+x)*columnBytes),
					Dst: first.Dst + int32((y*p.width+x)*g.dstBytes),
				}
				count++
			}
		}
		list.starts[i+1] = count
	}
	list.columnBytes = columnBytes
}
