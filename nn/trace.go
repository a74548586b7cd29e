package nn

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
)

// TraceOption names the inputs or the outputs of a traced model.
type TraceOption func(*signature)

type signature struct {
	inputs  []string
	shapes  map[string][]int
	outputs []string
}

// Input names the next argument of Forward, or picks a key of a keyed model, and may give it a nominal
// shape. With shapes, Trace checks that the layers fit together; the model still takes other batch and
// spatial sizes.
func Input(name string, shape ...int) TraceOption {
	shape = append([]int(nil), shape...)
	return func(s *signature) { s.inputs, s.shapes[name] = append(s.inputs, name), shape }
}

// Outputs names the results of Forward.
func Outputs(names ...string) TraceOption {
	return func(s *signature) { s.outputs = slices.Clone(names) }
}

// Trace is torch.fx.symbolic_trace: it runs a model on proxies and gives a float graph. The model is a keyed module, or
// has a Forward method that takes and returns one or more *Value. Unless named, the input is "x" and the output "y";
// several are "x0", "x1" and so on. The graph shares its parameters with the model, so training it trains the model.
//
// A node is named by its module path:
//   - A field, exported or not, is in snake case: SEBlock is "se_block". The tag nn:"head" renames it, and nn:"-" hides
//     it. An embedded struct adds nothing.
//   - An element of a slice, array or map has its index or key.
//   - An operation in Forward has its kind, within the running module: "layer1.0.add".
//   - A part held twice has the first of its paths, and a second use of a name gets a suffix: "conv@2".
func Trace(model any, options ...TraceOption) (*graph.Graph, error) {
	c, err := newCall(model)
	if err != nil {
		return nil, err
	}
	t := &tracer{call: c, signature: signature{shapes: map[string][]int{}}}
	for _, option := range options {
		option(&t.signature)
	}
	results, err := c.guard(func() ([]*Value, error) {
		if m, ok := model.(keyed); ok {
			return t.runKeyed(m.keyedModule())
		}
		return t.runForward(model)
	})
	if err != nil {
		return nil, err
	}
	return t.build(results)
}

// tracer turns the symbols of a call into a graph.
type tracer struct {
	*call
	signature
	graph *graph.Graph
	nodes map[any]*graph.Node // by *Value, or by *Parameter for the many values of one
}

func (t *tracer) input(name string) *Value {
	n := graph.Node{Name: name, Op: graph.Input, Attrs: graph.Attrs{Dims: t.shapes[name]}}
	v := &Value{origin: symbolic, call: t.call, node: n, shape: n.Dims}
	if err := graph.CheckShape(n.Dims); err != nil {
		return v.fail(n.Wrap(err))
	}
	t.symbols = append(t.symbols, v)
	return v
}

func (t *tracer) runForward(model any) ([]*Value, error) {
	f, err := forwardOf(model)
	if err != nil {
		return nil, err
	}
	if t.inputs == nil {
		t.inputs = numbered("x", f.fewestInputs())
	}
	if err := checkDistinct("input", t.inputs); err != nil {
		return nil, err
	}
	var inputs []*Value
	for _, name := range t.inputs {
		inputs = append(inputs, t.input(name))
	}
	results, err := f.run(inputs)
	if err != nil {
		return nil, err
	}
	if t.outputs == nil {
		t.outputs = numbered("y", len(results))
	}
	if len(t.outputs) != len(results) {
		return nil, fmt.Errorf("the Forward method gives %d outputs, but %d are named: %q", len(results), len(t.outputs), t.outputs)
	}
	return results, nil
}

func (t *tracer) runKeyed(m *KeyedModule) ([]*Value, error) {
	if t.outputs != nil {
		return nil, errors.New("the outputs of a keyed model are named by their keys; choose among them with Select")
	}
	d, err := m.evaluate(t.call, func(key string) (*Value, error) { return t.input(key), nil })
	if err != nil {
		return nil, err
	}
	for _, key := range t.inputs {
		if !slices.Contains(m.in, key) {
			return nil, fmt.Errorf("the model reads no key %q, only %q", key, m.in)
		}
	}
	t.outputs = m.out
	return d, nil
}

func numbered(stem string, count int) []string {
	if count == 1 {
		return []string{stem}
	}
	names := make([]string, count)
	for i := range names {
		names[i] = stem + strconv.Itoa(i)
	}
	return names
}

func (t *tracer) build(results []*Value) (*graph.Graph, error) {
	t.graph, t.nodes = &graph.Graph{Stage: graph.Float}, map[any]*graph.Node{}
	for _, v := range t.symbols {
		t.place(v)
	}
	for i, v := range results {
		if v.origin != stored && v.call != t.call {
			return nil, fmt.Errorf("the output %q comes from outside this trace", t.outputs[i])
		}
		t.graph.Outputs = append(t.graph.Outputs, graph.Output{Name: t.outputs[i], Node: t.place(v)})
	}
	if t.err != nil {
		return nil, t.err
	}
	t.graph.RemoveDeadCode()
	t.settleNames()
	if err := t.graph.InsertCasts(); err != nil {
		return nil, err
	}
	if err := t.spellProducts(); err != nil {
		return nil, err
	}
	t.recall(t.graph)
	if err := t.graph.Verify(); err != nil {
		return nil, err
	}
	return t.graph, nil
}

// place gives the node of v, which it adds to the graph, after its operands, the first time.
func (t *tracer) place(v *Value) *graph.Node {
	if v == nil {
		return nil
	}
	var identity any = v
	if v.param != nil {
		identity = v.param
	}
	if n := t.nodes[identity]; n != nil {
		return n
	}
	n := v.node
	if v.param != nil {
		if n.Name = t.pathOf(v.param, ""); n.Name == "" {
			t.report(fmt.Errorf("the model uses a parameter (%q) that it does not hold; "+
				"build layers and parameters once, and keep them in fields of the module", v.node.Name))
		}
	}
	for _, in := range v.operands {
		n.Inputs = append(n.Inputs, t.place(in))
	}
	t.nodes[identity] = t.graph.Add(detached(n))
	return t.nodes[identity]
}

// detached gives n with attributes of its own, so that a change to the graph does not reach the layer.
func detached(n graph.Node) *graph.Node {
	alone := graph.Graph{Nodes: []*graph.Node{{Attrs: n.Attrs}}}
	n.Attrs = alone.Clone().Nodes[0].Attrs
	return &n
}

// settleNames makes names unique. Callers use those of inputs and parameters, so these come first.
func (t *tracer) settleNames() {
	precedence := func(n *graph.Node) int {
		return slices.Index([]graph.Op{graph.Param, graph.Input}, n.Op)
	}
	nodes := slices.Clone(t.graph.Nodes)
	slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return precedence(b) - precedence(a) })
	names := make(naming.Set, len(nodes))
	for _, n := range nodes {
		n.Name = names.Claim(n.Name)
	}
}
