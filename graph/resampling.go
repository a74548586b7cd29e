package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

var resamplingSpecs = map[Op]spec{
	Resize:     {unary, resampled, anyStage, checkResize, resizeShape, keepsPlanes, resizeForm, op.Apart, op.Plane, yes},
	GridSample: {binary, floats, anyStage, checkGridSample, gridSampleShape, keepsBatch, none, op.Apart, op.Sample, no},
}

// Alignment is ONNX's coordinate_transformation_mode: how output positions of a resize map to input positions.
type Alignment string

// The alignments. PyTorch's nearest mode is Asymmetric with Floor, and its linear modes HalfPixel.
const (
	Asymmetric       Alignment = "asymmetric"
	HalfPixel        Alignment = "half_pixel"
	PyTorchHalfPixel Alignment = "pytorch_half_pixel"
	AlignCorners     Alignment = "align_corners"
)

// Sampling is the interpolation mode of a resize.
type Sampling string

// The samplings: linear and cubic interpolation, and ONNX's four ways of picking the nearest input.
const (
	Interpolate Sampling = "linear"
	Cubic       Sampling = "cubic"
	Floor       Sampling = "floor"
	Ceil        Sampling = "ceil"
	RoundDown   Sampling = "round_prefer_floor"
	RoundUp     Sampling = "round_prefer_ceil"
	// RoundEven is how a GridSample picks it.
	RoundEven Sampling = "round_half_even"
)

// IsNearest reports whether s copies one input.
func (s Sampling) IsNearest() bool { return s != Interpolate && s != Cubic }

// Resampling resizes the spatial axes, by Factors or to Sizes. A single factor serves every axis.
type Resampling struct {
	Factors   []float32 `json:"factors,omitempty"`
	Sizes     []int     `json:"sizes,omitempty"`
	Sampling  Sampling  `json:"sampling"`
	Alignment Alignment `json:"alignment"`
	// CubicA is the coefficient of a cubic kernel: −0.75 in PyTorch and OpenCV, and −0.5 in TensorFlow and Pillow. With
	// ExcludeOutside its taps past an edge get no weight, instead of reading the edge.
	CubicA         float32 `json:"cubic_a,omitempty"`
	ExcludeOutside bool    `json:"exclude_outside,omitempty"`
	// CopiesEqual leaves an axis as it is if its factor does not change its size, as PyTorch does.
	CopiesEqual bool `json:"copies_equal,omitempty"`
}

// Sample is one output position of a resized axis: (1 − Weight)·input[Low] + Weight·input[High].
type Sample struct {
	Low, High int
	Weight    float32
}

// Scaled gives the size of an axis that is resized by a factor. Runtimes find it in float32.
func Scaled(axis, factor size.Expr) size.Expr {
	product := size.Apply("*", axis, factor)
	if !product.IsWhole() {
		product = size.Apply("f32", product)
	}
	return size.Apply("floor", product)
}

// scaled gives the size of a spatial axis after resizing, and its ratio to the size before.
func (r *Resampling) scaled(axis, before int) (int, float64) {
	if r.Sizes != nil {
		return r.Sizes[axis], float64(r.Sizes[axis]) / float64(before)
	}
	factor := float64(r.Factors[min(axis, len(r.Factors)-1)])
	after := Scaled(size.Of(before), size.Of(factor)).Int()
	if r.CopiesEqual && after == before {
		return after, 1
	}
	return after, factor
}

// positions gives, for each index of a resized spatial axis, where it lies on an input of the given size.
func (r *Resampling) positions(axis, size int) []float64 {
	count, factor := r.scaled(axis, size)
	positions, round := make([]float64, count), func(x float64) float64 { return x }
	if r.Sampling.IsNearest() { // which input is nearest can hang on the last bit, and PyTorch and ONNX Runtime find it in float32
		round = func(x float64) float64 { return float64(float32(x)) }
	}
	for i := range positions {
		var x float64
		switch {
		case r.Alignment == Asymmetric:
			x = float64(i) / round(factor)
		case count == 1 && r.Alignment != HalfPixel:
			x = 0
		case r.Alignment == AlignCorners:
			x = float64(i) * float64(size-1) / float64(count-1)
		default:
			x = round((float64(i)+0.5)/round(factor)) - 0.5
		}
		positions[i] = round(x)
	}
	return positions
}

// Samples gives the Sample of each output position, for an input axis of the given size. A cubic resize uses Taps
// instead.
func (r *Resampling) Samples(axis, size int) []Sample {
	positions := r.positions(axis, size)
	samples := make([]Sample, len(positions))
	for i, x := range positions {
		x = r.Sampling.snap(min(max(x, 0), float64(size-1)))
		samples[i] = Sample{int(x), int(math.Ceil(x)), float32(x - math.Floor(x))}
	}
	return samples
}

// Tap is one input index of an interpolation along an axis, and its weight.
type Tap struct {
	Index  int
	Weight float32
	// Slope is the derivative of Weight by the coordinate of a GridSample.
	Slope float32
}

// Taps is Samples for any mode, cubic included. Taps with the weight 0 must not be read.
func (r *Resampling) Taps(axis, size int) (all [][4]Tap) {
	if r.Sampling != Cubic {
		for _, s := range r.Samples(axis, size) {
			all = append(all, [4]Tap{{Index: s.Low, Weight: 1 - s.Weight}, {Index: s.High, Weight: s.Weight}})
		}
		return all
	}
	for _, x := range r.positions(axis, size) {
		var taps [4]Tap
		var sum float32
		for i := range taps {
			at := int(math.Floor(x)) - 1 + i
			if taps[i].Index = Replicate.Source(at, size); !r.ExcludeOutside || taps[i].Index == at {
				taps[i].Weight = cubicWeight(x-float64(at), float64(r.CubicA))
			}
			sum += taps[i].Weight
		}
		for i := 0; r.ExcludeOutside && i < len(taps); i++ {
			taps[i].Weight /= sum
		}
		all = append(all, taps)
	}
	return all
}

// cubicWeight is Keys' kernel at a distance of at most 2. The conversions keep Go from fusing products into sums.
func cubicWeight(distance, a float64) float32 {
	d := math.Abs(distance)
	if d <= 1 {
		return float32(float64((float64((a+2)*d)-a-3)*d*d) + 1)
	}
	return float32(a * (d - 1) * (d - 2) * (d - 2))
}

func (s Sampling) snap(x float64) float64 {
	switch s {
	case Floor:
		return math.Floor(x)
	case Ceil:
		return math.Ceil(x)
	case RoundDown:
		return math.Ceil(x - 0.5)
	case RoundUp:
		return math.Floor(x + 0.5)
	default:
		return x
	}
}

func checkResize(n *Node) error {
	r := n.Resize
	switch {
	case r == nil || (len(r.Factors) == 0) == (r.Sizes == nil):
		return errors.New("it needs either factors or sizes")
	case slices.ContainsFunc(r.Factors, func(f float32) bool { return !(f > 0 && f <= maxExtent) }):
		return fmt.Errorf("the factors %v must be above 0 and at most %d", r.Factors, maxExtent)
	case !slices.Contains([]Sampling{Interpolate, Cubic, Floor, Ceil, RoundDown, RoundUp}, r.Sampling):
		return fmt.Errorf("the sampling %q is unknown", r.Sampling)
	case !slices.Contains([]Alignment{Asymmetric, HalfPixel, PyTorchHalfPixel, AlignCorners}, r.Alignment):
		return fmt.Errorf("the alignment %q is unknown", r.Alignment)
	}
	return CheckShape(r.Sizes)
}

func resizeForm(n *Node) op.Form {
	if n.Resize.Sampling == Cubic {
		return op.None
	}
	return movesIf(n.Resize.Sampling.IsNearest(), op.Rounds)
}

// resampled takes integers only where it copies them.
var resampled = typeRule{either, func(n *Node) (DType, error) {
	if resizeForm(n) == op.Moves {
		return commonElement(n)
	}
	if resizeForm(n) == op.None && n.Inputs[0].Type().IsCodes() {
		return "", errors.New("a cubic resize has no form on codes; dequantize them")
	}
	return noIntegers(n)
}}

// spatialShape gives a copy of x, which must have the given number of spatial axes, or any if that is 0.
func spatialShape(x size.Shape, rank int) (size.Shape, error) {
	if rank == 0 {
		rank = max(len(x)-2, 1)
	}
	return slices.Clone(x), wantRank(x, rank)
}

func resizeShape(c shapeCall) (size.Shape, error) {
	r, rank := c.Resize, len(c.Resize.Sizes)
	if len(r.Factors) > 1 {
		rank = len(r.Factors)
	}
	shape, err := spatialShape(c.in[SlotX], rank)
	for i := 0; err == nil && i < len(shape)-2; i++ {
		if r.Sizes != nil {
			shape[2+i] = c.setting(i, size.Of(r.Sizes[i]))
		} else {
			at := min(i, len(r.Factors)-1)
			shape[2+i] = Scaled(shape[2+i], c.setting(at, size.Of(float64(r.Factors[at]))))
		}
	}
	return shape, err
}

// cubicSlope is the derivative of cubicWeight.
func cubicSlope(distance, a float64) float64 {
	d, sign := math.Abs(distance), math.Copysign(1, distance)
	if d <= 1 {
		return sign * d * (3*(a+2)*d - 2*(a+3))
	}
	return sign * a * (d - 2) * (3*d - 4)
}

// maxGridAxes is as many as PyTorch's grid_sample takes.
const maxGridAxes = 3

func checkGridSample(n *Node) error {
	switch r := n.Resize; {
	case r == nil || !slices.Contains([]Sampling{Interpolate, Cubic, RoundEven}, r.Sampling) || r.Alignment != HalfPixel && r.Alignment != AlignCorners:
		return errors.New("it needs linear, cubic or nearest sampling, aligned by half pixels or by corners")
	case n.Pad == nil || !slices.Contains([]PadMode{Constant, Replicate, Reflect}, n.Pad.Mode) || n.Pad.Fill != 0:
		return errors.New("it needs padding by zeros, by the border or by reflection")
	}
	return nil
}

func gridSampleShape(c shapeCall) (size.Shape, error) {
	x, grid := c.in[0], c.in[1]
	axes := len(x) - 2
	if axes < 1 || axes > maxGridAxes || len(grid) != len(x) || grid[0].Value != x[0].Value || grid[axes+1].Int() != axes {
		return nil, fmt.Errorf("the grid %v is not one of points on the 1 to %d spatial axes of %v", grid, maxGridAxes, x)
	}
	return slices.Concat(x[:2], grid[1:axes+1]), nil
}

// GridTaps calls visit for each input pixel that a GridSample reads for one grid point, with its weight and its tap
// along each coordinate. Spatial is the input's spatial shape. Axes that the input lacks have the weight 1.
func (n *Node) GridTaps(point []float32, spatial []int, visit func(pixel int, weight float32, taps [maxGridAxes]Tap)) {
	var all [maxGridAxes][4]Tap
	counts, strides, stride := [maxGridAxes]int{1, 1, 1}, [maxGridAxes]int{}, 1
	for i := range all {
		if all[i][0].Weight = 1; i < len(point) {
			length := spatial[len(spatial)-1-i]
			counts[i], strides[i], stride = n.axisTaps(&all[i], point[i], length), stride, stride*length
		}
	}
	for _, z := range all[2][:counts[2]] {
		for _, y := range all[1][:counts[1]] {
			for _, x := range all[0][:counts[0]] {
				visit(x.Index+y.Index*strides[1]+z.Index*strides[2], x.Weight*y.Weight*z.Weight, [...]Tap{x, y, z})
			}
		}
	}
}

// axisTaps fills in those of a coordinate that lie inside an axis, and counts them.
func (n *Node) axisTaps(taps *[4]Tap, coordinate float32, length int) (count int) {
	const farthest = 1 << 30 // so that an index fits an int
	// In float32, as other runtimes find the nearest pixel.
	x, scale := float64((float32((coordinate+1)*float32(length))-1)/2), float64(length)/2
	if n.Resize.Alignment == AlignCorners {
		x, scale = float64((coordinate+1)/2*float32(length-1)), float64(length-1)/2
	}
	if math.IsNaN(x) {
		return 0
	}
	add := func(at float64, weight float32, slope float64) {
		if at >= 0 && at < float64(length) {
			taps[count], count = Tap{int(at), weight, float32(slope * scale)}, count+1
		}
	}
	if x = min(max(x, -farthest), farthest); n.Resize.Sampling == Cubic {
		for at := math.Floor(x) - 1; at <= math.Floor(x)+2; at++ {
			inside, _ := n.padded(at, length)
			add(inside, cubicWeight(x-at, gridCubicA), cubicSlope(x-at, gridCubicA))
		}
		return count
	}
	x, direction := n.padded(x, length)
	if low := math.Floor(x); n.Resize.Sampling == Interpolate {
		add(low, float32(low+1-x), -direction)
		add(low+1, float32(x-low), direction)
	} else {
		add(math.RoundToEven(x), 1, 0)
	}
	return count
}

// gridCubicA is the CubicA of every GridSample.
const gridCubicA = -0.75

// padded gives the position inside an axis that x shows, and its derivative by x. With zeros outside, x stays.
func (n *Node) padded(x float64, length int) (inside, direction float64) {
	if n.Pad.Mode == Constant {
		return x, 1
	}
	last, direction := float64(length-1), 1.0
	first, span := -0.5, last+1
	if n.Resize.Alignment == AlignCorners {
		first, span = 0, last
	}
	if n.Pad.Mode == Reflect && span > 0 {
		offset := math.Remainder(x-first, 2*span)
		x, direction = first+math.Abs(offset), math.Copysign(1, offset)
	}
	if x <= 0 || x >= last {
		return min(max(x, 0), last), 0
	}
	return x, direction
}
