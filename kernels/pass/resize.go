package pass

import (
	"github.com/qatkit/qatkit/kernels"
)

// ResizeTasks checks the buffers of a resize, and gives the number of output pixels and how many
// make a task.
func ResizeTasks(g *kernels.Resize, dst, src int) (total, grain int) {
	CheckLengths(g.In.Elements(), src)
	CheckLengths(g.Out.Elements(), dst)
	// Each axis before the last doubles the rows that are read.
	return g.Out.Batch * g.Out.Pixels, max(Grain/max(g.In.Channels, 1)>>(len(g.Axes)-1), 1)
}

// Resize blends a part of the output pixels, a row of the last axis at a time.
//
// load gives len(scratch) floats of the input from a position on. place gives the memory for the output from a position
// on, and finish is called once that is written. load and place may return scratch, or the tensor itself.
func (k *Floats) Resize(p Part, g *kernels.Resize, load, place func(at int, scratch []float32) []float32, finish func(at int, floats []float32)) {
	last, channels := &g.Axes[len(g.Axes)-1], g.In.Channels
	width := len(last.Weights)
	rowSize := last.Highs[width-1] + channels
	rows, out := Scratch[float32, float32](p, len(g.Axes)*rowSize, min(width, p.Hi-p.Lo)*channels)
	for pixel := p.Lo; pixel < p.Hi; {
		first := pixel % width
		end := min(width, first+p.Hi-pixel)
		lo, hi := last.Lows[first], last.Highs[end-1]+channels
		r := rowBlender{k, g, rowSize, hi - lo}
		row := r.blend(len(g.Axes)-2, pixel/width, lo, rows[lo:], load)
		copy(rows[lo:hi], row) // nothing to do, unless the row is still in the input
		floats := place(pixel*channels, out[:(end-first)*channels])
		k.BlendPixels(floats, rows, last.Lows[first:end], last.Highs[first:end], last.Weights[first:end], channels)
		finish(pixel*channels, floats)
		pixel += end - first
	}
}

// rowBlender resizes along the axes before the last.
type rowBlender struct {
	kernels        *Floats
	geometry       *kernels.Resize
	stride, length int // of the rows in scratch
}

// blend gives a row that is resized along the axes up to the given one. Index counts such rows.
func (r rowBlender) blend(axis, index, offset int, scratch []float32, load func(int, []float32) []float32) []float32 {
	if axis < 0 {
		return load(index*r.geometry.In.Pixels*r.geometry.In.Channels+offset, scratch[:r.length])
	}
	a := &r.geometry.Axes[axis]
	i, outer := index%len(a.Weights), index/len(a.Weights)
	low := r.blend(axis-1, outer, offset+a.Lows[i], scratch, load)
	high := r.blend(axis-1, outer, offset+a.Highs[i], scratch[r.stride:], load)
	r.kernels.Blend(scratch[:r.length], low, high, a.Weights[i])
	return scratch[:r.length]
}
