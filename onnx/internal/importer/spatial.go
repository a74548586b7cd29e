package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// pool places a pooling. A maximum only picks among its inputs, so it takes raw codes too.
func (c *call) pool(op graph.Op, attrs graph.Attrs, x *value) (*value, error) {
	apply := func(x *value) (*value, error) {
		if op == graph.MaxPool || op == graph.GlobalMaxPool {
			return c.move(op, attrs, x)
		}
		return c.compute(op, attrs, x)
	}
	if c.integer("channels_last", 0) != 0 {
		return c.channelsFirst(x, apply)
	}
	return apply(x)
}

func pooling(op graph.Op) builder {
	return func(c *call) (*value, error) {
		window, err := c.window(c.integers("kernel_shape"))
		if err != nil {
			return nil, err
		}
		return c.pool(op, graph.Attrs{Window: window, CountPad: c.integer("count_include_pad", 0) != 0}, c.in[0])
	}
}

func globalPooling(op graph.Op) builder {
	return func(c *call) (*value, error) { return c.pool(op, graph.Attrs{}, c.in[0]) }
}

// reducing imports a reduction as a global pooling, with the kept axes moved to the front.
func reducing(op graph.Op) builder {
	return func(c *call) (*value, error) {
		x, axes := c.in[0], c.list("axes", c.arrays(nominal), 1)
		if _, err := c.fixed(c.input(1), "axes"); err != nil {
			return nil, err
		}
		if len(axes) == 0 {
			if c.integer("noop_with_empty_axes", 0) != 0 {
				return x, nil
			}
			axes = wire.Sequence(0, x.rank())
		}
		reduced, err := axisSet(axes, x.rank())
		if err != nil {
			return nil, err
		}
		kept := slices.DeleteFunc(wire.Sequence(0, x.rank()), func(axis int) bool { return reduced[axis] })
		gone := slices.DeleteFunc(wire.Sequence(0, x.rank()), func(axis int) bool { return !reduced[axis] })
		if len(kept) > 2 && c.steady(func(p probe) int { return graph.Elements(wire.Permuted(x.shapes[p], gone)) }) {
			return c.reduceByWindow(op, x, kept, gone)
		}
		y, err := c.helper("transpose").permute(x, slices.Concat(kept, gone))
		if err == nil && len(kept) != 2 {
			y, err = c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) {
				front := append(wire.Permuted(x.shapes[p], kept), 1)
				return []int{front[0], graph.Elements(front[1:]), graph.Elements(wire.Permuted(x.shapes[p], gone))}, nil
			})
		}
		if err == nil {
			y, err = c.pool(op, graph.Attrs{}, y)
		}
		if err != nil {
			return nil, err
		}
		return c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) {
			if c.integer("keepdims", 1) == 0 {
				return wire.Permuted(x.shapes[p], kept), nil
			}
			shape := slices.Clone(x.shapes[p])
			for _, axis := range gone {
				shape[axis] = 1
			}
			return shape, nil
		})
	}
}

// reduceByWindow reduces axes of a fixed size with a window that covers them, which leaves the sizes
// of the other axes free.
func (c *call) reduceByWindow(op graph.Op, x *value, kept, gone []int) (*value, error) {
	order := wire.Sequence(0, x.rank())
	if gone[0] < 2 || c.integer("keepdims", 1) == 0 {
		order = slices.Concat(kept, gone)
	}
	window := &graph.Window{Size: wire.Ones(x.rank() - 2)}
	for _, axis := range gone {
		window.Size[slices.Index(order, axis)-2] = x.shapes[nominal][axis]
	}
	y, err := c.helper("transpose").permute(x, order)
	if err = errors.Join(err, window.Validate()); err == nil {
		windowed := map[graph.Op]graph.Op{graph.GlobalMaxPool: graph.MaxPool, graph.GlobalAvgPool: graph.AvgPool}
		y, err = c.pool(windowed[op], graph.Attrs{Window: window}, y)
	}
	switch {
	case err != nil:
		return nil, err
	case c.integer("keepdims", 1) != 0:
		return c.helper("transpose").permute(y, wire.Inverse(order))
	}
	return c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) { return wire.Permuted(x.shapes[p], kept), nil })
}

func buildDepthToSpace(c *call) (*value, error) {
	block, mode := c.integer("blocksize", 0), c.text("mode", "DCR")
	if block < 1 || mode != "DCR" && mode != "CRD" {
		return nil, fmt.Errorf("it needs a block size above 0 and the mode DCR or CRD, not %d and %q", block, mode)
	}
	return c.move(graph.PixelShuffle, graph.Attrs{Block: block, BlocksFirst: mode == "DCR"}, c.in[0])
}

func buildResize(c *call) (*value, error) {
	x := c.in[0]
	r, err := c.resampling()
	if err = errors.Join(err, c.settings()); err != nil {
		return nil, err
	}
	if x.rank() < 3 {
		return nil, fmt.Errorf("shape %v has no spatial axis", x.shapes[nominal])
	}
	factors, sizes, err := c.resizeTarget(x)
	if err != nil {
		return nil, err
	}
	first, last := resizedAxes(factors)
	if factors[0] != 1 || first == 1 && factors[last] != 1 {
		return nil, fmt.Errorf("only spatial axes can be resized, and its factors are %v", factors)
	}
	if r.Factors = factors[first:last]; sizes != nil {
		r.Factors, r.Sizes = nil, sizes[first:last]
	}
	if c.opset < 11 && r.Sampling == graph.Floor && slices.Min(factors) < 1 {
		if slices.Max(factors) > 1 {
			return nil, errors.New("growing one axis and shrinking another needs opset 11 or later")
		}
		r.Sampling = graph.Ceil
	}
	apply := func(x *value) (*value, error) {
		if r.Sampling == graph.Interpolate {
			return c.compute(graph.Resize, graph.Attrs{Resize: r}, x)
		}
		return c.move(graph.Resize, graph.Attrs{Resize: r}, x)
	}
	if first == 1 {
		return c.channelsFirst(x, apply)
	}
	return apply(x)
}

// resizedAxes gives the range of the spatial axes, which in a channels-last tensor begins at 1.
func resizedAxes(factors []float32) (first, end int) {
	if factors[1] != 1 {
		return 1, len(factors) - 1
	}
	return 2, len(factors)
}

func (c *call) resampling() (*graph.Resampling, error) {
	r := &graph.Resampling{Sampling: graph.Floor, Alignment: graph.Asymmetric}
	if c.opset >= 11 {
		r.Sampling = graph.Sampling(c.text("nearest_mode", string(graph.RoundDown)))
		r.Alignment = graph.Alignment(c.text("coordinate_transformation_mode", string(graph.HalfPixel)))
	}
	switch mode := c.text("mode", "nearest"); mode {
	case "nearest":
	case "linear", "bilinear":
		r.Sampling = graph.Interpolate
	default:
		return nil, fmt.Errorf("the mode %q is not supported; use nearest or linear", mode)
	}
	// The floor of (i + 0.5)/factor, which TensorFlow's converter asks for, is a half pixel rounded up.
	if r.Alignment == "tf_half_pixel_for_nn" && r.Sampling == graph.Floor {
		r.Alignment, r.Sampling = graph.HalfPixel, graph.RoundUp
	}
	if c.integer("antialias", 0) != 0 || c.text("keep_aspect_ratio_policy", "stretch") != "stretch" {
		return nil, errors.New("antialias and keep_aspect_ratio_policy are not supported")
	}
	return r, nil
}

// resizeTarget gives the factor of every axis, and the sizes too if those are what is fixed. Sizes
// that follow the input become factors.
func (c *call) resizeTarget(x *value) (factors []float32, sizes []int, err error) {
	axes, rank := c.integers("axes"), x.rank()
	if axes == nil {
		axes = wire.Sequence(0, rank)
	}
	if _, err := axisSet(axes, rank); err != nil {
		return nil, nil, err
	}
	factors = slices.Repeat([]float32{1}, rank)
	stated := c.input(3)
	if stated == nil || stated.known[nominal].Len() == 0 {
		list, err := c.resizeFactors()
		if err != nil {
			return nil, nil, err
		}
		if len(list) != len(axes) {
			return nil, nil, fmt.Errorf("it needs %d scales or sizes", len(axes))
		}
		for i, axis := range axes {
			factors[(axis+rank)%rank] = list[i]
		}
		return factors, nil, nil
	}
	to, err := c.shapesAtProbes(func(p probe) ([]int, error) {
		shape, list := slices.Clone(x.shapes[p]), stated.known[p].Ints()
		if len(list) != len(axes) {
			return nil, fmt.Errorf("it needs %d sizes, not %v", len(axes), list)
		}
		for i, axis := range axes {
			shape[(axis+rank)%rank] = list[i]
		}
		return shape, nil
	})
	if err != nil {
		return nil, nil, err
	}
	steady, proportional := true, true
	for axis := range factors {
		factors[axis] = float32(to[nominal][axis]) / float32(x.shapes[nominal][axis])
	}
	first, end := resizedAxes(factors)
	for axis := first; axis < end; axis++ {
		steady = steady && c.steady(func(p probe) int { return to[p][axis] })
		proportional = proportional && c.always(func(p probe) bool {
			return float64(x.shapes[p][axis])*float64(factors[axis]) == float64(to[p][axis])
		})
	}
	switch {
	case steady:
		return factors, to[nominal], nil
	case proportional:
		return factors, nil, nil
	}
	return nil, nil, errVaries
}

// resizeFactors finds the scales, which nearly every opset has moved.
func (c *call) resizeFactors() ([]float32, error) {
	if a := c.attribute("scales"); a != nil {
		return a.GetFloats(), nil
	}
	if c.opset < 7 {
		return []float32{1, 1, c.float("height_scale", 0), c.float("width_scale", 0)}, nil
	}
	scales, err := c.fixed(c.input(1+int(wire.Truth(c.opset >= 11))), "scales")
	if scales == nil {
		return nil, err
	}
	return scales.Floats(), nil
}
