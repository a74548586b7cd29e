package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
)

// folder computes an operator whose operands are all constant. One that is left out is nil.
type folder func(c *call, in []*wire.Array) *wire.Array

// onValues gives a folder its operands dequantized.
func onValues(fold folder) folder {
	return func(c *call, in []*wire.Array) *wire.Array {
		for i, a := range in {
			if a != nil {
				in[i] = c.Plain(a)
			}
		}
		return fold(c, in)
	}
}

// unary folds a function of floats. Integers take the way of computed ones.
func unary(f func(float64) float64) folder {
	return onValues(func(c *call, in []*wire.Array) *wire.Array {
		if !in[0].IsInteger() || in[0].Len() == 0 {
			return c.Combine(in[0].Element, func(x []float64) float64 { return f(x[0]) }, in[0])
		}
		v := c.with(constant(in[0])).evaluate(operators[operatorName(c.source)].build)
		return v.known
	})
}

// reduction folds an operation over two operands, or any number. On floats it is f.
func reduction(op graph.Op, f func(a, b float64) float64) folder {
	return onValues(func(c *call, in []*wire.Array) *wire.Array {
		result := in[0]
		for _, next := range in[1:] {
			if next == nil {
				refusef("an input is missing")
			}
			next = c.Reshape(next, c.aligned(size.Fixed(next.Shape...), len(result.Shape)).Ints())
			result = c.combine(result.Element, op, f, result, next)
		}
		return result
	})
}

// combine computes integers as the engine does, and anything else by f.
func (c *call) combine(e wire.Element, op graph.Op, f func(a, b float64) float64, a, b *wire.Array) *wire.Array {
	if !a.IsInteger() || !b.IsInteger() {
		return c.Combine(e, func(x []float64) float64 { return f(x[0], x[1]) }, a, b)
	}
	exact, signed := function.Integers[string(op)], a.Element.Integer().IsSigned()
	if exact.Divides && slices.Contains(b.Ints(), 0) {
		check(function.ErrDivision)
	}
	return c.CombineIntegers(e, func(x []int64) int64 { return exact.Of(x[0], x[1], signed) }, a, b)
}

func comparison(op graph.Op, holds func(a, b float64) bool) folder {
	return onValues(func(c *call, in []*wire.Array) *wire.Array {
		return c.combine(wire.Bool, op, func(a, b float64) float64 { return wire.Truth(holds(a, b)) }, in[0], in[1])
	})
}

func foldWhere(c *call, in []*wire.Array) *wire.Array {
	if in[0].IsInteger() && in[1].IsInteger() && in[2].IsInteger() {
		return c.CombineIntegers(in[2].Element, choose[int64], in[:3]...)
	}
	return c.Combine(in[2].Element, choose[float64], in[:3]...)
}

func choose[T int64 | float64](x []T) T {
	if x[0] != 0 {
		return x[1]
	}
	return x[2]
}

func foldMod(c *call, in []*wire.Array) *wire.Array {
	if modulo(c) == graph.FMod {
		return reduction(graph.FMod, math.Mod)(c, in)
	}
	return reduction(graph.Remainder, function.Remainder)(c, in)
}

func foldConstant(c *call, _ []*wire.Array) *wire.Array {
	for _, a := range c.source.GetAttributes() {
		switch a.GetName() {
		case "value":
			return c.tensor(a.GetTensor())
		case "value_float":
			return wire.Scalar(wire.F32, float64(a.GetFloat()))
		case "value_floats":
			return wire.FloatVector(a.GetFloats()...)
		case "value_int":
			return wire.FromTensor(wire.I64, &graph.Tensor{DType: graph.I64, Int64s: []int64{a.GetInt()}}, nil)
		case "value_ints":
			return wire.FromTensor(wire.I64, &graph.Tensor{DType: graph.I64, Int64s: a.GetInts()}, []int{len(a.GetInts())})
		}
	}
	refusef("only dense, numeric constants are supported")
	return nil
}

func spellConstantOfShape(c *call) *value {
	fill := wire.Scalar(wire.F32, 0)
	if a := c.attribute("value"); a != nil {
		fill = c.tensor(a.GetTensor())
	}
	return c.op("Expand", c.reshape(constant(fill), nil), c.in[0])
}

func foldExpand(c *call, in []*wire.Array) *wire.Array {
	shape := must(wire.Broadcast(in[0].Shape, in[1].Ints()))
	return c.Gather(in[0], in[0].Cursor(shape))
}

func foldIdentity(_ *call, in []*wire.Array) *wire.Array { return in[0] }

func foldCast(c *call, in []*wire.Array) *wire.Array {
	to := wire.Element(c.integer("to", 0))
	if _, known := wire.Elements[to]; !known {
		refusef("%v is not supported", to)
	}
	if to.IsFloat() && in[0].Scale != nil || to == in[0].Element {
		return in[0]
	}
	a := c.Plain(in[0])
	if to.IsFloat() {
		return c.Combine(to, func(x []float64) float64 { return roundFloat(x[0], to) }, a)
	}
	result := c.Array(to, a.Shape)
	integer, spare := to.Integer(), 64-wire.Elements[to].Bits // of which ONNX's types of 4 bits have more
	for i := range a.Len() {
		v := integer.FromFloat(a.At(i))
		if a.IsInteger() && to != wire.Bool {
			v = a.Int(i)
		}
		if integer.IsSigned() {
			result.SetInt(i, v<<spare>>spare)
		} else {
			result.SetInt(i, int64(uint64(v)<<spare>>spare))
		}
	}
	return result
}

func roundFloat(x float64, to wire.Element) float64 {
	switch to {
	case wire.F16:
		return float64(half.FromF16(half.ToF16(float32(x))))
	case wire.BF16:
		return float64(half.FromBF16(half.ToBF16(float32(x))))
	}
	return x
}

func foldClip(c *call, in []*wire.Array) *wire.Array {
	x := in[0]
	for slot, limit := range []folder{reduction(graph.Maximum, math.Max), reduction(graph.Minimum, math.Min)} {
		if bound := c.clipBound(slot); bound != nil {
			x = limit(c, []*wire.Array{x, bound.known})
		}
	}
	return x
}

func foldRange(c *call, in []*wire.Array) *wire.Array {
	if in[0].Len() != 1 || in[1].Len() != 1 || in[2].Len() != 1 || in[2].At(0) == 0 {
		refusef("it needs a start, a limit and a step other than 0")
	}
	start, step := in[0].At(0), in[2].At(0)
	result := c.Array(in[0].Element, []int{max(wire.Narrow(math.Ceil((in[1].At(0)-start)/step)), 0)})
	for i := range result.Len() {
		if result.IsInteger() && in[2].IsInteger() {
			result.SetInt(i, in[0].Int(0)+int64(i)*in[2].Int(0))
		} else {
			result.Set(i, start+float64(i)*step)
		}
	}
	return result
}

func foldProduct(c *call, in []*wire.Array) *wire.Array {
	axes := c.list("axes", 1)
	switch {
	case len(axes) == 0 && c.integer("noop_with_empty_axes", 0) != 0:
		return in[0]
	case len(in[0].Shape) != 1:
		refusef("only the product of a list of sizes is supported")
	}
	e := in[0].Element
	product := wire.ArrayOf(e, []float64{1}, wire.Ones(min(c.integer("keepdims", 1), 1))...)
	for factor := range slices.Chunk(in[0].Data, e.Size()) {
		product = c.combine(e, graph.Mul, times, product, &wire.Array{Element: e, Data: factor})
	}
	return product
}

func plus(a, b float64) float64  { return a + b }
func times(a, b float64) float64 { return a * b }

func foldTranspose(c *call, in []*wire.Array) *wire.Array {
	return c.Transpose(in[0], c.order(len(in[0].Shape)))
}

func foldConcat(c *call, in []*wire.Array) *wire.Array {
	axis := must(graph.ResolveAxis(c.integer("axis", 0), in[0].Shape))
	shape, total := slices.Clone(in[0].Shape), int64(0)
	for _, a := range in {
		if a == nil || len(a.Shape) != len(shape) || a.Element.Size() != in[0].Element.Size() ||
			!slices.Equal(a.Shape[:axis], shape[:axis]) || !slices.Equal(a.Shape[axis+1:], shape[axis+1:]) {
			refusef("its inputs may differ only along axis %d", axis)
		}
		total += int64(a.Shape[axis])
	}
	shape[axis] = wire.Narrow(total)
	result := c.Array(in[0].Element, shape)
	if result.Len() == 0 {
		return result
	}
	rows, at := graph.Elements(shape[:axis]), 0
	for _, a := range in {
		width := len(a.Data) / rows
		for row := 0; row*width < len(a.Data); row++ {
			copy(result.Data[row*(len(result.Data)/rows)+at:], a.Data[row*width:][:width])
		}
		at += width
	}
	return result
}

func foldGather(c *call, in []*wire.Array) *wire.Array {
	a, indices := in[0], in[1]
	axis := must(graph.ResolveAxis(c.integer("axis", 0), a.Shape))
	result := c.Array(a.Element, slices.Concat(a.Shape[:axis], indices.Shape, a.Shape[axis+1:]))
	size, width := a.Shape[axis], graph.Elements(a.Shape[axis+1:])*a.Element.Size()
	for at := 0; at*width < len(result.Data); at++ {
		index := wire.Narrow(indices.At(at % indices.Len()))
		if index < -size || index >= size {
			refusef("index %d is outside axis %d of %v", index, axis, a.Shape)
		}
		copy(result.Data[at*width:][:width], a.Data[(at/indices.Len()*size+(index+size)%size)*width:])
	}
	return result
}

func foldSlice(c *call, in []*wire.Array) *wire.Array {
	a := in[0]
	spans, _ := c.spans(size.Fixed(a.Shape...))
	shape, strides, offset := slices.Clone(a.Shape), a.Strides(), 0
	for _, span := range spans {
		var first int
		first, shape[span.Axis] = span.Resolve(shape[span.Axis])
		offset += first * strides[span.Axis]
		strides[span.Axis] *= span.Step
	}
	return c.Gather(a, wire.NewCursor(shape, strides, offset))
}
