package onnx

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/half"
)

// folder computes an operator whose operands are all constant. One that is left out is nil.
type folder func(c *call, in []*array) (*array, error)

// onValues gives a folder its operands dequantized.
func onValues(fold folder) folder {
	return func(c *call, in []*array) (_ *array, err error) {
		for i, a := range in {
			if a != nil {
				if in[i], err = c.plain(a); err != nil {
					return nil, err
				}
			}
		}
		return fold(c, in)
	}
}

// pointwise folds an operator that has the type of its last operand.
func pointwise(operands int, f func(x []float64) float64) folder {
	return onValues(func(c *call, in []*array) (*array, error) {
		return c.combine(in[operands-1].element, f, in[:operands]...)
	})
}

func unary(f func(float64) float64) folder {
	return pointwise(1, func(x []float64) float64 { return f(x[0]) })
}

// reduction folds an operator over two operands, or any number.
func reduction(f func(a, b float64) float64) folder {
	return onValues(func(c *call, in []*array) (_ *array, err error) {
		result := in[0]
		for _, next := range in[1:] {
			if next == nil {
				return nil, errors.New("an input is missing")
			}
			if next, err = c.reshape(next, c.aligned(next.shape, len(result.shape))); err != nil {
				return nil, err
			}
			result, err = c.combine(result.element, func(x []float64) float64 { return f(x[0], x[1]) }, result, next)
			if err != nil {
				return nil, err
			}
		}
		return result, nil
	})
}

func comparison(holds func(a, b float64) bool) folder {
	return onValues(func(c *call, in []*array) (*array, error) {
		return c.combine(boolean, func(x []float64) float64 { return truth(holds(x[0], x[1])) }, in[:2]...)
	})
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func choose(x []float64) float64 {
	if x[0] != 0 {
		return x[1]
	}
	return x[2]
}

func foldMod(c *call, in []*array) (*array, error) {
	if c.integer("fmod", 0) != 0 {
		return reduction(math.Mod)(c, in)
	}
	return reduction(func(a, b float64) float64 { return a - b*math.Floor(a/b) })(c, in)
}

func foldConstant(c *call, _ []*array) (*array, error) {
	for _, a := range c.source.GetAttributes() {
		switch a.GetName() {
		case "value":
			return c.tensor(a.GetTensor())
		case "value_float":
			return scalar(f32, float64(a.GetFloat())), nil
		case "value_floats":
			return floatVector(a.GetFloats()...), nil
		case "value_int":
			return scalar(i64, float64(a.GetInt())), nil
		case "value_ints":
			return intVector(narrowAll(a.GetInts())...), nil
		}
	}
	return nil, errors.New("only dense, numeric constants are supported")
}

func foldConstantOfShape(c *call, in []*array) (_ *array, err error) {
	fill := scalar(f32, 0)
	if a := c.attribute("value"); a != nil {
		if fill, err = c.tensor(a.GetTensor()); err != nil {
			return nil, err
		}
	}
	if fill, err = c.reshape(fill, nil); err != nil {
		return nil, err
	}
	return foldExpand(c, []*array{fill, in[0]})
}

func foldExpand(c *call, in []*array) (*array, error) {
	shape, err := broadcast(in[0].shape, in[1].ints())
	if err != nil {
		return nil, err
	}
	return c.gather(in[0], in[0].cursor(shape))
}

func foldIdentity(_ *call, in []*array) (*array, error) { return in[0], nil }

func foldCast(c *call, in []*array) (*array, error) {
	to := element(c.integer("to", 0))
	if len(in) > 1 && in[1] != nil { // CastLike
		to = in[1].element
	}
	if _, known := elements[to]; !known {
		return nil, fmt.Errorf("%v is not supported", to)
	}
	if to.isFloat() && in[0].scale != nil || to == in[0].element {
		return in[0], nil
	}
	a, err := c.plain(in[0])
	if err != nil {
		return nil, err
	}
	return c.combine(to, func(x []float64) float64 { return castNumber(x[0], to) }, a)
}

// castNumber rounds to a narrow float, and drops the bits that an integer has no room for. The
// largest integers stand for "as far as it goes" and are not exact here, so they saturate instead.
func castNumber(x float64, to element) float64 {
	switch limits := elements[to]; {
	case to == boolean:
		return truth(x != 0)
	case to == f16:
		return float64(half.FromF16(half.ToF16(float32(x))))
	case to == bf16:
		return float64(half.FromBF16(half.ToBF16(float32(x))))
	case to.isFloat() || to == i64 || !(math.Abs(x) < 1<<53):
		return x
	default:
		return float64((int64(x)-int64(limits.lo))&(1<<limits.bits-1)) + limits.lo
	}
}

func foldClip(c *call, in []*array) (*array, error) {
	lo, hi, err := c.clipLimits()
	if err != nil {
		return nil, err
	}
	return unary(func(x float64) float64 { return min(max(x, float64(lo)), float64(hi)) })(c, in)
}

func foldRange(c *call, in []*array) (*array, error) {
	if in[0].len() != 1 || in[1].len() != 1 || in[2].len() != 1 || in[2].at(0) == 0 {
		return nil, errors.New("it needs a start, a limit and a step other than 0")
	}
	start, step := in[0].at(0), in[2].at(0)
	result, err := c.array(in[0].element, []int{max(narrow(math.Ceil((in[1].at(0)-start)/step)), 0)})
	if err != nil {
		return nil, err
	}
	for i := range result.len() {
		result.set(i, start+float64(i)*step)
	}
	return result, nil
}

func foldProduct(c *call, in []*array) (*array, error) {
	if len(in[0].shape) != 1 {
		return nil, errors.New("only the product of a list of sizes is supported")
	}
	product := 1.0
	for i := range in[0].len() {
		product *= in[0].at(i)
	}
	return arrayOf(in[0].element, []float64{product}, ones(min(c.integer("keepdims", 1), 1))...), nil
}

func foldTranspose(c *call, in []*array) (*array, error) {
	return c.transpose(in[0], c.order(len(in[0].shape)))
}

func foldConcat(c *call, in []*array) (*array, error) {
	axis, err := graph.ResolveAxis(c.integer("axis", 0), in[0].shape)
	if err != nil {
		return nil, err
	}
	shape, total := slices.Clone(in[0].shape), int64(0)
	for _, a := range in {
		if a == nil || len(a.shape) != len(shape) || a.element.size() != in[0].element.size() ||
			!slices.Equal(a.shape[:axis], shape[:axis]) || !slices.Equal(a.shape[axis+1:], shape[axis+1:]) {
			return nil, fmt.Errorf("its inputs may differ only along axis %d", axis)
		}
		total += int64(a.shape[axis])
	}
	shape[axis] = narrow(total)
	result, err := c.array(in[0].element, shape)
	if err != nil || result.len() == 0 {
		return result, err
	}
	rows, at := graph.Elements(shape[:axis]), 0
	for _, a := range in {
		width := len(a.data) / rows
		for row := 0; row*width < len(a.data); row++ {
			copy(result.data[row*(len(result.data)/rows)+at:], a.data[row*width:][:width])
		}
		at += width
	}
	return result, nil
}

func foldGather(c *call, in []*array) (*array, error) {
	a, indices := in[0], in[1]
	axis, err := graph.ResolveAxis(c.integer("axis", 0), a.shape)
	if err != nil {
		return nil, err
	}
	result, err := c.array(a.element, slices.Concat(a.shape[:axis], indices.shape, a.shape[axis+1:]))
	if err != nil {
		return nil, err
	}
	size, width := a.shape[axis], graph.Elements(a.shape[axis+1:])*a.element.size()
	for at := 0; at*width < len(result.data); at++ {
		index := narrow(indices.at(at % indices.len()))
		if index < -size || index >= size {
			return nil, fmt.Errorf("index %d is outside axis %d of %v", index, axis, a.shape)
		}
		copy(result.data[at*width:][:width], a.data[(at/indices.len()*size+(index+size)%size)*width:])
	}
	return result, nil
}

func foldSlice(c *call, in []*array) (*array, error) {
	a := in[0]
	spans, err := c.spans(in, a.shape)
	if err != nil {
		return nil, err
	}
	shape, strides, offset := slices.Clone(a.shape), a.strides(), 0
	for _, span := range spans {
		var first int
		first, shape[span.Axis] = span.Resolve(shape[span.Axis])
		offset += first * strides[span.Axis]
		strides[span.Axis] *= span.Step
	}
	return c.gather(a, newCursor(shape, strides, offset))
}

// measure makes a constant from the shape of a value, at every probe.
func measure(of func(c *call, shape []int) *array) builder {
	return func(c *call) (*value, error) {
		return c.constantAtProbes(func(p probe) (*array, error) { return of(c, c.in[0].shapes[p]), nil })
	}
}

func shapeOf(c *call, shape []int) *array {
	first, n := graph.Span{Start: c.integer("start", 0), End: c.integer("end", graph.ToEnd), Step: 1}.Resolve(len(shape))
	return intVector(shape[first:][:n]...)
}

func sizeOf(_ *call, shape []int) *array { return scalar(i64, float64(graph.Elements(shape))) }
