package nn

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Flatten merges all axes but the batch into one.
func Flatten() *Layer { return FlattenFrom(1) }

// FlattenFrom is torch.flatten with start_dim = axis.
func FlattenFrom(axis int) *Layer { return newLayer(graph.Flatten, graph.Attrs{Axis: axis}) }

// Reshape gives a new shape, batch included. A 0 keeps the size of that axis, and one -1 is inferred: Reshape(0, 16,
// -1) works for every batch size.
func Reshape(shape ...int) *Layer {
	rest := slices.Index(shape, -1)
	if len(shape) == 0 || slices.Min(shape) < -1 || slices.Contains(shape[rest+1:], -1) {
		return broken("Reshape", fmt.Errorf("the shape %v must have sizes, zeros and at most one -1", shape))
	}
	return newLayer(graph.Reshape, graph.Attrs{Dims: slices.Clone(shape)})
}

// Transpose makes axis i from the axis order[i] of its input, like PyTorch's permute.
func Transpose(order ...int) *Layer {
	return newLayer(graph.Transpose, graph.Attrs{Dims: slices.Clone(order)})
}

// Slice keeps start:end:step along an axis, as in Python. See End.
func Slice(axis, start, end, step int) *Layer {
	return newLayer(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: axis, Start: start, End: end, Step: step}}})
}

// Pad pads the last len(before) axes. Unlike F.pad, it lists them outermost first. A negative amount crops.
func Pad(mode PadMode, before, after []int) *Layer {
	return newLayer(graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: slices.Clone(before), After: slices.Clone(after), Mode: mode}})
}

// ConstantPad is Pad with a constant fill value.
func ConstantPad(fill float32, before, after []int) *Layer {
	l := Pad(Zeros, before, after)
	l.node.Pad.Fill = fill
	return built("ConstantPad", l, checkFinite("fill", fill))
}

// PixelShuffle is PyTorch's, in any rank: in 2d, (N, C·block², H, W) becomes (N, C, H·block, W·block).
func PixelShuffle(block int) *Layer { return newLayer(graph.PixelShuffle, graph.Attrs{Block: block}) }

// PixelUnshuffle undoes PixelShuffle.
func PixelUnshuffle(block int) *Layer {
	return newLayer(graph.PixelUnshuffle, graph.Attrs{Block: block})
}

// Sampling is the interpolation mode of Upsample and Resize.
type Sampling int

const (
	// Nearest repeats inputs, like PyTorch's "nearest".
	Nearest Sampling = iota
	// Interpolate is PyTorch's "linear", "bilinear" or "trilinear", by the rank of the input.
	Interpolate
	// InterpolateCorners is Interpolate with align_corners.
	InterpolateCorners
)

var samplings = map[Sampling]graph.Resampling{
	Nearest:            {Sampling: graph.Floor, Alignment: graph.Asymmetric},
	Interpolate:        {Sampling: graph.Interpolate, Alignment: graph.HalfPixel},
	InterpolateCorners: {Sampling: graph.Interpolate, Alignment: graph.AlignCorners},
}

// Upsample scales the spatial axes: by one factor in any rank, or by one for each axis.
func Upsample(sampling Sampling, factors ...float32) *Layer {
	r := samplings[sampling]
	r.Factors, r.CopiesEqual = append(r.Factors, factors...), slices.ContainsFunc(factors, func(f float32) bool { return f > 1 && f < 2 })
	return newLayer(graph.Resize, graph.Attrs{Resize: &r})
}

// Resize brings the spatial axes to the given sizes.
func Resize(sampling Sampling, sizes ...int) *Layer {
	r := samplings[sampling]
	r.Sizes = append(r.Sizes, sizes...)
	return newLayer(graph.Resize, graph.Attrs{Resize: &r})
}
