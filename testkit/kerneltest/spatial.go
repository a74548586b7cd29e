package kerneltest

import (
	"testing"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// Pool lays a window over a batch.
func Pool(t testing.TB, w graph.Window, countPad bool, batch, channels int, spatial ...int) kernels.Pool {
	t.Helper()
	axes, err := w.Axes(spatial, false)
	if err != nil {
		t.Fatal(err)
	}
	return kernels.Pool{Batch: batch, Channels: channels, Axes: axes, CountPad: countPad}
}

// Pools lists poolings with every remainder of channels, random windows of every rank, and windows
// too large for one call.
func (t Trial) Pools() []kernels.Pool {
	pools := []kernels.Pool{
		kernels.GlobalPool(kernels.Shape{Batch: 2, Pixels: 49, Channels: 24}),
		kernels.GlobalPool(kernels.Shape{Batch: 1, Pixels: 720, Channels: 95}),
		Pool(t, graph.Window{Size: []int{2}, Before: []int{3}, After: []int{3}}, false, 2, 5, 4),
	}
	for _, channels := range Lengths() {
		pools = append(pools, Pool(t, graph.Window{Size: []int{3}, Before: []int{1}}, false, 1, channels, 4))
	}
	random := 8
	if !testing.Short() {
		random = 60
		pools = append(pools,
			Pool(t, graph.Window{Size: []int{3, 3}, Stride: []int{2, 2}, Same: graph.SameLower}, true, 2, 16, 45, 44),
			Pool(t, graph.Window{Size: []int{17, 18, 19}, Dilation: []int{1, 2, 1}, Before: []int{1, 1, 0}}, false, 1, 2, 17, 35, 20),
		)
	}
	for range random {
		w, spatial := graph.Window{Ceil: t.IntN(2) == 0}, []int{}
		for range 1 + t.IntN(3) {
			size, dilation := 1+t.IntN(3), 1+t.IntN(2)
			w.Size, w.Dilation, w.Stride = append(w.Size, size), append(w.Dilation, dilation), append(w.Stride, 1+t.IntN(3))
			w.Before, w.After = append(w.Before, t.IntN(size)), append(w.After, t.IntN(size))
			spatial = append(spatial, (size-1)*dilation+1+t.IntN(4))
		}
		pools = append(pools, Pool(t, w, t.IntN(2) == 0, 2, 1+t.IntN(6), spatial...))
	}
	return pools
}

// Window returns the positions of the inputs under output i of a pooling, and the divisor of their average.
func Window(g kernels.Pool, i int) (inputs []int, divisor int) {
	_, out := g.Shapes()
	pixel, span := i/g.Channels, out.Pixels
	inputs, divisor = []int{pixel / span}, 1
	for _, a := range g.Axes {
		span /= a.Out
		var inside []int
		counted := 0
		for k := range a.Size {
			x := pixel/span%a.Out*a.Stride + k*a.Dilation - a.Before
			if x >= 0 && x < a.In {
				inside = append(inside, x)
				counted++
			} else if g.CountPad && x < a.In+a.After {
				counted++
			}
		}
		var next []int
		for _, outer := range inputs {
			for _, x := range inside {
				next = append(next, outer*a.In+x)
			}
		}
		inputs, divisor = next, divisor*counted
	}
	for k := range inputs {
		inputs[k] = inputs[k]*g.Channels + i%g.Channels
	}
	return inputs, max(divisor, 1)
}

// Resize is a linear resize of a batch of two.
type Resize struct {
	*kernels.Resize
	samples [][]graph.Sample
	spatial []int
}

// Resizes lists resizes of every rank, up and down.
func (t Trial) Resizes() []Resize {
	var list []Resize
	add := func(channels int, from, to []int) {
		r := &graph.Resampling{Sizes: to, Sampling: graph.Interpolate, Alignment: []graph.Alignment{graph.HalfPixel, graph.AlignCorners}[t.IntN(2)]}
		c := Resize{Resize: kernels.NewResize(r, 2, from, channels), spatial: from}
		for axis, size := range from {
			c.samples = append(c.samples, r.Samples(axis, size))
		}
		list = append(list, c)
	}
	add(95, []int{2, 3}, []int{3, 4})
	add(3, []int{9}, []int{4})
	add(5, []int{2, 5, 3}, []int{3, 2, 5})
	if !testing.Short() {
		add(24, []int{11, 20}, []int{22, 37})
		add(16, []int{700}, []int{1500})
		for channels := 1; channels < 20; channels++ {
			add(channels, []int{1 + t.IntN(4), 1 + t.IntN(4)}, []int{1 + t.IntN(6), 1 + t.IntN(6)})
		}
	}
	return list
}

// At returns output i, from the values of the input.
func (r Resize) At(i int, input func(i int) float32) float32 {
	var along func(axis, pixel, offset, stride int) float32
	along = func(axis, pixel, offset, stride int) float32 {
		if axis < 0 {
			return input(pixel*stride + offset)
		}
		s, outer := r.samples[axis][pixel%len(r.samples[axis])], pixel/len(r.samples[axis])
		low := along(axis-1, outer, offset+s.Low*stride, stride*r.spatial[axis])
		high := along(axis-1, outer, offset+s.High*stride, stride*r.spatial[axis])
		return float32(low*(1-s.Weight)) + float32(high*s.Weight)
	}
	return along(len(r.spatial)-1, i/r.In.Channels, i%r.In.Channels, r.In.Channels)
}
