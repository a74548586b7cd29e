package kernels

import "github.com/qatkit/qatkit/graph"

// Shape is the size of a batch, with all its spatial axes merged into one.
type Shape struct{ Batch, Pixels, Channels int }

// Elements gives the number of values in the batch.
func (s Shape) Elements() int { return s.Batch * s.Pixels * s.Channels }

// Pool is the geometry of a pooling of any spatial rank.
type Pool struct {
	Batch, Channels int
	// Axes is what graph.Window.Axes gives, with at least one axis.
	Axes []graph.Axis
	// CountPad makes an average divide by the taps on padding too.
	CountPad bool
}

// GlobalPool gives the pooling that leaves one pixel of each sample.
func GlobalPool(s Shape) Pool {
	whole := graph.Axis{In: s.Pixels, Out: 1, Size: s.Pixels, Stride: 1, Dilation: 1}
	return Pool{Batch: s.Batch, Channels: s.Channels, Axes: []graph.Axis{whole}}
}

// Shapes gives the sizes of the input and the output.
func (p Pool) Shapes() (in, out Shape) {
	in, out = Shape{p.Batch, 1, p.Channels}, Shape{p.Batch, 1, p.Channels}
	for _, a := range p.Axes {
		in.Pixels *= a.In
		out.Pixels *= a.Out
	}
	return in, out
}
