package tiling

import (
	"math"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/pass"
)

// WeightGradient computes the gradient of a float convolution's weights. It is the convolution
// itself with the tables exchanged: rows of the weights are the pixels, pixels are the steps, and a
// panel of the output's gradient stands for the weights.
type WeightGradient struct {
	layout *Layout
	parts  []gradientPart
	// winograd is set, in place of the tables of the parts, if the layout is in that form.
	winograd *winogradGradient
	floats   *pass.Floats
	// Threads take shares of the panels or, when the weights are few, shares of the blocks, which
	// they sum apart. Either way the order of every sum is fixed.
	panelShares int
	partial     [][]float32

	task    func(thread, index int)
	workers []worker
	team    *kernels.Team
	source  Source
	dy      []float32
}

type gradientPart struct {
	*grid
	rows   []tile.Pixel
	pixels []int32
}

const (
	// gradientPixels is the number of pixels that are summed in registers before the gradient in memory is updated.
	gradientPixels = 256
	// A depthwise sum uses each input only a few times, so its blocks stay near the first-level cache.
	depthwiseGradientBytes = 64 << 10
)

// NewWeightGradient plans for a batch. The layout is in a float family of the set.
func NewWeightGradient(l *Layout, set *tile.Set, floats *pass.Floats, batch int, axes []graph.Axis, threads int) (*WeightGradient, error) {
	if l.FanIn()*l.Out > math.MaxInt32/4 {
		return nil, errTooLarge
	}
	l = l.fastestForWeights(set, batch, axes)
	w := &WeightGradient{layout: l, floats: floats, panelShares: 1}
	w.task = w.runTask
	budget, pixels := maxBlockBytes, 0
	if l.Family.Depthwise {
		budget = depthwiseGradientBytes
	}
	for i := range l.phases {
		p := &l.phases[i]
		g := newGrid(l, p, batch, axes, 4)
		if g == nil || p.steps == 0 {
			continue
		}
		if l.winograd != nil {
			most := gradientTiles / l.winograd.dilation
			g.cutBlocks(min(most, max(ceilDiv(g.outputs(), max(threads, 1)), most/2)), math.MaxInt32)
		} else {
			g.cutBlocks(gradientPixels, budget)
		}
		if err := g.address(true); err != nil {
			return nil, err
		}
		if l.winograd != nil {
			w.winograd = newWinogradGradient(l, g, axes)
		}
		part := gradientPart{grid: g}
		for step, offset := range g.offsets(p) {
			part.rows = append(part.rows, tile.Pixel{Src: offset, Dst: p.rows[step] * int32(4*l.Out)})
		}
		for _, pixel := range g.pixels {
			part.pixels = append(part.pixels, pixel.Src)
		}
		w.parts, pixels = append(w.parts, part), pixels+g.outputs()
	}
	w.partial = make([][]float32, 1)
	if l.FanIn() > pixels/4 && len(l.Panels) >= threads {
		w.panelShares = max(threads, 1)
		return w, nil
	}
	for range threads - 1 {
		w.partial = append(w.partial, kernels.Aligned[float32](l.FanIn()*l.Out))
	}
	return w, nil
}

// Kernel names the kernel that does most of the work.
func (w *WeightGradient) Kernel() string { return w.layout.Kernel() }

// Run overwrites dw, in kernel order. The caller has checked the sizes.
func (w *WeightGradient) Run(team *kernels.Team, dw, dy []float32, x Source) {
	if len(w.workers) < team.Threads() {
		w.workers = make([]worker, team.Threads())
	}
	w.team, w.source, w.dy, w.partial[0] = team, x, dy, dw
	team.Run(w.panelShares*len(w.partial), w.task)
	for _, partial := range w.partial[1:] {
		for i, v := range partial {
			dw[i] += v
		}
	}
}

func (w *WeightGradient) runTask(thread, index int) {
	l, wk := w.layout, &w.workers[thread]
	panelShare, blockShare, blockShares := index%w.panelShares, index/w.panelShares, len(w.partial)
	panels := l.Panels[panelShare*len(l.Panels)/w.panelShares : (panelShare+1)*len(l.Panels)/w.panelShares]
	dw, c := w.partial[blockShare], &wk.call
	*c = tile.Call{Bias: unsafe.Pointer(&noBias), Lo: float32(math.Inf(-1)), Hi: float32(math.Inf(1))}
	// With one phase, a share's first block writes every row; otherwise some may never be written.
	c.Mode = tile.Store
	if len(l.phases) > 1 || len(w.parts) == 0 || w.parts[0].blocks < blockShares {
		c.Mode = tile.Accumulate
		first, last := panels[0], panels[len(panels)-1]
		for row := range l.FanIn() {
			clear(dw[row*l.Out+first.First : row*l.Out+last.First+last.Count])
		}
	}
	for i := range w.parts {
		pt := &w.parts[i]
		panelBytes := len(pt.pixels) * len(noBias) * 4
		scratch := w.team.Scratch(thread, panelBytes+pt.stageSize+overreadSlack)
		for b := blockShare * pt.blocks / blockShares; b < (blockShare+1)*pt.blocks/blockShares; b++ {
			if pt.locate(&wk.block, b); w.winograd != nil {
				wk.part, wk.scratch = &w.winograd.part, w.team.Scratch(thread, w.winograd.size)
				wk.src = wk.read(pt.grid, &w.source, wk.scratch)
				w.addTiles(wk, dw, panels, c.Mode == tile.Store)
				continue
			}
			src := wk.read(pt.grid, &w.source, scratch[panelBytes:])
			c.Steps = pt.pixels[:len(wk.pixels)]
			for j := range panels {
				panel := &panels[j]
				stepBytes := 4 * panel.Kernel.Columns
				gathered := scratch[:len(wk.pixels)*stepBytes]
				gather(gathered, rawbytes.View[byte](w.dy)[wk.block.dst+4*panel.First:], wk.pixels, stepBytes, 4*panel.Count)
				c.Src, c.Dst, c.Columns = unsafe.Add(src, 4*panel.sourceChannel), unsafe.Pointer(&dw[panel.First]), panel.Count
				wk.sweep(panel.Kernel, pt.rows, gathered, len(c.Steps), stepBytes)
			}
			c.Mode = tile.Accumulate
		}
	}
}

// gather copies `used` bytes of each pixel to rows of `pitch` bytes.
func gather(dst, src []byte, pixels []tile.Pixel, pitch, used int) {
	if used < pitch {
		clear(dst) // stale bytes could be denormal floats, which are slow
	}
	for i, p := range pixels {
		copy(dst[i*pitch:], src[p.Dst:][:used])
	}
}
