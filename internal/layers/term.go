package layers

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/descent"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

// term is an expression over channels-last floats. It either names values that exist, or computes
// them from other terms.
type term struct {
	shape []int
	// values is set in a leaf, for the length of a call.
	values []float32

	compute  func(dst []float32, operands [][]float32)
	operands []*term
	inputs   [][]float32
	loans    []buffer[float32]
}

func newTerm(shape []int, compute func(dst []float32, operands [][]float32), operands ...*term) *term {
	return &term{
		shape: shape, compute: compute, operands: operands,
		inputs: make([][]float32, len(operands)), loans: make([]buffer[float32], len(operands)),
	}
}

// evaluate overwrites dst, and borrows memory for what lies between the leaves and it.
func (t *term) evaluate(m *Model, dst []float32) {
	if t.compute == nil {
		copy(dst, t.values)
		return
	}
	for i, operand := range t.operands {
		if t.inputs[i] = operand.values; operand.compute != nil {
			t.loans[i] = m.borrowFloats(graph.Elements(operand.shape))
			t.inputs[i] = t.loans[i].data
			operand.evaluate(m, t.inputs[i])
		}
	}
	t.compute(dst, t.inputs)
	for i := range t.loans {
		t.loans[i].release(&m.memory)
	}
}

// node gives the term of a float operation, which the engine runs. A failure to plan it is kept in f.
func (f *formula) node(op graph.Op, attrs graph.Attrs, operands ...*term) *term {
	n := &graph.Node{Name: f.Node.Name, Op: op, Attrs: attrs}
	var shapes [][]int
	for _, operand := range operands {
		n.Inputs, shapes = append(n.Inputs, &graph.Node{Op: graph.Input}), append(shapes, operand.shape)
	}
	step, err := engine.PlanNode(n, shapes, engine.Options{ISA: f.isa(), Threads: f.team().Threads()})
	if err != nil {
		f.err = err
		return operands[0]
	}
	bytes := make([][]byte, len(operands))
	return newTerm(step.Shape, func(dst []float32, operands [][]float32) {
		for i, values := range operands {
			bytes[i] = rawbytes.View[byte](values)
		}
		step.Run(f.team(), rawbytes.View[byte](dst), bytes...)
	}, operands...)
}

// apply is node for an operation without attributes.
func (f *formula) apply(op graph.Op, operands ...*term) *term {
	return f.node(op, graph.Attrs{}, operands...)
}

func (f *formula) negated(t *term) *term {
	return f.apply(graph.Mul, t, &term{shape: []int{1}, values: minusOne})
}

// reshaped gives the values of t, in their channels-first order, another shape.
func (f *formula) reshaped(t *term, shape []int) *term {
	if slices.Equal(t.shape, shape) {
		return t
	}
	return f.node(graph.Reshape, graph.Attrs{Dims: shape}, t)
}

// spanKernel computes the part of a term that starts at an index.
type spanKernel func(from int, dst []float32, operands [3][]float32)

// elementwise runs a kernel on up to three terms of one shape, in spans of a length.
func (f *formula) elementwise(span int, kernel spanKernel, operands ...*term) *term {
	var dst []float32
	var t *term
	task := func(_, index int) {
		from, to := index*span, min((index+1)*span, len(dst))
		var parts [3][]float32
		for i, values := range t.inputs {
			parts[i] = values[from:to]
		}
		kernel(from, dst[from:to], parts)
	}
	t = newTerm(operands[0].shape, func(into []float32, _ [][]float32) {
		dst = into
		f.team().Run((len(dst)-1)/span+1, task)
	}, operands...)
	return t
}

// slope is elementwise for a kernel that takes dy and one more term.
func (f *formula) slope(kernel func(dx, dy, other []float32), other *term) *term {
	return f.elementwise(descent.Span, func(_ int, dx []float32, in [3][]float32) { kernel(dx, in[0], in[1]) }, f.dy, other)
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
