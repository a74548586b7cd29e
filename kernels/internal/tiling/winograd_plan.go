package tiling

import (
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// winogradPlan says where a block's tiles stand in a thread's scratch memory. A tile's inputs are
// (outer tap, position, channel) and its products (position, column).
type winogradPlan struct {
	*winograd
	inputs, products int // offsets
	tiles            []tile.Pixel
	steps            []int32
	channelBytes     int
	productPitch     int
	height, width    int // of the output
	inverse          uint32
}

// newWinogradPlan adds its needs to the size of the scratch memory.
func newWinogradPlan(l *Layout, g *grid, axes []graph.Axis, scratchSize *int) *winogradPlan {
	p := &winogradPlan{
		winograd: l.winograd, channelBytes: l.In * l.Family.Element.Size(), inverse: inverses[l.winograd.axes],
		height: axes[len(axes)-l.winograd.axes].Out, width: axes[len(axes)-1].Out,
	}
	inputs, products := l.pitches()
	tiles := len(g.pixels) * p.dilation
	p.productPitch = products
	p.inputs = ceilDiv(*scratchSize, cacheLine) * cacheLine
	p.products = p.inputs + tiles*inputs
	*scratchSize = p.products + tiles*products
	for t := range tiles {
		p.tiles = append(p.tiles, tile.Pixel{Src: int32(t * inputs), Dst: int32(t * products)})
	}
	for outer := range l.Taps() / p.taps() {
		for offset := 0; offset < p.channelBytes; offset += l.Family.StepBytes() {
			p.steps = append(p.steps, int32(outer*p.positions()*p.channelBytes+offset))
		}
	}
	return p
}

func (p *winogradPlan) transformInput(w *worker) {
	across, taps, t := p.down(p.Size+2), w.part.taps, &w.transform
	row, tileTaps := across*p.channelBytes, p.positions()*p.dilation
	for i, pixel := range w.pixels {
		for phase := range p.dilation {
			dst := unsafe.Pointer(&w.scratch[p.inputs+int(p.tiles[i*p.dilation+phase].Src)])
			for tap := phase; tap < len(taps); tap += tileTaps {
				*t = tile.Transform{
					Src: unsafe.Add(w.src, pixel.Src+taps[tap]), Dst: dst,
					SrcStep: int(taps[across*p.dilation]), DstStep: row, Run: row, Lines: 1,
				}
				if p.InputDown(t); p.axes == 2 {
					t.Src, t.SrcStep, t.DstStep, t.Run, t.Lines, t.Line = dst, p.channelBytes, p.channelBytes, p.channelBytes, across, row
					p.InputAlong(t)
				}
				dst = unsafe.Add(dst, p.positions()*p.channelBytes)
			}
		}
	}
}

// groupOutputs are transformed and finished together, while they are in the first-level cache.
const groupOutputs = 48

func (p *Plan) runWinogradPanel(w *worker, panel *Panel) {
	wp, c := p.winograd, &w.call
	tiles, columnBytes := wp.tiles[:len(w.pixels)*wp.dilation], 4*panel.Kernel.Columns
	products, weights := unsafe.Pointer(&w.scratch[wp.products]), p.packed.Weights[p.packed.offset(w.part.phase, panel):]
	c.Steps, c.Bias, c.Mode, c.Resume = wp.steps, unsafe.Pointer(&noBias), tile.Sums, false
	for position := range wp.positions() {
		c.Src, c.Dst = unsafe.Pointer(&w.scratch[wp.inputs+position*wp.channelBytes]), unsafe.Add(products, position*columnBytes)
		w.sweep(panel.Kernel, tiles, weights[position*len(wp.steps)*columnBytes:], len(wp.steps), columnBytes)
	}
	p.setOutputs(w, panel)
	c.Src, c.Steps, c.Mode, c.Resume = products, nil, p.packed.Finish.Mode, true
	wp.listOutputs(w, columnBytes)
	for first, group := 0, groupOutputs/wp.Size/wp.down(wp.Size); first < len(tiles); first += group {
		end := min(first+group, len(tiles))
		wp.transformOutput(&w.transform, unsafe.Add(products, tiles[first].Dst), end-first, columnBytes)
		if c.Pixels = w.outputs.pixels[w.outputs.starts[first]:w.outputs.starts[end]]; len(c.Pixels) > 0 {
			panel.Kernel.Run(c)
		}
	}
}

// transformOutput turns the products of count tiles into their sums, in place.
func (p *winogradPlan) transformOutput(t *tile.Transform, first unsafe.Pointer, count, columnBytes int) {
	row := (p.Size + 2) * columnBytes
	*t = tile.Transform{Src: first, Dst: first, SrcStep: row, DstStep: row, Run: row, Lines: count, Line: p.productPitch, Inverse: p.inverse}
	if p.axes == 1 {
		t.SrcStep, t.DstStep, t.Run = columnBytes, columnBytes, columnBytes
		p.OutputAlong(t)
		return
	}
	p.OutputDown(t)
	t.SrcStep, t.DstStep, t.Run, t.Lines, t.Line = columnBytes, columnBytes, columnBytes, p.Size, row
	for i := range count {
		t.Src = unsafe.Add(first, i*p.productPitch)
		t.Dst = t.Src
		p.OutputAlong(t)
	}
}

// outputList holds the pixels of a block's tiles that lie inside the output, for panels of one width.
type outputList struct {
	// form is all that they depend on, so blocks that are alike share them.
	form   [4]int
	pixels []tile.Pixel
	starts []int // of each tile's pixels, and then their end
}

func (p *winogradPlan) listOutputs(w *worker, columnBytes int) {
	g, list := w.part.grid, &w.outputs
	last := len(g.axes) - 1
	down, along := &g.axes[last-1], &g.axes[last]
	form := [...]int{
		columnBytes, len(w.pixels),
		min(p.height-w.origin[last-1]-down.Before, down.block*p.Size), min(p.width-w.origin[last]-along.Before, along.block*along.Stride),
	}
	if form == list.form {
		return
	}
	if list.pixels == nil { // with room for any block, since which ones a thread gets is not fixed
		list.pixels, list.starts = make([]tile.Pixel, len(p.tiles)*p.Size*p.down(p.Size)), make([]int, len(p.tiles)+1)
	}
	count := 0
	for i, first := range w.pixels {
		top := w.origin[last-1] + down.Before + i/along.block%down.block*p.Size
		left := w.origin[last] + along.Before + i%along.block*along.Stride
		for phase := range p.dilation {
			at := i*p.dilation + phase
			for y := range p.down(min(p.Size, p.height-top)) {
				for j, x := 0, phase; j < p.Size && left+x < p.width; j, x = j+1, x+p.dilation {
					list.pixels[count] = tile.Pixel{
						Src: p.tiles[at].Dst + int32((y*(p.Size+2)+j)*columnBytes),
						Dst: first.Dst + int32((y*p.width+x)*g.dstBytes),
					}
					count++
				}
			}
			list.starts[at+1] = count
		}
	}
	list.form = form
}
