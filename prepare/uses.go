package prepare

import (
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// demand says what a value is for, looking ahead as far as the next weighted or float node.
type demand int

const (
	forFloatLayer demand = iota // only layers that the configuration leaves in float
	forResult                   // an output, or an operation with no integer form
	forLayer                    // a quantized layer
)

// use is what lies ahead of a value.
type use struct {
	demand demand
	// floatsSuffice is set if no user would gain from codes, so that the value is not rounded.
	floatsSuffice bool
}

// finishes reports whether n can work on x in the epilogue of what computes x: as an activation, as
// arithmetic with constants, or as the product with a gate.
func finishes(n, x *graph.Node, constant map[*graph.Node]bool) bool {
	return pointwise(n, constant) || n.Op == graph.Mul && pointwise(x, constant)
}

// pointwise reports whether n maps each value of one operand to another.
func pointwise(n *graph.Node, constant map[*graph.Node]bool) bool {
	t := n.Traits()
	varying := slices.DeleteFunc(slices.Clone(n.Activations()), func(in *graph.Node) bool { return constant[in] })
	return (t.Reach == op.Value || t.Reach == op.Channel) && t.OnCodes != op.Moves && len(varying) == 1
}

func findUses(g *graph.Graph, choices map[*graph.Node]choice, constant map[*graph.Node]bool) map[*graph.Node]use {
	users, uses := g.Users(), make(map[*graph.Node]use, len(g.Nodes))
	through := func(user, x *graph.Node) use {
		switch {
		case choices[user].float:
			return use{forFloatLayer, true}
		case user == nil || !lowering.HasIntegerForm(user):
			return use{forResult, true}
		case user.Op.Weighted():
			return use{forLayer, false}
		}
		demand := uses[user].demand
		return use{demand, demand < forLayer || !choices[x].activations.perTensor() && finishes(user, x, constant)}
	}
	for _, n := range slices.Backward(g.Nodes) {
		all := use{forFloatLayer, true}
		for _, user := range users[n] {
			one := through(user, n)
			all = use{max(all.demand, one.demand), all.floatsSuffice && one.floatsSuffice}
		}
		uses[n] = all
	}
	return uses
}

// edges marks what stays wide by default: the weights of the first and last layers, small tables, and the values
// that are an input of the model or of a last layer.
func edges(g *graph.Graph) (weights, activations map[*graph.Node]bool) {
	weights, activations = map[*graph.Node]bool{}, map[*graph.Node]bool{}
	afterLayer, beforeLayer := lowering.AroundLayers(g)
	parameters := 0
	for _, n := range g.Nodes {
		if n.Op == graph.Param {
			parameters += len(n.Value.Floats)
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		last := n.Op.Weighted() && !beforeLayer[n]
		weights[n] = last || !afterLayer[n] && !isLookup(n) || isSmallLookup(n, parameters)
		// All that lies before the first layer is the input still, and all after the last is the output.
		activations[n] = activations[n] || !beforeLayer[n] || !afterLayer[n] && !n.Op.Weighted()
		for _, x := range n.Activations() {
			activations[x] = activations[x] || last || activations[n] && (lowering.MovesCodes(n) || n.Op == graph.Concat)
		}
	}
	return weights, activations
}

// carriedValues marks those that a sum, a product or an average reads, such as the path through a residual
// network. Few bits there would make no layer faster, and their errors would add up from block to block.
func carriedValues(g *graph.Graph) map[*graph.Node]bool {
	carried, constant := map[*graph.Node]bool{}, constants(g)
	for _, n := range slices.Backward(g.Nodes) {
		passesOn := lowering.MovesCodes(n) || n.Op == graph.Concat
		for _, x := range n.Activations() {
			carried[x] = carried[x] || passesOn && carried[n] || !passesOn && !n.Op.Weighted() && !pointwise(n, constant)
		}
	}
	return carried
}

// exactValues marks integers, and all that follows an operation with no integer form or an input whose batch is
// not on axis 0, up to the next layer with weights. Rounding there would save little, and the layer rounds best by its
// own channels.
func exactValues(g *graph.Graph) map[*graph.Node]bool {
	exact, constant := map[*graph.Node]bool{}, constants(g)
	starts := func(x *graph.Node) bool {
		divides := x.Op == graph.Div && constant[x.Inputs[1]] // and so becomes a product
		return exact[x] || !constant[x] && (x.Type().IsInteger() || x.Op == graph.Input && x.Axis != 0 || x.Op != graph.Input && x.Op != graph.Dequantize && !divides && !lowering.HasIntegerForm(x))
	}
	for _, n := range g.Nodes {
		exact[n] = n.Op != graph.Input && !lowering.IsLayer(n) && (n.Type().IsInteger() || slices.ContainsFunc(n.Activations(), starts))
	}
	maps.Copy(exact, spectralFrontEnd(g))
	maps.Copy(exact, statefulValues(g))
	return exact
}

// statefulValues marks the layers that update a fed-back state, and all that depends on one but the other layers.
// Errors in a state add up from step to step, and calibration seldom sees the range that it reaches in a long run.
func statefulValues(g *graph.Graph) map[*graph.Node]bool {
	marked, stateful := lowering.StateReaders(g), lowering.States(g)
	for _, n := range g.Nodes {
		if slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return stateful[x] }) {
			if stateful[n] = true; !lowering.IsLayer(n) {
				marked[n] = true
			}
		}
	}
	return marked
}

// isMagnitude holds for √(a² + b²).
func isMagnitude(n *graph.Node) bool {
	isNoSquare := func(x *graph.Node) bool { return x.Op != graph.Mul || x.Inputs[0] != x.Inputs[1] }
	return n.Op == graph.Sqrt && n.Inputs[0].Op == graph.Add && !slices.ContainsFunc(n.Inputs[0].Inputs, isNoSquare)
}

// spectralFrontEnd marks what leads from an input to a logarithm or a magnitude through no activation, such as the
// filters of a spectrogram. Quiet bands and quiet sounds matter there, and 8 bits would round them away.
func spectralFrontEnd(g *graph.Graph) map[*graph.Node]bool {
	learned, front := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		activates := n.Traits().OnCodes == op.Table && n.Op != graph.Abs || n.Op.Weighted() && n.Clip != nil || n.Op == graph.PReLU ||
			n.Op == graph.Softmax || n.Op.Recurrent()
		learned[n] = activates || slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return learned[x] })
	}
	_, beforeLayer := lowering.AroundLayers(g)
	for _, n := range slices.Backward(g.Nodes) {
		for _, x := range n.Activations() {
			if x.Op != graph.Input && (front[n] || (n.Op == graph.Log || isMagnitude(n)) && !learned[n] && beforeLayer[n]) {
				front[x] = true
			}
		}
	}
	return front
}

// normalizedValues marks those that a norm without running statistics reads, as they are or moved.
func normalizedValues(g *graph.Graph) map[*graph.Node]bool {
	marked := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if n.Op == graph.LayerNorm || n.Op == graph.GroupNorm || marked[n] && lowering.MovesCodes(n) {
			marked[n.Inputs[0]] = true
		}
	}
	return marked
}
