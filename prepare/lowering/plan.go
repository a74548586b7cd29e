// Package lowering defines the integer computation that a prepared graph stands for. Training and conversion both use it, so they
// cannot disagree.
//
// A value is quantized, or "on a grid", if it is an observed activation, or comes from one through operations that only move data.
// An operation on such values whose only user is an Observe forms one integer operation with that Observe. With per-channel
// activations, that holds only for layers with weights; any other operation then computes in float.
package lowering

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/quant"
)

// Role says what becomes of a node of a prepared graph.
type Role int

// The roles.
const (
	// Float stays as it is, and reads operands on a grid as their dequantized values. Every node of
	// a graph without observers has this role.
	Float Role = iota
	// Weight is the Observe of a layer's weights, or the Transpose after it. The layer absorbs both.
	Weight
	// Quantizes is an Observe that turns its operand into codes.
	Quantizes
	// Computes takes codes and gives those of its only user, an Observe.
	Computes
	// Absorbed is the Observe after a node that Computes.
	Absorbed
	// Moves takes codes and gives some of the same codes.
	Moves
	// Accumulates is a quantized layer with no Observe of its own: it gives f32(acc)·(sx·sw). For an embedding, acc is a code and sx is 1.
	Accumulates
)

// Plan holds the roles of a graph's nodes. It stays valid while scales and parameters change.
type Plan struct {
	roles map[*graph.Node]Role
	grids map[*graph.Node]grid
	// shapes holds the nominal shapes, to follow channels through moves. It is nil without per-channel activations.
	shapes map[*graph.Node][]int
}

type grid struct {
	observe *graph.Node
	// clip is that of the node that computed the codes, and padded says that zeros were added since.
	clip       *graph.Bounds
	padded     bool
	perChannel bool
}

// Analyze returns the plan of a verified graph.
func Analyze(g *graph.Graph) (*Plan, error) {
	p := &Plan{roles: make(map[*graph.Node]Role, len(g.Nodes)), grids: make(map[*graph.Node]grid, len(g.Nodes))}
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == graph.Observe && n.Observer.PerChannel && !n.Observer.Weight }) {
		var err error
		if p.shapes, err = g.Shapes(nil); err != nil {
			return nil, err
		}
	}
	users := g.Users()
	for _, n := range g.Nodes {
		if err := p.assign(n, users[n]); err != nil {
			return nil, n.Wrap(err)
		}
	}
	return p, nil
}

// AnalyzeTypes returns the plan of a graph together with its current [Plan.Types].
func AnalyzeTypes(g *graph.Graph) (*Plan, map[*graph.Node]graph.Type, error) {
	p, err := Analyze(g)
	if err != nil {
		return nil, nil, err
	}
	types, err := p.Types(g)
	return p, types, err
}

func (p *Plan) assign(n *graph.Node, users []*graph.Node) error {
	if len(n.Inputs) == 0 {
		return nil
	}
	x, onGrid, perChannel := n.Inputs[0], true, false
	for _, in := range n.Activations() {
		onGrid, perChannel = onGrid && p.Grid(in) != nil, perChannel || p.PerChannel(in)
	}
	weight, _ := Weights(n)
	observed := len(users) == 1 && users[0] != nil && users[0].Op == graph.Observe && !users[0].Observer.Weight
	switch {
	case n.Op == graph.Observe && n.Observer.Weight, n.Op == graph.Transpose && p.roles[x] == Weight:
		p.roles[n] = Weight
		return checkWeightUsers(n, users)
	case n.Op == graph.Observe && p.roles[x] == Computes:
		p.roles[n], p.grids[n] = Absorbed, p.grids[x]
	case n.Op == graph.Observe:
		p.roles[n], p.grids[n] = Quantizes, grid{observe: n, perChannel: n.Observer.PerChannel}
	case weight != nil && !onGrid && n.Op != graph.Embedding:
		return errors.New("its weights are quantized but its input is not; prepare the model again")
	case onGrid && perChannel && weight == nil:
		if (MovesCodes(n) || n.Op == graph.Concat && n.Clip == nil) && KeepsChannels(n, p.shapes) {
			p.roles[n], p.grids[n] = Moves, grid{observe: p.Grid(x), perChannel: true}
		}
	case onGrid && MovesCodes(n):
		moved := p.grids[x]
		moved.padded = moved.padded || n.Op == graph.Pad
		p.roles[n], p.grids[n] = Moves, moved
	case onGrid && observed && (weight != nil || !n.Op.Weighted() && HasIntegerForm(n) && !users[0].Observer.PerChannel):
		p.roles[n], p.grids[n] = Computes, grid{observe: users[0], clip: n.Clip, perChannel: users[0].Observer.PerChannel}
	case weight != nil:
		p.roles[n] = Accumulates
	}
	return nil
}

func checkWeightUsers(n *graph.Node, users []*graph.Node) error {
	for _, user := range users {
		if user != nil && user.Op == graph.Transpose && n.Op == graph.Observe {
			continue // which is checked in its turn
		}
		if weight, _ := Weights(user); weight == nil || user.Inputs[graph.SlotWeight] != n {
			return errors.New("quantized weights must be a parameter that only layers read, by output channel; prepare the model again")
		}
	}
	return nil
}

// Role returns the role of n.
func (p *Plan) Role(n *graph.Node) Role { return p.roles[n] }

// Grid returns the Observe node that holds the scale of n's value, or nil if that is float. For a node that Computes, it is its
// user.
func (p *Plan) Grid(n *graph.Node) *graph.Node { return p.grids[n].observe }

// PerChannel reports whether the value of n is on a grid with a scale for each channel.
func (p *Plan) PerChannel(n *graph.Node) bool { return p.grids[n].perChannel }

// Types returns the type of every value of the planned graph under the current scales.
func (p *Plan) Types(g *graph.Graph) (map[*graph.Node]graph.Type, error) {
	types := make(map[*graph.Node]graph.Type, len(g.Nodes))
	for _, n := range g.Nodes {
		var err error
		if p.roles[n] != Moves || !p.PerChannel(n) {
			if types[n], err = p.Type(n); err != nil {
				return nil, err
			}
			continue
		}
		operands := make([]graph.Type, len(n.Inputs))
		for i, in := range n.Inputs {
			operands[i] = types[in]
		}
		types[n], _ = geometry.MovedType(n, OperandShapes(n, p.shapes), p.shapes[n], operands)
	}
	return types, nil
}

// Type returns the type of one value under the current scales. That of a per-channel move depends on all
// the moves before it, so only Types gives it.
func (p *Plan) Type(n *graph.Node) (graph.Type, error) {
	if p.Grid(n) == nil {
		return graph.Type{}, nil
	}
	codes, err := p.Codes(n)
	switch {
	case err != nil || !p.PerChannel(n):
		return graph.Type{Codes: &codes}, err
	case p.roles[n] == Moves:
		return graph.Type{}, errors.New("the type of a per-channel move needs those of its operands")
	}
	return p.Grid(n).Observer.Type(), nil
}

// Codes returns the current parameters of a value on a grid with one scale.
func (p *Plan) Codes(n *graph.Node) (quant.Params, error) {
	g := p.grids[n]
	if len(g.observe.Observer.Scales) == 0 {
		return quant.Params{}, fmt.Errorf("the tensor %q has no scale, since the model has seen no data; calibrate or train it first",
			g.observe.Inputs[0].Name)
	}
	codes := g.observe.Observer.Params().Clip(g.clip.Limits())
	if g.padded {
		codes.Lo, codes.Hi = min(codes.Lo, codes.Zero), max(codes.Hi, codes.Zero)
	}
	return codes, nil
}

// MovesCodes reports whether every result of n is one of its operand's values, or zero. Dropout
// counts, as it is the identity outside training.
func MovesCodes(n *graph.Node) bool { return n.Traits().OnCodes == op.Moves }

// KeepsChannels reports whether each output channel of a move or a concatenation comes from a single input channel.
func KeepsChannels(n *graph.Node, shapes map[*graph.Node][]int) bool {
	var labels [][]struct{}
	for _, in := range n.Inputs {
		labels = append(labels, make([]struct{}, geometry.Batch(shapes[in]).Channels))
	}
	return geometry.MoveChannels(n, OperandShapes(n, shapes), shapes[n], labels, struct{}{}) != nil
}

// OperandShapes returns the shapes of n's operands.
func OperandShapes(n *graph.Node, shapes map[*graph.Node][]int) (operands [][]int) {
	for _, in := range n.Inputs {
		operands = append(operands, shapes[in])
	}
	return operands
}
