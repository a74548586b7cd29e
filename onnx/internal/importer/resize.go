package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

func buildResize(c *call) *value {
	x := c.in[0]
	r := c.resampling()
	if x.rank() < 3 {
		refusef("shape %v has no spatial axis", x.shape.Ints())
	}
	target, bySize := c.resizeTarget(x)
	ratios := make([]float64, len(target))
	for axis, e := range target {
		if ratios[axis] = e.Value; bySize {
			ratios[axis] /= x.shape[axis].Value
		}
	}
	// In a channels-last tensor the spatial axes begin at 1.
	first, end := 2, x.rank()
	if stays := func(axis int) bool {
		return ratios[axis] == 1 && (!target[axis].Varies() || bySize && target[axis].Same(x.shape[axis]))
	}; ratios[1] != 1 || !stays(1) && stays(end-1) {
		first, end = 1, end-1
	}
	if ratios[0] != 1 || first == 1 && ratios[end] != 1 {
		refusef("only spatial axes can be resized, and its factors are %v", ratios)
	}
	if c.opset < 11 && r.Sampling == graph.Floor && slices.Min(ratios) < 1 {
		if slices.Max(ratios) > 1 {
			refusef("growing one axis and shrinking another needs opset 11 or later")
		}
		r.Sampling = graph.Ceil
	}
	if target = target[first:end]; bySize {
		c.holdResized(target, x.shape[first:end])
		r.Sizes = target.Ints()
	} else {
		target = copiedIfEqual(target, x.shape[first:end])
		for _, e := range target {
			r.Factors = append(r.Factors, float32(e.Value))
		}
	}
	apply := func(x *value) *value {
		if !r.Sampling.IsNearest() {
			return c.compute(graph.Resize, graph.Attrs{Resize: r, Sizes: target.Texts()}, x)
		}
		return c.move(graph.Resize, graph.Attrs{Resize: r, Sizes: target.Texts()}, x)
	}
	if first == 1 {
		return c.channelsFirst(x, apply)
	}
	return apply(x)
}

// copiedIfEqual gives factors that are 1 if they change no size, since ONNX Runtime and PyTorch then copy.
func copiedIfEqual(factors, from size.Shape) size.Shape {
	equal := one
	for i, factor := range factors {
		if factor.Varies() || factor.Value < 1 || factor.Value >= 2 {
			return factors
		}
		equal = size.Min(equal, size.Equal(graph.Scaled(from[i], factor), from[i]))
	}
	factors = slices.Clone(factors)
	for i := range factors {
		factors[i] = size.If(equal, one, factors[i])
	}
	return factors
}

// holdResized refuses other sizes of an input if a result is resized to the very sizes that the file fixes for it,
// which the exporter has most likely written in place of "the size of the input".
func (c *call) holdResized(target, from size.Shape) {
	for _, in := range c.inputs {
		for first := 1; first+len(target) <= len(in) && !target.Varies() && c.notes.Version == 0; first++ {
			if own := in[first:][:len(target)]; slices.Equal(own.Ints(), target.Ints()) && !own.Same(from) {
				for _, e := range slices.DeleteFunc(slices.Clone(own), func(e size.Expr) bool { return !c.onlyFixed(e) }) {
					c.hold(e, fmt.Sprintf("has the size %v written into it", target.Ints()))
				}
			}
		}
	}
}

func (c *call) resampling() *graph.Resampling {
	r := &graph.Resampling{Sampling: graph.Floor, Alignment: graph.Asymmetric}
	if c.opset >= 11 {
		r.Sampling = graph.Sampling(c.text("nearest_mode", string(graph.RoundDown)))
		r.Alignment = graph.Alignment(c.text("coordinate_transformation_mode", string(graph.HalfPixel)))
	}
	switch mode := c.text("mode", "nearest"); mode {
	case "nearest":
	case "linear", "bilinear":
		r.Sampling = graph.Interpolate
	case "cubic":
		r.Sampling, r.CubicA, r.ExcludeOutside = graph.Cubic, c.float("cubic_coeff_a", -0.75), c.integer("exclude_outside", 0) != 0
	default:
		refusef("the mode %q is not supported; use nearest, linear or cubic", mode)
	}
	// The floor of (i + 0.5)/factor, which TensorFlow's converter asks for, is a half pixel rounded up.
	if r.Alignment == "tf_half_pixel_for_nn" && r.Sampling == graph.Floor {
		r.Alignment, r.Sampling = graph.HalfPixel, graph.RoundUp
	}
	if c.integer("antialias", 0) != 0 || c.text("keep_aspect_ratio_policy", "stretch") != "stretch" {
		refusef("antialias and keep_aspect_ratio_policy are not supported")
	}
	return r
}

// resizeTarget gives the size of every axis of the result if the file states those, and otherwise its factor.
func (c *call) resizeTarget(x *value) (target size.Shape, bySize bool) {
	axes := c.integers("axes")
	if axes == nil {
		axes = wire.Sequence(0, x.rank())
	}
	must(axisSet(axes, x.rank()))
	list := c.sizes("sizes", 3)
	if target, bySize = slices.Clone(x.shape), len(list) > 0; !bySize {
		target = ones(x.rank())
		list = c.resizeFactors()
	}
	if len(list) != len(axes) {
		refusef("it needs %d scales or sizes", len(axes))
	}
	for i, axis := range axes {
		target[axisIn(axis, target)] = list[i]
	}
	return target, bySize
}

// resizeFactors finds the scales, which nearly every opset has moved.
func (c *call) resizeFactors() (factors size.Shape) {
	scales := c.input(1 + int(wire.Truth(c.opset >= 11)))
	if a := c.attribute("scales"); a != nil {
		scales = constant(wire.FloatVector(a.GetFloats()...))
	} else if c.opset < 7 {
		scales = constant(wire.FloatVector(1, 1, c.float("height_scale", 0), c.float("width_scale", 0)))
	}
	if scales.isComputed() {
		c.refuseComputed(scales, "scales")
	}
	for i := 0; scales != nil && i < min(scales.known.Len(), graph.MaxRank+1); i++ {
		factors = append(factors, scales.at(i))
	}
	return factors
}

func buildGridSample(c *call) *value {
	mode := strings.TrimPrefix(c.text("mode", "linear"), "bi") // as it was before opset 20
	r := &graph.Resampling{Sampling: graph.Sampling(mode), Alignment: graph.HalfPixel}
	if mode == "nearest" {
		r.Sampling = graph.RoundEven
	}
	if c.integer("align_corners", 0) != 0 {
		r.Alignment = graph.AlignCorners
	}
	outside := map[string]graph.PadMode{"zeros": graph.Constant, "border": graph.Replicate, "reflection": graph.Reflect}[c.text("padding_mode", "zeros")]
	return c.compute(graph.GridSample, graph.Attrs{Resize: r, Pad: &graph.Padding{Mode: outside}}, c.in[:2]...)
}
