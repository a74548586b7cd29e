package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// reads lists the tensors that a node reads, and those that its branches do.
func reads(n *pb.Node) []string {
	names := slices.Clone(n.GetInputs())
	for _, a := range n.GetAttributes() {
		for _, inner := range a.GetGraph().GetNodes() {
			names = append(names, reads(inner)...)
		}
		for _, out := range a.GetGraph().GetOutputs() {
			names = append(names, out.GetName())
		}
	}
	return names
}

func producers(g *pb.Graph) map[string]*pb.Node {
	made := map[string]*pb.Node{}
	for _, n := range g.GetNodes() {
		for _, name := range n.GetOutputs() {
			made[name] = n
		}
	}
	return made
}

// selectors gives the integer inputs that pick a branch by being equal to a number, such as a sample rate, and that number.
// The branches of such a model are different networks, which take inputs of different sizes.
func selectors(g *pb.Graph) map[string]float64 {
	made, stored, scalars := producers(g), map[string]*pb.Tensor{}, map[string]bool{}
	for _, t := range g.GetInitializers() {
		stored[t.GetName()] = t
	}
	for _, in := range g.GetInputs() {
		t := in.GetType().GetTensor()
		scalars[in.GetName()] = stored[in.GetName()] == nil && (t.GetElement() == int32(wire.I64) || t.GetElement() == int32(wire.I32)) &&
			!slices.ContainsFunc(t.GetShape().GetDims(), func(d *pb.Dimension) bool { return d.GetSize() != 1 })
	}
	source := func(name string) string {
		for range maxNesting {
			if n := made[name]; len(n.GetInputs()) > 0 && slices.Contains([]string{"Cast", "Identity", "Squeeze", "Unsqueeze", "Reshape"}, n.GetOp()) {
				name = n.GetInputs()[0]
			}
		}
		return name
	}
	values := map[string]float64{}
	for _, n := range slices.Backward(g.GetNodes()) {
		if n.GetOp() != "If" || len(n.GetInputs()) == 0 {
			continue
		}
		test := made[source(n.GetInputs()[0])]
		for slot := 0; test.GetOp() == "Equal" && len(test.GetInputs()) == 2 && slot < 2; slot++ {
			input, number := source(test.GetInputs()[slot]), source(test.GetInputs()[1-slot])
			t := stored[number]
			if attributes := made[number].GetAttributes(); made[number].GetOp() == "Constant" && len(attributes) > 0 {
				t = attributes[0].GetTensor()
			}
			if a, err := Tensor(t); scalars[input] && err == nil && a.Len() == 1 {
				values[input] = a.At(0)
			}
		}
	}
	return values
}

// fix makes a constant of a scalar input.
func (im *importer) fix(in *pb.Value, number float64) {
	t := in.GetType().GetTensor()
	e, dims := wire.Element(t.GetElement()), t.GetShape().GetDims()
	if _, known := wire.Elements[e]; !known || len(dims) > graph.MaxRank || slices.ContainsFunc(dims, func(d *pb.Dimension) bool { return d.GetSize() > 1 }) {
		refusef("only a scalar can be given a value")
	}
	a := wire.ArrayOf(e, []float64{number}, wire.Ones(len(dims))...)
	if !e.IsFloat() && a.At(0) != number {
		refusef("it is of %v, so it cannot be %v", e, number)
	}
	im.graph.Fix(graph.Fixed{Name: in.GetName(), Value: float32(number)})
	im.define(in.GetName(), constant(a))
}

// buildIf takes one branch if a constant decides. Otherwise the model computes both, and picks. Where a size decides
// and both cannot be had, it takes the nominal one, and refuses the sizes that want the other.
func buildIf(c *call) *value {
	condition := c.in[0]
	if graph.Elements(condition.shape.Ints()) != 1 {
		refusef("its condition must be one value, not of shape %v", condition.shape.Ints())
	}
	holds := one
	if condition.isConstant() {
		holds = size.Equal(size.Equal(condition.at(0), zero), zero)
	}
	names, taken := [2]string{"else_branch", "then_branch"}, size.Equal(holds, size.Of(holds.Value))
	results := c.branch(names[holds.Int()], taken)
	if !condition.isFixed() {
		var picked []*value
		err := wire.Try(func() {
			for i, other := range c.branch(names[1-holds.Int()], size.Equal(taken, zero)) {
				picked = append(picked, c.spell(func() *value { return c.pick(taken, results[i], other) }))
			}
		})
		switch {
		case err == nil:
			results = picked
		case condition.isComputed():
			refusef("%w; if a scalar input decides it, give that a value, with --onnx-value NAME=NUMBER or onnx.InputValue", err)
		default:
			c.hold(taken, "takes another branch there")
		}
	}
	c.more = results[1:]
	return results[0]
}

// pick gives a where the nominal branch is taken, and otherwise b.
func (c *call) pick(taken size.Expr, a, b *value) *value {
	switch condition := c.in[0]; {
	case a.items != nil || b.items != nil || a.rank() != b.rank() || a.isCodes() || b.isCodes() || condition.isComputed() && !a.shape.Same(b.shape):
		refusef("its branches give %v of shape %v and %v of shape %v", a.element, a.shape.Ints(), b.element, b.shape.Ints())
	case condition.isComputed():
		return c.op("Where", c.reshape(condition, nil), a, b)
	case a.isConstant() && b.isConstant() && a.shape.Same(b.shape):
		return c.op("Where", sized(wire.Bool, size.Shape{taken}), a, b)
	}
	return c.node(graph.Choose, graph.Attrs{Axis: 1, Sizes: size.Shape{taken}.Texts()}, b, a)
}

func (c *call) branch(name string, taken size.Expr) []*value {
	g := c.attribute(name).GetGraph()
	if len(g.GetOutputs()) != len(c.source.GetOutputs()) {
		refusef("its %s must have %d outputs", name, len(c.source.GetOutputs()))
	}
	c.branches = append(c.branches, taken)
	defer func() { c.branches = c.branches[:len(c.branches)-1] }()
	return c.subgraph(g, nil)
}

// subgraph translates a branch or one turn of a loop, whose names end with it.
func (c *call) subgraph(g *pb.Graph, inputs []*value) (results []*value) {
	var own []string
	defer func() {
		for _, name := range own {
			delete(c.values, name)
			delete(c.initializers, name)
		}
	}()
	for i, v := range inputs {
		c.define(g.GetInputs()[i].GetName(), v)
		own = append(own, g.GetInputs()[i].GetName())
	}
	for _, t := range g.GetInitializers() {
		if c.values[t.GetName()] != nil || c.initializers[t.GetName()] != nil {
			refusef("the name %q is defined twice", t.GetName())
		}
		c.initializers[t.GetName()], own = t, append(own, t.GetName())
	}
	for _, n := range g.GetNodes() {
		if err := wire.Try(func() { c.translateNode(n) }); err != nil {
			refusef("node %q (%s): %w", label(n), operatorName(n), err)
		}
		own = append(own, n.GetOutputs()...)
	}
	for _, out := range g.GetOutputs() {
		v := c.lookup(out.GetName())
		results = append(results, v)
	}
	return results
}
