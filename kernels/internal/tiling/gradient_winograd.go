package tiling

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// A tile of outputs is Aᵀ·((G·g) ⊙ (Bᵀ·x)), so the gradient of its filter g is Gᵀ·((A·dy) ⊙ (Bᵀ·x)). The products
// are summed over a block of tiles before Gᵀ is applied.

const (
	// Gradients use F(4, 3), whose tiles span 6 inputs.
	gradientSize, gradientSpan = 4, 6
	// gradientTiles is the number of tiles that are summed before the gradient in memory is updated.
	gradientTiles = 96
	// visitProducts is the cost of that update for each transformed weight, in products.
	visitProducts = 10
)

var (
	// filterMatrix is G, and filterMatrixT its transpose. Half of the last row's factor is in outputMatrix, which is A.
	filterMatrix, filterMatrixT = func() (g, transposed []float32) {
		transposed = make([]float32, 3*gradientSpan)
		for i, row := range filters[gradientSize] {
			for j, factor := range row {
				transposed[j*gradientSpan+i] = float32(factor) / filterScales[gradientSize]
				g = append(g, transposed[j*gradientSpan+i])
			}
		}
		return g, transposed
	}()
	outputMatrix = []float32{1, 0, 0, 0, 1, 1, 1, 1, 1, -1, 1, -1, 1, 2, 4, 8, 1, -2, 4, -8, 0, 0, 0, 2}
)

// forGradient gives l in the form of Winograd's that gradients use, or nil.
func (l *Layout) forGradient(set *tile.Set, axes []graph.Axis) *Layout {
	i := slices.IndexFunc(set.Winograd, func(w *tile.Winograd) bool { return w.Size == gradientSize })
	if i < 0 {
		return nil
	}
	return l.transformed(set.Winograd[i], axes)
}

// fastestForWeights gives whichever of l and its Winograd form should find the gradient of the weights sooner.
func (l *Layout) fastestForWeights(set *tile.Set, batch int, axes []graph.Axis) *Layout {
	fast := l.forGradient(set, axes)
	if fast == nil {
		return l
	}
	visit := float64(fast.steps*fast.Slots) * visitProducts / float64(l.Family.PerCycle)
	if float64(batch)*(l.arithmetic(axes)-fast.arithmetic(axes)*(1+visitProducts/float64(gradientTiles))) < visit {
		return l
	}
	return fast
}

// winogradGradient says where the rest of a block's work stands in a thread's scratch memory, after what its plan uses.
type winogradGradient struct {
	*winogradPlan
	part       part
	tileSteps  []int32
	rows       map[int][]tile.Pixel // by the width of the panel
	sums, size int                  // offsets
}

func newWinogradGradient(l *Layout, g *grid, axes []graph.Axis) *winogradGradient {
	w := &winogradGradient{part: part{grid: g}, sums: g.stageSize + overreadSlack, rows: map[int][]tile.Pixel{}}
	w.winogradPlan = newWinogradPlan(l, g, axes, &w.sums)
	w.sums += w.productPitch // for the row that keeps the positions of dy out of each other's cache sets
	w.size = w.sums + w.positions()*4*winogradChannels*l.Panels[0].Kernel.Columns
	for _, t := range w.tiles {
		w.tileSteps = append(w.tileSteps, t.Src)
	}
	for _, k := range l.Family.Kernels {
		for i := range int32(winogradChannels) {
			w.rows[k.Columns] = append(w.rows[k.Columns], tile.Pixel{Src: 4 * i, Dst: 4 * i * int32(k.Columns)})
		}
	}
	return w
}

// addTiles does the work of a block that has been staged, for some panels. The first block of a share overwrites dw.
func (w *WeightGradient) addTiles(wk *worker, dw []float32, panels []Panel, first bool) {
	l, p := w.layout, w.winograd
	p.transformInput(wk)
	c := &wk.call
	*c = tile.Call{Bias: unsafe.Pointer(&noBias), Mode: tile.Sums, Steps: p.tileSteps[:len(wk.pixels)*p.dilation]}
	sums := rawbytes.View[float32](wk.scratch[p.sums:])
	for i := range panels {
		panel := &panels[i]
		width := panel.Kernel.Columns
		run, pitch := winogradChannels*width, (len(c.Steps)+1)*width
		w.transformOutputs(wk, panel, sums, pitch)
		for k := 0; k < l.sumLength(); k += winogradChannels {
			inputs := wk.scratch[p.inputs+k/l.In*p.positions()*p.channelBytes+4*(k%l.In):]
			for position := range p.positions() {
				c.Src, c.Dst, c.Columns = unsafe.Pointer(&inputs[position*p.channelBytes]), unsafe.Pointer(&sums[position*run]), width
				wk.sweep(panel.Kernel, p.rows[width], wk.scratch[p.products+4*position*pitch:], len(c.Steps), 4*width)
			}
			w.untransformFilters(dw[(k/l.In*p.taps()*l.In+k%l.In)*l.Out+panel.First:], sums, panel, first)
		}
	}
}

// transformOutputs leaves A·dy of each tile among the products, as weights for each position that are pitch floats apart.
func (w *WeightGradient) transformOutputs(wk *worker, panel *Panel, scratch []float32, pitch int) {
	p, width, list := w.winograd, panel.Kernel.Columns, &wk.outputs
	p.listOutputs(wk, 4*width)
	dy, products := w.dy[wk.block.dst/4+panel.First:], rawbytes.View[float32](wk.scratch[p.products:])
	row := gradientSpan * width
	for t := range len(wk.pixels) * p.dilation {
		pixels := list.pixels[list.starts[t]:list.starts[t+1]]
		if len(pixels) < gradientSize*p.down(gradientSize) || panel.Count < width {
			clear(scratch[:p.down(gradientSize)*row])
		}
		for _, pixel := range pixels {
			copy(scratch[(pixel.Src-p.tiles[t].Dst)/4:][:panel.Count], dy[pixel.Dst/4:])
		}
		if p.axes == 2 {
			w.floats.Mix4To6(scratch, scratch, outputMatrix, gradientSize*width, row, row)
		}
		for y := range p.down(gradientSpan) {
			w.floats.Mix4To6(products[y*gradientSpan*pitch+t*width:], scratch[y*row:], outputMatrix, width, pitch, width)
		}
	}
}

// untransformFilters applies Gᵀ to the sums of some input channels, and puts the result in dw.
func (w *WeightGradient) untransformFilters(dw, sums []float32, panel *Panel, first bool) {
	p, width, tap := w.winograd, panel.Kernel.Columns, w.layout.In*w.layout.Out
	run, last := winogradChannels*width, w.floats.Mix6Onto3
	if first {
		last = w.floats.Mix6To3
	}
	if row := gradientSpan * run; p.axes == 2 {
		w.floats.Mix6To3(sums, sums, filterMatrixT, row, row, row)
	}
	for y := range p.down(3) {
		for i := range winogradChannels {
			last(dw[3*y*tap+i*w.layout.Out:], sums[y*gradientSpan*run+i*width:], filterMatrixT, panel.Count, tap, run)
		}
	}
}
