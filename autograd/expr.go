package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels/pass"
)

// expr is an expression over channels-last floats. It either names values that exist, or computes
// them from other terms.
type expr struct {
	shape []int
	// values is set in a leaf, for the length of a call.
	values []float32

	compute  func(dst []float32, operands [][]float32)
	operands []*expr
	inputs   [][]float32
	loans    []Buffer[float32]
}

func newExpr(shape []int, compute func(dst []float32, operands [][]float32), operands ...*expr) *expr {
	return &expr{
		shape: shape, compute: compute, operands: operands,
		inputs: make([][]float32, len(operands)), loans: make([]Buffer[float32], len(operands)),
	}
}

// evaluate overwrites dst, and borrows memory for what lies between the leaves and it.
func (t *expr) evaluate(m *Model, dst []float32) {
	if t.compute == nil {
		copy(dst, t.values)
		return
	}
	for i, operand := range t.operands {
		if t.inputs[i] = operand.values; operand.compute != nil {
			t.loans[i] = m.BorrowFloats(graph.Elements(operand.shape))
			t.inputs[i] = t.loans[i].Data
			operand.evaluate(m, t.inputs[i])
		}
	}
	t.compute(dst, t.inputs)
	for i := range t.loans {
		t.loans[i].Release(&m.Memory)
	}
}

// node gives the term of a float operation, which the engine runs. A failure to plan it is kept in f.
func (f *formula) node(op graph.Op, attrs graph.Attrs, operands ...*expr) *expr {
	n := &graph.Node{Name: f.Node.Name, Op: op, Attrs: attrs}
	var shapes [][]int
	for _, operand := range operands {
		n.Inputs, shapes = append(n.Inputs, &graph.Node{Op: graph.Input}), append(shapes, operand.shape)
	}
	step, err := engine.PlanNode(n, shapes, engine.Options{ISA: f.isa(), Threads: f.Team().Threads()})
	if err != nil {
		f.err = err
		return operands[0]
	}
	bytes := make([][]byte, len(operands))
	return newExpr(step.Shape, func(dst []float32, operands [][]float32) {
		for i, values := range operands {
			bytes[i] = rawbytes.View[byte](values)
		}
		if step.Run(f.Team(), rawbytes.View[byte](dst), bytes...); step.Err != nil {
			f.fault = step.Err
		}
	}, operands...)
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

// spanKernel computes the part of an expr that starts at an index.
type spanKernel func(from int, dst []float32, operands [3][]float32)

// elementwise runs a kernel on up to three terms of one shape, in spans of a length.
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
		f.Model.loop.For(len(dst), span, task)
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
