package reference

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// tap is a position under a window: its place in the kernel and in one plane of the input.
type tap struct{ kernel, input int }

// windows gives, for each position of an output plane, the taps that fall inside the input, and how
// many fall inside the input or its padding.
func (c call) windows() (inside [][]tap, padded []int) {
	spatial := c.in[0].Shape[2:]
	window := c.Window
	switch c.Op {
	case graph.Linear:
		window = &graph.Window{Size: slices.Repeat([]int{1}, len(spatial))}
	case graph.GlobalMaxPool, graph.GlobalAvgPool:
		window = &graph.Window{Size: spatial}
	}
	axes, _ := window.Axes(spatial, c.Op == graph.ConvTranspose) // the node has a shape, so it fits
	source := make([]int, len(axes))
	each(c.shape[2:], func(at []int) {
		var taps []tap
		count := 0
		each(window.Size, func(k []int) {
			inInput, inPadding := true, true
			for i, a := range axes {
				source[i] = at[i]*a.Stride + k[i]*a.Dilation - a.Before
				if c.Op == graph.ConvTranspose {
					spread := at[i] + a.Before - k[i]*a.Dilation
					source[i], inInput = spread/a.Stride, inInput && spread%a.Stride == 0
				}
				inInput = inInput && source[i] >= 0 && source[i] < a.In
				inPadding = inPadding && source[i] < a.In+a.After
			}
			if inInput {
				taps = append(taps, tap{flat(window.Size, k), flat(spatial, source)})
			}
			if inPadding {
				count++
			}
		})
		inside, padded = append(inside, taps), append(padded, count)
	})
	return inside, padded
}

// plane gives the elements at an index of the first two axes.
func (v Value) plane(first, second int) []float64 {
	size := graph.Elements(v.Shape[2:])
	return v.Data[(first*v.Shape[1]+second)*size:][:size]
}

func convolve(c call) element {
	x, w := c.in[graph.SlotX], c.in[graph.SlotWeight]
	windows, _ := c.windows()
	perGroup, groups := w.Shape[1], x.Shape[1]/w.Shape[1]
	return func(at []int) float64 {
		out, taps := at[1], windows[flat(c.shape[2:], at)]
		first := out / (w.Shape[0] / groups) * perGroup
		var bias float64
		if c.Input(graph.SlotBias) != nil {
			bias = c.in[graph.SlotBias].Data[out]
		}
		if c.x == nil {
			for in := range perGroup {
				xs, ws := x.plane(at[0], first+in), w.plane(out, in)
				for _, t := range taps {
					bias += xs[t.input] * ws[t.kernel]
				}
			}
			return bias
		}
		weights := c.Inputs[graph.SlotWeight].Value
		acc, zw, sx := int64(bias), int64(0), 0.0
		if weights.Zeros != nil {
			zw = int64(weights.Zeros[out])
		}
		for in := range perGroup {
			xs, ws := x.plane(at[0], first+in), w.plane(out, in)
			input := gridAt(c.Inputs[graph.SlotX], []int{0, first + in})
			sx = max(sx, input.scale)
			for _, t := range taps {
				acc += (int64(xs[t.input]) - int64(input.zero)) * (int64(ws[t.kernel]) - zw)
			}
		}
		scale := f32(sx * float64(weights.Scales[out]))
		if c.y == nil {
			return f32(float64(acc)) * scale
		}
		y := gridAt(c.Node, at)
		return y.out(f32(float64(acc)) * f32(scale/y.scale))
	}
}

func maxPool(c call) element {
	windows, _ := c.windows()
	return func(at []int) float64 {
		top := math.Inf(-1)
		if c.x != nil {
			top = 0
		}
		for _, t := range windows[flat(c.shape[2:], at)] {
			top = max(top, c.in[0].plane(at[0], at[1])[t.input])
		}
		return c.y.moved(top, c.x)
	}
}

func avgPool(c call) element {
	windows, padded := c.windows()
	return func(at []int) float64 {
		position, sum := flat(c.shape[2:], at), 0.0
		for _, t := range windows[position] {
			sum += c.in[0].plane(at[0], at[1])[t.input]
		}
		inside := float64(len(windows[position]))
		count := max(inside, 1)
		if c.CountPad {
			count = float64(padded[position])
		}
		if c.y == nil {
			return sum / count
		}
		return c.y.out(f32(sum-inside*c.x.zero) * f32(c.x.scale/f32(c.y.scale*f32(count))))
	}
}

func resize(c call) element {
	if c.Resize.Sampling == graph.Cubic {
		return resizeCubic(c)
	}
	x := c.in[0]
	var samples [][]graph.Sample
	for axis, size := range x.Shape[2:] {
		samples = append(samples, c.Resize.Samples(axis, size))
	}
	// blend gives the value at an index whose axes up to this one count outputs, and the rest inputs.
	var blend func(at []int, axis int) float64
	blend = func(at []int, axis int) float64 {
		if axis < 2 {
			if c.x == nil {
				return x.at(at)
			}
			return x.at(at) - c.x.zero
		}
		s, low, high := samples[axis-2][at[axis]], slices.Clone(at), slices.Clone(at)
		low[axis], high[axis] = s.Low, s.High
		if s.Low == s.High {
			return blend(low, axis-1)
		}
		w := float64(s.Weight)
		return f32(f32(blend(low, axis-1)*f32(1-w)) + f32(blend(high, axis-1)*w))
	}
	return func(at []int) float64 {
		v := blend(at, len(at)-1)
		if c.y == nil {
			return v
		}
		return c.y.out(v * f32(c.x.scale/c.y.scale))
	}
}

func resizeCubic(c call) element {
	x := c.in[0]
	var taps [][][4]graph.Tap
	for axis, size := range x.Shape[2:] {
		taps = append(taps, c.Resize.Taps(axis, size))
	}
	return func(at []int) (sum float64) {
		each(slices.Repeat([]int{4}, len(taps)), func(which []int) {
			place, weight := slices.Clone(at), 1.0
			for axis, i := range which {
				tap := taps[axis][at[2+axis]][i]
				place[2+axis], weight = tap.Index, weight*float64(tap.Weight)
			}
			sum += weight * x.at(place)
		})
		return sum
	}
}
