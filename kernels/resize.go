package kernels

import "github.com/qatkit/qatkit/graph"

// Resize is the geometry of a linear resize of any spatial rank.
type Resize struct {
	In, Out Shape
	Axes    []ResizeAxis
}

// ResizeAxis holds, for each output position, the offsets of its two neighbours in a sample of the
// input, and the weight of the higher.
type ResizeAxis struct {
	Lows, Highs []int
	Weights     []float32
}

// NewResize computes the source offsets and weights of a valid resampling, for an input with at least one spatial axis.
func NewResize(r *graph.Resampling, batch int, spatial []int, channels int) *Resize {
	g := &Resize{In: Shape{batch, graph.Elements(spatial), channels}, Out: Shape{batch, 1, channels}}
	for i, size := range spatial {
		var a ResizeAxis
		stride := graph.Elements(spatial[i+1:]) * channels
		for _, s := range r.Samples(i, size) {
			a.Lows, a.Highs, a.Weights = append(a.Lows, s.Low*stride), append(a.Highs, s.High*stride), append(a.Weights, s.Weight)
		}
		g.Axes = append(g.Axes, a)
		g.Out.Pixels *= len(a.Weights)
	}
	return g
}
