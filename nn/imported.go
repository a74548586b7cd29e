package nn

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
)

// Imported is a float model, such as one from an ONNX file, wrapped as a module. Its parameters and layers keep their
// names, under the module's path.
type Imported struct {
	byName
	graph *graph.Graph
	err   error
}

// Import copies a float *qat.Model or *graph.Graph into a module. If that model computes with the sizes of its input,
// it follows them when it is fed an input of the outer model, and takes any other value only at its nominal size.
func Import(model any) *Imported {
	g, ok := graphIn(model)
	switch {
	case !ok:
		return &Imported{err: fmt.Errorf("nn.Import takes a *qat.Model or a *graph.Graph, not %T", model)}
	case g.Stage != graph.Float || slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		return n.Type().IsCodes() || n.Value != nil && n.Type().IsFloat() && !n.Value.DType.IsFloat()
	}):
		return &Imported{err: errors.New("nn.Import takes a float model; prepare the whole once it is put together")}
	}
	if err := g.Verify(); err != nil {
		return &Imported{err: fmt.Errorf("nn.Import: %w", err)}
	}
	m := &Imported{byName: byName{}, graph: g.Clone()}
	for _, n := range m.graph.Nodes {
		if n.Op == graph.Param && n.Type().IsFloat() {
			m.byName[n.Name] = &Parameter{value: n.Value, trainable: n.Trainable}
		}
	}
	return m
}

func graphIn(model any) (*graph.Graph, bool) {
	if holder, ok := model.(interface{ Graph() *graph.Graph }); ok && !isNil(model) {
		model = holder.Graph()
	}
	g, _ := model.(*graph.Graph)
	return g, g != nil
}

func (m *Imported) check() error {
	if m == nil || m.graph == nil && m.err == nil {
		return errors.New("an imported model is nil or empty; build it with nn.Import")
	}
	return m.err
}

// Forward is Call for a model with one input and one output.
func (m *Imported) Forward(x *Value) *Value {
	y := m.Call(x)
	if len(y) > 1 && y[0].err == nil {
		return present(x).fail(fmt.Errorf("the imported model has %d outputs; use Call", len(y)))
	}
	return y[0]
}

// Call runs a model with any number of inputs and outputs, both in the model's order.
func (m *Imported) Call(inputs ...*Value) []*Value {
	whole := &Value{node: graph.Node{Name: "imported", Op: graph.Input}}
	for _, x := range inputs {
		whole.operands = append(whole.operands, present(x))
	}
	err := whole.inherit()
	if err == nil {
		err = m.check()
	}
	if err != nil && m.check() != nil {
		return []*Value{whole.fail(err)}
	}
	var outputs []*Value
	switch want := len(m.graph.Inputs()); {
	case err != nil:
	case len(inputs) != want:
		err = fmt.Errorf("the imported model takes %d inputs, not %d", want, len(inputs))
	case whole.origin == symbolic:
		outputs, err = m.trace(whole.call, whole.operands)
	default:
		outputs, err = m.run(whole.call, whole.operands)
	}
	if err != nil {
		return slices.Repeat([]*Value{whole.fail(err)}, len(m.graph.Outputs))
	}
	return outputs
}

func (m *Imported) run(c *call, inputs []*Value) (outputs []*Value, err error) {
	given := make([]engine.Tensor, len(inputs))
	for i, x := range inputs {
		given[i].Shape = x.shape
		if given[i].Floats, err = x.force(); err != nil {
			return nil, err
		}
	}
	results, err := c.execute(m.graph, given)
	for i, y := range results {
		outputs = append(outputs, &Value{origin: concrete, call: c, node: graph.Node{Name: m.graph.Outputs[i].Name, Op: graph.Input}, shape: y.Shape, data: y.Floats})
	}
	return outputs, err
}

// trace copies the nodes as symbols. They need none of the checks of apply, since their graph was verified.
func (m *Imported) trace(c *call, inputs []*Value) (outputs []*Value, _ error) {
	path, values, given := c.pathOf(m, c.current()), map[*graph.Node]*Value{}, map[string][]int{}
	inputs, axes, err := m.connect(c, path, inputs)
	if err != nil {
		return nil, err
	}
	known := true
	for i, in := range m.graph.Inputs() {
		values[in] = inputs[i]
		if x := inputs[i]; in.Type().IsInteger() && x.node.Element != in.Element {
			values[in] = apply(graph.Node{Name: join(path, in.Name), Op: graph.Cast, Element: in.Element}, x)
		}
		if known = known && inputs[i].shape != nil; inputs[i].shape != nil {
			given[in.Name] = inputs[i].shape
		}
	}
	shapes, err := m.graph.Shapes(given)
	if err != nil && known {
		return nil, fmt.Errorf("in %s: %w", describe(path), err)
	}
	for _, n := range m.graph.Nodes {
		if n.Op == graph.Param && n.Type().IsFloat() {
			values[n] = m.byName[n.Name].Value()
		}
		if values[n] != nil {
			continue
		}
		v := &Value{origin: symbolic, call: c, node: *detached(graph.Node{Name: join(path, n.Name), Op: n.Op, Attrs: n.Attrs, Value: n.Value, Element: n.Element}), axes: len(shapes[n])}
		for _, in := range n.Inputs {
			v.operands = append(v.operands, values[in])
		}
		for i, text := range n.Sizes {
			v.node.Sizes[i] = axes.Replace(text)
		}
		if gamma := n.Input(graph.SlotGamma); n.KeepsStatistics() && gamma.Trainable && !m.byName[gamma.Name].trainable {
			v.node.Frozen = true
		}
		if known {
			v.shape = shapes[n]
		}
		values[n], c.symbols = v, append(c.symbols, v)
	}
	for _, out := range m.graph.Outputs {
		outputs = append(outputs, values[out.Node])
	}
	return outputs, nil
}

// renaming gives, for each axis of an imported model's inputs, its size in the terms of the model around it.
type renaming map[string]string

var axisName = regexp.MustCompile(`x\d+\.\d+`)

func (r renaming) Replace(expression string) string {
	return axisName.ReplaceAllStringFunc(expression, func(axis string) string { return r[axis] })
}

// axesRead marks the axes of its inputs that a model computes with, or has conditions on.
func axesRead(g *graph.Graph) map[string]bool {
	read := map[string]bool{}
	for _, n := range g.Nodes {
		expressions := slices.Clone(n.Sizes)
		for _, condition := range n.Requires {
			expressions = append(expressions, condition.Holds)
		}
		for _, axis := range axisName.FindAllString(strings.Join(expressions, " "), -1) {
			read[axis] = true
		}
	}
	return read
}

// connect lets inputs of the trace take on what the model says of its own. The sizes of any other value have no names,
// so a model that reads some of its sizes takes that with the nominal ones there.
func (m *Imported) connect(c *call, path string, inputs []*Value) ([]*Value, renaming, error) {
	outer := slices.DeleteFunc(slices.Clone(c.symbols), func(v *Value) bool { return v.node.Op != graph.Input })
	read, axes, inputs := axesRead(m.graph), renaming{}, slices.Clone(inputs)
	for i, in := range m.graph.Inputs() {
		x, at := inputs[i], slices.Index(outer, inputs[i])
		if at >= 0 {
			if x.node.Element, x.node.Axis = in.Element, in.Axis; x.node.Dims == nil {
				x.node.Dims = slices.Clone(in.Dims)
				x.shape = x.node.Dims
			}
		}
		for axis, size := range in.Dims {
			name := fmt.Sprintf("x%d.%d", i, axis)
			if axes[name] = strconv.Itoa(size); at >= 0 {
				axes[name] = fmt.Sprintf("x%d.%d", at, axis)
			} else if axis == in.Axis {
				axes[name] = fmt.Sprintf("x0.%d", outer[0].node.Axis)
			} else if read[name] { // a reshape that copies every other axis fails unless this one has its size
				dims := make([]int, len(in.Dims))
				dims[axis] = size
				if inputs[i] = apply(graph.Node{Name: join(path, in.Name+".fixed_size"), Op: graph.Reshape, Attrs: graph.Attrs{Dims: dims}}, inputs[i]); inputs[i].err != nil {
					return nil, nil, inputs[i].err
				}
			}
		}
	}
	for _, in := range m.graph.Inputs() {
		for _, condition := range in.Requires {
			outer[0].node.Requires = append(outer[0].node.Requires, graph.Condition{Holds: axes.Replace(condition.Holds), Otherwise: condition.Otherwise})
		}
	}
	return inputs, axes, nil
}
