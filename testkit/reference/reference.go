// Package reference interprets converted graphs with plain loops, for tests.
//
// It is written from the formulas in docs/internals.md and shares no arithmetic with the kernels or
// with package quant. It is channels-first, sums codes in int64 and floats in float64, and is slow.
// It takes integers for real numbers, which suits indices: their arithmetic is tested against NumPy.
package reference

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// Value is a row-major array of floats or of uint8 codes. Either is exact in a float64.
type Value struct {
	Shape []int
	Data  []float64
}

// Of copies numbers into a value.
func Of[T float32 | uint8 | int8 | int32 | int64](data []T, shape ...int) Value {
	v := Value{Shape: shape, Data: make([]float64, len(data))}
	for i, x := range data {
		v.Data[i] = float64(x)
	}
	return v
}

// Floats returns the elements as float32.
func (v Value) Floats() []float32 {
	floats := make([]float32, len(v.Data))
	for i, x := range v.Data {
		floats[i] = float32(x)
	}
	return floats
}

// Run returns the outputs of a converted graph by name. Signed inputs and outputs are int8 values.
func Run(g *graph.Graph, inputs map[string]Value) (map[string]Value, error) {
	values, err := Trace(g, inputs)
	if err != nil {
		return nil, err
	}
	outputs := map[string]Value{}
	for _, out := range g.Outputs {
		outputs[out.Name] = values[out.Node.Name]
		if out.Signed && out.Node.Codes != nil {
			outputs[out.Name] = shifted(outputs[out.Name], -128)
		}
	}
	return outputs, nil
}

// Trace returns the value of every node of a converted graph by name.
func Trace(g *graph.Graph, inputs map[string]Value) (map[string]Value, error) {
	if err := g.Verify(); err != nil {
		return nil, err
	}
	var sizes [][]int
	for _, in := range g.Inputs() {
		sizes = append(sizes, inputs[in.Name].Shape)
	}
	values := map[string]Value{}
	for _, n := range g.Nodes {
		if n.Op == graph.Input {
			v, given := inputs[n.Name]
			if !given || len(v.Data) != graph.Elements(v.Shape) {
				return nil, fmt.Errorf("input %q is missing or does not fill its shape", n.Name)
			}
			if n.Signed && n.Codes != nil {
				v = shifted(v, 128)
			}
			values[n.Name] = v
			continue
		}
		operands := make([]Value, len(n.Inputs))
		for i, in := range n.Inputs {
			if in != nil {
				operands[i] = values[in.Name]
			}
		}
		sized, err := n.At(sizes)
		if err != nil {
			return nil, n.Wrap(err)
		}
		v, err := Node(sized, operands...)
		if err != nil {
			return nil, n.Wrap(err)
		}
		values[n.Name] = v
	}
	return values, nil
}

// Node returns the value of one node from those of its operands, slot by slot.
func Node(n *graph.Node, operands ...Value) (Value, error) {
	if n.Op == graph.Param {
		return stored(n.Value), nil
	}
	if n.Op == graph.Size {
		return Value{[]int{1}, []float64{n.Number}}, nil
	}
	shapes := make([][]int, len(operands))
	for i, v := range operands {
		shapes[i] = v.Shape
	}
	shape, err := n.Shape(shapes...)
	if err != nil {
		return Value{}, err
	}
	c, prepare := call{n, operands, shape, gridOf(n.Inputs[0].Codes), gridOf(n.Codes)}, call.element
	if (n.Inputs[0].Type().IsPerChannel() || n.Type().IsPerChannel()) && !n.Op.Weighted() {
		prepare = throughReals
	}
	element := prepare(c)
	if element == nil {
		return Value{}, fmt.Errorf("a converted model cannot hold %s", n.Op)
	}
	lo, hi := n.Clip.Limits()
	result := Value{shape, make([]float64, 0, graph.Elements(shape))}
	each(shape, func(at []int) {
		least, most := float64(lo), float64(hi)
		if y := gridAt(n, at); y != nil {
			least, most = y.quantize(least), y.quantize(most)
		}
		result.Data = append(result.Data, min(max(f32(element(at)), least), most))
	})
	return result, nil
}

// call is one node with its operands. The grids are nil for floats.
type call struct {
	*graph.Node
	in    []Value
	shape []int
	x, y  *grid
}

// axis resolves a negative Axis against a shape.
func (c call) axis(shape []int) int { return (c.Axis + len(shape)) % len(shape) }

// element gives the result at an index.
type element func(at []int) float64

// formulas has the operations that compute each element from the operands alone.
var formulas = map[graph.Op]func(c call, at []int) float64{
	graph.Quantize: convert, graph.Dequantize: convert, graph.Lookup: lookup, graph.Affine: affine, graph.PReLU: prelu,
	graph.Add: combine, graph.Sub: combine, graph.Mul: combine, graph.Div: combine,
	graph.Concat: concat, graph.Slice: slice, graph.Gather: gather, graph.Pad: pad,
	graph.Reshape: reshape, graph.Flatten: reshape, graph.Transpose: transpose, graph.PixelShuffle: pixelShuffle,
	graph.Softmax: softmax, graph.LogSoftmax: softmax,
	graph.Pow: compare, graph.Minimum: compare, graph.Maximum: compare, graph.Equal: compare, graph.Less: compare, graph.LessOrEqual: compare, graph.Where: compare,
	graph.ReduceSum: reduce, graph.ReduceMean: reduce, graph.ReduceMin: reduce, graph.ReduceMax: reduce, graph.ArgMax: reduce,
	graph.CumSum: cumSum, graph.LayerNorm: normalize, graph.GroupNorm: normalize, graph.MatMul: matMul,
	graph.Cast: cast, graph.Remainder: modulo, graph.FMod: modulo,
	graph.BitwiseAnd: bitwise, graph.BitwiseOr: bitwise, graph.BitwiseXor: bitwise, graph.ShiftLeft: bitwise, graph.ShiftRight: bitwise,
	graph.GridSample: gridSample, graph.TopK: topK, graph.NMS: nms, graph.GatherElements: gatherElements, graph.GatherND: gatherND,
	graph.Take: take, graph.Embedding: embedding, graph.Choose: choose, graph.Expand: expand, graph.PixelUnshuffle: pixelUnshuffle,
}

// planned has the operations that first work out what all elements share, such as their windows.
var planned = map[graph.Op]func(call) element{
	graph.Conv: convolve, graph.ConvTranspose: convolve, graph.Linear: convolve, graph.Resize: resize, graph.LSTM: recur, graph.GRU: recur,
	graph.MaxPool: maxPool, graph.GlobalMaxPool: maxPool, graph.AvgPool: avgPool, graph.GlobalAvgPool: avgPool,
}

// element gives nil for an operation that a converted model cannot hold.
func (c call) element() element {
	if formula := formulas[c.Op]; formula != nil {
		return func(at []int) float64 { return formula(c, at) }
	}
	if plan := planned[c.Op]; plan != nil {
		return plan(c)
	}
	return activate(c)
}

// gridSample takes its taps from package graph, as resize does. PyTorch is the reference for those.
func gridSample(c call, at []int) (sum float64) {
	x, axes := c.in[0], len(c.shape)-2
	point := make([]float32, axes)
	for i := range point {
		point[i] = float32(c.in[1].at(slices.Concat(at[:1], at[2:], []int{i})))
	}
	plane := x.Data[(at[0]*x.Shape[1]+at[1])*graph.Elements(x.Shape[2:]):]
	c.GridTaps(point, x.Shape[2:], func(pixel int, weight float32, _ [3]graph.Tap) { sum += float64(weight) * plane[pixel] })
	return sum
}

// f32 rounds to float32. A float64 has bits enough that a sum, product or quotient of two float32
// numbers comes out as if it had been rounded only once.
func f32(x float64) float64 { return float64(float32(x)) }

type grid struct{ scale, zero, lo, hi float64 }

func gridOf(p *quant.Params) *grid {
	if p == nil {
		return nil
	}
	return &grid{float64(p.Scale), float64(p.Zero), float64(p.Lo), float64(p.Hi)}
}

// gridAt gives the grid of the element of n at an index.
func gridAt(n *graph.Node, at []int) *grid {
	if len(n.Channels) > 0 {
		return gridOf(&n.Channels[at[1]])
	}
	return gridOf(n.Codes)
}

// throughReals computes an operation on codes with a scale for each channel from the values that they stand for.
func throughReals(c call) element {
	float := &graph.Node{Op: c.Op, Attrs: c.Attrs}
	reals := call{Node: float, shape: c.shape}
	for slot, in := range c.Inputs {
		v := Value{Shape: c.in[slot].Shape}
		each(v.Shape, func(at []int) {
			x := c.in[slot].at(at)
			if g := gridAt(in, at); g != nil {
				x = f32((x - g.zero) * g.scale)
			}
			v.Data = append(v.Data, x)
		})
		float.Inputs, reals.in = append(float.Inputs, &graph.Node{}), append(reals.in, v)
	}
	value := reals.element()
	if value == nil {
		return nil
	}
	return func(at []int) float64 {
		if y := gridAt(c.Node, at); y != nil {
			return (&grid{hi: y.hi}).out(f32(value(at))*f32(1/y.scale) + y.zero)
		}
		return value(at)
	}
}

func (g *grid) out(v float64) float64 {
	if math.IsNaN(v) {
		return g.lo
	}
	return min(max(math.RoundToEven(f32(v))+g.zero, g.lo), g.hi)
}

func (g *grid) quantize(x float64) float64 { return g.out(x / g.scale) }

// moved gives a code of another grid on this one. On floats, where both are nil, it changes nothing.
func (g *grid) moved(x float64, from *grid) float64 {
	if g == nil {
		return x
	}
	return g.out((x - from.zero) * f32(from.scale/g.scale))
}

func stored(t *graph.Tensor) Value {
	switch t.DType {
	case graph.I8:
		return Of(t.Int8s, t.Shape...)
	case graph.U8:
		return Of(t.Uint8s, t.Shape...)
	case graph.I32:
		return Of(t.Int32s, t.Shape...)
	case graph.I64:
		return Of(t.Int64s, t.Shape...)
	default:
		return Of(t.Floats, t.Shape...)
	}
}

func shifted(v Value, by float64) Value {
	moved := Value{v.Shape, make([]float64, len(v.Data))}
	for i, x := range v.Data {
		moved.Data[i] = x + by
	}
	return moved
}

// each visits every index of a shape in row-major order.
func each(shape []int, visit func(at []int)) {
	at := make([]int, len(shape))
	for range graph.Elements(shape) {
		visit(at)
		for axis := len(at) - 1; axis >= 0; axis-- {
			if at[axis]++; at[axis] < shape[axis] {
				break
			}
			at[axis] = 0
		}
	}
}

// flat gives the position of an index, broadcasting as NumPy does.
func flat(shape, at []int) int {
	position := 0
	for axis, i := range at[len(at)-len(shape):] {
		position *= shape[axis]
		if shape[axis] > 1 {
			position += i
		}
	}
	return position
}

func (v Value) at(index []int) float64 { return v.Data[flat(v.Shape, index)] }
