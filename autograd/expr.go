package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels/pass"
)

// expr is an expression over channels-last floats: a leaf that refers to existing values, or a function of other
// expressions.
type expr struct {
	shape []int
	// integer is as in Value.
	integer graph.DType
	// values is set in a leaf, for the duration of a call.
	values []float32

	compute  func(dst []float32, operands [][]float32)
	operands []*expr
	inputs   [][]float32
	temps    []buffer[float32]
}

func newExpr(shape []int, compute func(dst []float32, operands [][]float32), operands ...*expr) *expr {
	return &expr{
		shape: shape, compute: compute, operands: operands,
		inputs: make([][]float32, len(operands)), temps: make([]buffer[float32], len(operands)),
	}
}

// evaluate overwrites dst. Intermediate results go into temporary buffers.
func (t *expr) evaluate(m *Model, dst []float32) {
	if t.compute == nil {
		copy(dst, t.values)
		return
	}
	for i, operand := range t.operands {
		if t.inputs[i] = operand.values; operand.compute != nil {
			t.temps[i] = m.tempFloats(words(operand.shape, operand.integer))
			t.inputs[i] = t.temps[i].data
			operand.evaluate(m, t.inputs[i])
		}
	}
	t.compute(dst, t.inputs)
	for i := range t.temps {
		t.temps[i].release(&m.memory)
	}
}

// node gives the expression of an operation that keeps the type of its first operand.
func (f *formula) node(op graph.Op, attrs graph.Attrs, operands ...*expr) *expr {
	return f.planned(&graph.Node{Name: f.Node.Name, Op: op, Attrs: attrs, Element: operands[0].integer}, operands)
}

// planned has the engine run n. A planning error is stored in f.err.
func (f *formula) planned(n *graph.Node, operands []*expr) *expr {
	var shapes [][]int
	for _, operand := range operands {
		n.Inputs, shapes = append(n.Inputs, &graph.Node{Op: graph.Input, Element: operand.integer}), append(shapes, operand.shape)
	}
	step, err := f.model.planStep(n, shapes)
	if err != nil {
		f.err = err
		return operands[0]
	}
	bytes := make([][]byte, len(operands))
	t := newExpr(step.Shape, func(dst []float32, operands [][]float32) {
		for i, values := range operands {
			bytes[i] = rawbytes.View[byte](values)
		}
		if f.model.runStep(step, rawbytes.View[byte](dst), bytes...); step.Err != nil {
			f.runErr = step.Err
		}
	}, operands...)
	t.integer = integerOf(n)
	return t
}

// apply is node for an operation without attributes.
func (f *formula) apply(op graph.Op, operands ...*expr) *expr {
	return f.node(op, graph.Attrs{}, operands...)
}

func scalar(v float32) *expr { return &expr{shape: []int{1}, values: []float32{v}} }

func zeros(shape []int) *expr {
	return newExpr(shape, func(dst []float32, _ [][]float32) { clear(dst) })
}

func (f *formula) negated(t *expr) *expr {
	return f.apply(graph.Mul, t, scalar(-1))
}

// reshaped gives the values of t, in their channels-first order, another shape.
func (f *formula) reshaped(t *expr, shape []int) *expr {
	if slices.Equal(t.shape, shape) {
		return t
	}
	return f.node(graph.Reshape, graph.Attrs{Dims: shape}, t)
}

// flat gives the values of t in their channels-first order.
func (f *formula) flat(t *expr) *expr { return f.reshaped(t, []int{graph.Elements(t.shape)}) }

// spanKernel computes the part of an expr that starts at an index.
type spanKernel func(from int, dst []float32, operands [3][]float32)

// elementwise runs a kernel on up to three expressions of one shape, span elements at a time.
func (f *formula) elementwise(span int, kernel spanKernel, operands ...*expr) *expr {
	var dst []float32
	var t *expr
	task := func(p pass.Part) {
		var parts [3][]float32
		for i, values := range t.inputs {
			parts[i] = values[p.Lo:p.Hi]
		}
		kernel(p.Lo, dst[p.Lo:p.Hi], parts)
	}
	t = newExpr(operands[0].shape, func(into []float32, _ [][]float32) {
		dst = into
		f.model.loop.For(len(dst), span, task)
	}, operands...)
	return t
}

// inMemory gives the sizes of a shape in the order in which its axes are stored.
func inMemory(shape []int) []int {
	if len(shape) < 3 {
		return shape
	}
	return slices.Concat(shape[:1], shape[2:], shape[1:2])
}

// storedAxis gives the place of an axis in inMemory.
func storedAxis(axis, rank int) int {
	switch axis {
	case 0:
		return 0
	case 1:
		return rank - 1
	default:
		return axis - 1
	}
}
