package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
)

// Value is what flows through a Forward method: a symbolic proxy during Trace, and otherwise a lazily computed tensor.
// A proxy has neither data nor fixed sizes, so Forward may branch on its own fields but not on data. Only one goroutine
// may use a Value at a time.
type Value struct {
	origin origin
	call   *call // nil outside Trace and Run

	// node is the operation that gives the value. Its Inputs are empty: operands stands for them.
	node     graph.Node
	operands []*Value
	param    *Parameter

	shape   []int     // nil for a symbol whose inputs have no nominal shape
	axes    int       // the rank of such a symbol, or 0 if that is unknown too
	guessed bool      // that rank is only the usual one
	data    []float32 // nil until computed
	err     error
}

// origin says what a value descends from.
type origin int

const (
	// A stored value depends on parameters and constants alone, and fits both of the other kinds.
	stored origin = iota
	concrete
	symbolic
)

// Err gives the first error on the way to v, without computing anything.
func (v *Value) Err() error { return present(v).err }

// present turns a forgotten value into one that says so.
func present(v *Value) *Value {
	if v == nil || v.node.Op == "" && v.err == nil {
		return &Value{err: errors.New("a value is nil or empty: every Forward must return the result of a layer or an operation")}
	}
	return v
}

// fail gives a value that carries err to wherever v was going.
func (v *Value) fail(err error) *Value {
	v.call.report(err)
	return &Value{origin: v.origin, call: v.call, err: err}
}

// apply gives the result of n, whose operands come slot by slot and may be nil where optional.
func apply(n graph.Node, operands ...*Value) *Value {
	v := &Value{node: n, operands: operands}
	if err := v.inherit(); err != nil {
		return v.fail(err)
	}
	if err := v.check(); err != nil {
		return v.fail(err)
	}
	v.inferRank()
	switch v.origin {
	case symbolic:
		v.call.symbols = append(v.call.symbols, v)
	case concrete:
		if err := v.advance(); err != nil {
			return v.fail(err)
		}
	case stored:
	}
	return v
}

// inherit takes the origin and the call of v from its operands, or else their mistake.
func (v *Value) inherit() error {
	var mistake error
	for _, in := range v.operands {
		if in == nil {
			continue
		}
		mixed := v.origin != stored && in.origin != stored && max(v.origin, in.origin) == symbolic && v.call != in.call
		if in.origin > v.origin || in.origin == v.origin && v.call == nil {
			v.origin, v.call = in.origin, in.call
		}
		switch {
		case mistake != nil:
		case in.err != nil:
			mistake = in.err
		case mixed:
			mistake = v.node.Wrap(errors.New("an operand comes from outside this trace; make it an argument of Forward, or an nn.Constant"))
		}
	}
	return mistake
}

// check verifies the operation of v, and finds its shape if those of the operands are known.
func (v *Value) check() error {
	g, n := v.isolate()
	if err := g.InsertCasts(); err != nil {
		return err
	}
	if err := g.Verify(); err != nil {
		return err
	}
	shapes := make([][]int, len(v.operands))
	for slot, in := range v.operands {
		if in == nil {
			continue
		}
		if shapes[slot] = in.shape; in.shape == nil {
			return nil
		}
	}
	shape, err := n.Shape(shapes...)
	if err != nil {
		return n.Wrap(err)
	}
	v.shape = slices.Clone(shape)
	return nil
}

// isolate gives a graph of the operation of v alone. Its activations are inputs without a shape.
func (v *Value) isolate() (*graph.Graph, *graph.Node) {
	g, n := &graph.Graph{Stage: graph.Float}, v.node
	n.Inputs = make([]*graph.Node, len(v.operands))
	names := naming.Set{n.Name: 1}
	for slot, in := range v.operands {
		if in == nil {
			continue
		}
		operand := &graph.Node{Name: names.Claim(in.node.Name), Op: graph.Input}
		if in.node.Op == graph.Param && slot >= len(n.Activations()) {
			operand.Op, operand.Value = graph.Param, in.node.Value
		}
		n.Inputs[slot] = g.Add(operand)
	}
	g.Outputs = []graph.Output{{Name: n.Name, Node: g.Add(&n)}}
	return g, &n
}

// readable reports a value whose shape and numbers cannot be had. While tracing, that fails the trace
// even if Forward drops the error, since the graph would hold only the branch that was taken.
func (v *Value) readable() error {
	if v.err != nil || v.origin != symbolic {
		return v.err
	}
	return v.fail(fmt.Errorf("the value of %q cannot be read while tracing, since it has neither numbers nor fixed sizes; "+
		"keep Forward free of branches on data, and use 0 and -1 in Reshape for sizes that vary", v.node.Name)).err
}

// Shape gives the shape of v without computing it. Calling it while tracing fails the trace.
func (v *Value) Shape() ([]int, error) {
	if err := present(v).readable(); err != nil {
		return nil, err
	}
	return slices.Clone(v.shape), nil
}
