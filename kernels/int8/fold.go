package i8

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tiling"
)

// Few output channels leave most of a tile empty. Several neighbouring pixels are then folded into one, which has all their
// channels and a window that covers all of theirs. Channels-last memory is the same either way.

const (
	// A folded pixel has at most maxFoldedChannels, and a layer that is kept for folding at most maxFoldedFanIn.
	maxFoldedChannels, maxFoldedFanIn = 48, 1024
	// minFoldedPixels pay for packing again.
	minFoldedPixels = 256
)

// foldable gives a copy of the layer if a plan may want to fold it, and otherwise nil.
func (l Layer) foldable() *Layer {
	rank := len(l.Window.Size)
	if l.Mutable || l.Zeros != nil || l.Transposed || l.Groups > 1 || rank == 0 || l.Window.Axis(rank-1).Dilation > 1 ||
		2*l.Out > maxFoldedChannels || l.FanIn() > maxFoldedFanIn {
		return nil
	}
	l.InputChannels, l.Nominal = slices.Clone(l.InputChannels), nil
	if l.Output != nil {
		l.Output = new(*l.Output)
	}
	if l.Clip != nil {
		l.Clip = new(*l.Clip)
	}
	return new(l.folded(1))
}

// foldedConv gives the geometry alone. Its padding is left to the axes of the plan.
func foldedConv(c kernels.Conv, pixels int) kernels.Conv {
	w, last := graph.Window{}, len(c.Window.Size)-1
	for i := range c.Window.Size {
		a := c.Window.Axis(i)
		w.Size, w.Stride, w.Dilation = append(w.Size, a.Size), append(w.Stride, a.Stride), append(w.Dilation, a.Dilation)
	}
	w.Size[last] += (pixels - 1) * w.Stride[last]
	w.Stride[last] *= pixels
	c.Window, c.Out = w, c.Out*pixels
	return c
}

func (l Layer) folded(pixels int) Layer {
	f, along := l, l.Window.Axis(len(l.Window.Size)-1)
	f.Conv = foldedConv(l.Conv, pixels)
	f.Weights = make([]int8, f.FanIn()*f.Out)
	run, wideRun := along.Size*l.In, f.Window.Size[len(f.Window.Size)-1]*l.In
	for row := range l.FanIn() {
		for p := range pixels {
			copy(f.Weights[(row/run*wideRun+row%run+p*along.Stride*l.In)*f.Out+p*l.Out:], l.Weights[row*l.Out:][:l.Out])
		}
	}
	f.Scales = slices.Repeat(l.Scales, pixels)
	if l.Bias != nil {
		f.Bias = slices.Repeat(l.Bias, pixels)
	}
	if l.OutputChannels != nil {
		f.OutputChannels = slices.Repeat(l.OutputChannels, pixels)
	}
	return f
}

// fold gives the fastest form of c for these axes, which it changes to suit. A row must be a whole number of folded pixels.
func (c *Conv) fold(axes []graph.Axis) (*Conv, error) {
	l, outputs := c.narrow, 1
	for _, a := range axes {
		outputs *= a.Out
	}
	if l == nil || outputs < minFoldedPixels {
		return c, nil
	}
	along, best, least := &axes[len(axes)-1], 1, c.packed.CyclesPerPixel()
	for pixels := 2; pixels*l.Out <= maxFoldedChannels; pixels++ {
		if along.Out%pixels != 0 {
			continue
		}
		layout, err := tiling.NewLayout(foldedConv(l.Conv, pixels), c.packed.Family, 1)
		if err == nil && layout.CyclesPerPixel()/float64(pixels) < 0.95*least {
			best, least = pixels, layout.CyclesPerPixel()/float64(pixels)
		}
	}
	if best == 1 {
		return c, nil
	}
	along.Size, along.Stride, along.Out = along.Size+(best-1)*along.Stride, along.Stride*best, along.Out/best
	return Pack(c.isa, l.folded(best))
}
