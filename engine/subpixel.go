package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// narrowOutputs is the most output channels that leave most of a tile empty.
const narrowOutputs = 4

// asSubpixel makes a 1×1 convolution, to be followed by a pixel shuffle, of an integer layer that upsamples
// into few channels of floats with windows that do not overlap. That widens its input once, and fills its tiles.
func (w *weights) asSubpixel() {
	n, g, stored := w.node, &w.geometry, w.stored
	if !g.Transposed || g.Groups != 1 || g.Out > narrowOutputs || stored.DType != graph.I8 || n.Type().IsCodes() || !tilesOutput(n.Window) {
		return
	}
	taps := g.Taps()
	w.stored = &graph.Tensor{Int8s: make([]int8, len(stored.Int8s)), Scales: repeatEach(stored.Scales, taps), Zeros: repeatEach(stored.Zeros, taps)}
	for i, code := range stored.Int8s {
		w.stored.Int8s[(i/taps/g.In*taps+i%taps)*g.In+i/taps%g.In] = code
	}
	w.bias, w.block = &graph.Tensor{Int32s: repeatEach(w.bias.Int32s, taps)}, n.Window.Size[0]
	g.Window, g.Out, g.Transposed = graph.Window{Size: slices.Repeat([]int{1}, len(n.Window.Size))}, g.Out*taps, false
}

// tilesOutput reports whether the windows of a transposed convolution are cubes that lie side by side.
func tilesOutput(w *graph.Window) bool {
	for i, size := range w.Size {
		if a := w.Axis(i); size != w.Size[0] || a.Stride != size || a.Dilation != 1 || a.Before != 0 || a.After != 0 {
			return false
		}
	}
	return w.Size[0] > 1 && !slices.ContainsFunc(w.Extra, func(extra int) bool { return extra != 0 })
}

func repeatEach[T any](values []T, count int) (repeated []T) {
	for _, v := range values {
		repeated = append(repeated, slices.Repeat([]T{v}, count)...)
	}
	return repeated
}
