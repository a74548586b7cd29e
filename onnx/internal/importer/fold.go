package importer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// folder computes an operator whose operands are all constant. One that is left out is nil.
type folder func(c *call, in []*wire.Array) (*wire.Array, error)

// onValues gives a folder its operands dequantized.
func onValues(fold folder) folder {
	return func(c *call, in []*wire.Array) (_ *wire.Array, err error) {
		for i, a := range in {
			if a != nil {
				if in[i], err = c.Plain(a); err != nil {
					return nil, err
				}
			}
		}
		return fold(c, in)
	}
}

// pointwise folds an operator that has the type of its last operand.
func pointwise(operands int, f func(x []float64) float64) folder {
	return onValues(func(c *call, in []*wire.Array) (*wire.Array, error) {
		return c.Combine(in[operands-1].Element, f, in[:operands]...)
	})
}

func unary(f func(float64) float64) folder {
	return pointwise(1, func(x []float64) float64 { return f(x[0]) })
}

// reduction folds an operator over two operands, or any number.
func reduction(f func(a, b float64) float64) folder {
	return onValues(func(c *call, in []*wire.Array) (_ *wire.Array, err error) {
		result := in[0]
		for _, next := range in[1:] {
			if next == nil {
				return nil, errors.New("an input is missing")
			}
			if next, err = c.Reshape(next, c.aligned(size.Fixed(next.Shape...), len(result.Shape)).Ints()); err != nil {
				return nil, err
			}
			result, err = c.Combine(result.Element, func(x []float64) float64 { return f(x[0], x[1]) }, result, next)
			if err != nil {
				return nil, err
			}
		}
		return result, nil
	})
}

func comparison(holds func(a, b float64) bool) folder {
	return onValues(func(c *call, in []*wire.Array) (*wire.Array, error) {
		return c.Combine(wire.Bool, func(x []float64) float64 { return wire.Truth(holds(x[0], x[1])) }, in[:2]...)
	})
}

func choose(x []float64) float64 {
	if x[0] != 0 {
		return x[1]
	}
	return x[2]
}

func foldMod(c *call, in []*wire.Array) (*wire.Array, error) {
	if c.integer("fmod", 0) != 0 {
		return reduction(math.Mod)(c, in)
	}
	return reduction(func(a, b float64) float64 { return a - b*math.Floor(a/b) })(c, in)
}

func foldConstant(c *call, _ []*wire.Array) (*wire.Array, error) {
	for _, a := range c.source.GetAttributes() {
		switch a.GetName() {
		case "value":
			return c.tensor(a.GetTensor())
		case "value_float":
			return wire.Scalar(wire.F32, float64(a.GetFloat())), nil
		case "value_floats":
			return wire.FloatVector(a.GetFloats()...), nil
		case "value_int":
			return wire.Scalar(wire.I64, float64(a.GetInt())), nil
		case "value_ints":
			return wire.IntVector(narrowAll(a.GetInts())...), nil
		}
	}
	return nil, errors.New("only dense, numeric constants are supported")
}

func spellConstantOfShape(r *recipe) *value {
	fill := wire.Scalar(wire.F32, 0)
	if a := r.attribute("value"); a != nil {
		var err error
		if fill, err = r.tensor(a.GetTensor()); r.fail(err) {
			return nil
		}
	}
	return r.op("Expand", r.reshape(constant(fill), nil), r.in[0])
}

func foldExpand(c *call, in []*wire.Array) (*wire.Array, error) {
	shape, err := wire.Broadcast(in[0].Shape, in[1].Ints())
	if err != nil {
		return nil, err
	}
	return c.Gather(in[0], in[0].Cursor(shape))
}

func foldIdentity(_ *call, in []*wire.Array) (*wire.Array, error) { return in[0], nil }

func foldCast(c *call, in []*wire.Array) (*wire.Array, error) {
	to := wire.Element(c.integer("to", 0))
	if _, known := wire.Elements[to]; !known {
		return nil, fmt.Errorf("%v is not supported", to)
	}
	if to.IsFloat() && in[0].Scale != nil || to == in[0].Element {
		return in[0], nil
	}
	a, err := c.Plain(in[0])
	if err != nil {
		return nil, err
	}
	return c.Combine(to, func(x []float64) float64 { return castNumber(x[0], to) }, a)
}

// castNumber rounds to a narrow float, and drops the bits that an integer has no room for. The
// largest integers stand for "as far as it goes" and are not exact here, so they saturate instead.
func castNumber(x float64, to wire.Element) float64 {
	switch limits := wire.Elements[to]; {
	case to == wire.Bool:
		return wire.Truth(x != 0)
	case to == wire.F16:
		return float64(half.FromF16(half.ToF16(float32(x))))
	case to == wire.BF16:
		return float64(half.FromBF16(half.ToBF16(float32(x))))
	case to.IsFloat() || to == wire.I64 || !(math.Abs(x) < 1<<53):
		return x
	default:
		return float64((int64(x)-int64(limits.Lo))&(1<<limits.Bits-1)) + limits.Lo
	}
}

func foldClip(c *call, in []*wire.Array) (*wire.Array, error) {
	lo, hi, err := c.clipLimits()
	if err != nil {
		return nil, err
	}
	return unary(func(x float64) float64 { return min(max(x, float64(lo)), float64(hi)) })(c, in)
}

func foldRange(c *call, in []*wire.Array) (*wire.Array, error) {
	if in[0].Len() != 1 || in[1].Len() != 1 || in[2].Len() != 1 || in[2].At(0) == 0 {
		return nil, errors.New("it needs a start, a limit and a step other than 0")
	}
	start, step := in[0].At(0), in[2].At(0)
	result, err := c.Array(in[0].Element, []int{max(wire.Narrow(math.Ceil((in[1].At(0)-start)/step)), 0)})
	if err != nil {
		return nil, err
	}
	for i := range result.Len() {
		result.Set(i, start+float64(i)*step)
	}
	return result, nil
}

func foldProduct(c *call, in []*wire.Array) (*wire.Array, error) {
	if len(in[0].Shape) != 1 {
		return nil, errors.New("only the product of a list of sizes is supported")
	}
	product := 1.0
	for i := range in[0].Len() {
		product *= in[0].At(i)
	}
	return wire.ArrayOf(in[0].Element, []float64{product}, wire.Ones(min(c.integer("keepdims", 1), 1))...), nil
}

func foldTranspose(c *call, in []*wire.Array) (*wire.Array, error) {
	return c.Transpose(in[0], c.order(len(in[0].Shape)))
}

func foldConcat(c *call, in []*wire.Array) (*wire.Array, error) {
	axis, err := graph.ResolveAxis(c.integer("axis", 0), in[0].Shape)
	if err != nil {
		return nil, err
	}
	shape, total := slices.Clone(in[0].Shape), int64(0)
	for _, a := range in {
		if a == nil || len(a.Shape) != len(shape) || a.Element.Size() != in[0].Element.Size() ||
			!slices.Equal(a.Shape[:axis], shape[:axis]) || !slices.Equal(a.Shape[axis+1:], shape[axis+1:]) {
			return nil, fmt.Errorf("its inputs may differ only along axis %d", axis)
		}
		total += int64(a.Shape[axis])
	}
	shape[axis] = wire.Narrow(total)
	result, err := c.Array(in[0].Element, shape)
	if err != nil || result.Len() == 0 {
		return result, err
	}
	rows, at := graph.Elements(shape[:axis]), 0
	for _, a := range in {
		width := len(a.Data) / rows
		for row := 0; row*width < len(a.Data); row++ {
			copy(result.Data[row*(len(result.Data)/rows)+at:], a.Data[row*width:][:width])
		}
		at += width
	}
	return result, nil
}

func foldGather(c *call, in []*wire.Array) (*wire.Array, error) {
	a, indices := in[0], in[1]
	axis, err := graph.ResolveAxis(c.integer("axis", 0), a.Shape)
	if err != nil {
		return nil, err
	}
	result, err := c.Array(a.Element, slices.Concat(a.Shape[:axis], indices.Shape, a.Shape[axis+1:]))
	if err != nil {
		return nil, err
	}
	size, width := a.Shape[axis], graph.Elements(a.Shape[axis+1:])*a.Element.Size()
	for at := 0; at*width < len(result.Data); at++ {
		index := wire.Narrow(indices.At(at % indices.Len()))
		if index < -size || index >= size {
			return nil, fmt.Errorf("index %d is outside axis %d of %v", index, axis, a.Shape)
		}
		copy(result.Data[at*width:][:width], a.Data[(at/indices.Len()*size+(index+size)%size)*width:])
	}
	return result, nil
}

func foldSlice(c *call, in []*wire.Array) (*wire.Array, error) {
	a := in[0]
	spans, _, err := c.spans(size.Fixed(a.Shape...))
	if err != nil {
		return nil, err
	}
	shape, strides, offset := slices.Clone(a.Shape), a.Strides(), 0
	for _, span := range spans {
		var first int
		first, shape[span.Axis] = span.Resolve(shape[span.Axis])
		offset += first * strides[span.Axis]
		strides[span.Axis] *= span.Step
	}
	return c.Gather(a, wire.NewCursor(shape, strides, offset))
}
