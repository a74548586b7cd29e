package graph

import (
	"maps"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

// spec is all that is true of an operation on every back end. Rows name no fields, so that one with a
// part missing does not compile.
type spec struct {
	operands
	types  typeRule
	stages []Stage
	check  func(*Node) error
	shape  func(shapeCall) (size.Shape, error)
	axes   axisRule
	// The rest become op.Traits.
	onCodes      func(*Node) op.Form
	clip         op.Clipping
	reach        op.Reach
	keepsFactors func(*Node) bool
}

// operands says that the first `needs` must be there, `takes` may be, and the first `values` of them
// are activations rather than parameters.
type operands struct{ needs, takes, values int }

const many = 1 << 30

var (
	unary, binary, fused = operands{1, 1, 1}, operands{2, 2, 2}, operands{2, 7, 1}

	anyStage, unconverted = []Stage{Float, Prepared, Converted}, []Stage{Float, Prepared}

	none, rounds, layer = always(op.None), always(op.Rounds), always(op.Layer)
	noCheck             = always[error](nil)
	yes, no             = always(true), always(false)
)

var specs = map[Op]spec{}

// Rules read specs, so it cannot be their initializer.
func init() {
	for _, table := range []map[Op]spec{sourceSpecs, layerSpecs, elementwiseSpecs, functionSpecs(), reductionSpecs, spatialSpecs, resamplingSpecs, moveSpecs, indexingSpecs} {
		maps.Copy(specs, table)
	}
}

func always[T any](answer T) func(*Node) T { return func(*Node) T { return answer } }

func movesIf(holds bool, otherwise op.Form) op.Form {
	if holds {
		return op.Moves
	}
	return otherwise
}

func moves(n *Node) op.Form { return movesIf(n.Clip == nil, op.None) }

// Traits describes a verified node to qatkit's own passes. It may change in any release.
func (n *Node) Traits() op.Traits {
	s := specs[n.Op]
	if n.Type().IsInteger() {
		return op.Traits{OnCodes: op.None, Clip: op.Apart, Reach: s.reach}
	}
	return op.Traits{OnCodes: s.onCodes(n), Clip: s.clip, Reach: s.reach, KeepsFactors: s.keepsFactors(n)}
}

// Weighted reports whether op is a convolution or a linear layer.
func (op Op) Weighted() bool {
	return op == Conv || op == ConvTranspose || op == AddMM || op == Linear
}

// HasWeights reports whether op has a quantizable tensor in SlotWeight, with its output channels or rows first.
func (op Op) HasWeights() bool { return op.Weighted() || op == Embedding }

// Recurrent reports whether op is an LSTM or a GRU.
func (op Op) Recurrent() bool { return op == LSTM || op == GRU }

// Activations gives the operands of n that are activations rather than parameters.
func (n *Node) Activations() []*Node {
	return n.Inputs[:min(specs[n.Op].values, len(n.Inputs))]
}

// Normalizes reports whether n is a batch norm, or a layer fused with one.
func (n *Node) Normalizes() bool {
	return n.Op == BatchNorm || n.Op.Weighted() && n.Input(SlotGamma) != nil
}

// KeepsStatistics reports whether n Normalizes, and has a running mean and variance.
func (n *Node) KeepsStatistics() bool { return n.Normalizes() && n.Input(SlotMean) != nil }
