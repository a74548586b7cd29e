package convert

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// foldFloats leaves only what the engine runs. It does layers and constants in one sweep, since a
// layer's weights may be computed from constants, and a constant by a layer.
func foldFloats(g *graph.Graph) error {
	users := g.Users()
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		var err error
		switch {
		case n.Op == graph.Input || n.Op == graph.Param || onlyTransposesWeights(n, users[n]):
			return n, nil
		case n.Op.Recurrent() && n.Bits > 0 && n.Inputs[graph.SlotRecurrentWeight].Value.DType.IsFloat():
			err = roundRecurrent(n)
		case n.Op == graph.BatchNorm:
			err = foldNorm(n)
		case n.Op.Weighted() && n.Inputs[graph.SlotX].Type().IsFloat():
			err = foldLayer(n)
		}
		if err == nil && n.IsConstant() {
			err = engine.Fold(n, engine.Options{Threads: 1, Exact: true}) // on the portable kernels, which every CPU has
		}
		return n, err
	})
}

// onlyTransposesWeights spares a linear layer's weights from being transposed there and back.
func onlyTransposesWeights(n *graph.Node, users []*graph.Node) bool {
	return n.Op == graph.Transpose && slices.Equal(n.Dims, []int{1, 0}) && !slices.ContainsFunc(users, func(user *graph.Node) bool {
		return user == nil || user.Op != graph.AddMM || user.Inputs[graph.SlotX] == n
	})
}

func foldNorm(n *graph.Node) error {
	gains, offsets, err := lowering.AffineTerms(n)
	n.Op, n.Attrs = graph.Affine, graph.Attrs{Rank: n.Rank, Clip: n.Clip}
	n.Inputs = []*graph.Node{
		n.Inputs[graph.SlotX], param(n, "weight", graph.Floats(gains, len(gains))), param(n, "bias", graph.Floats(offsets, len(offsets))),
	}
	return err
}

func foldLayer(n *graph.Node) error {
	weights, bias := lowering.OutputMajor(n), n.Input(graph.SlotBias)
	if matrix := n.Inputs[graph.SlotWeight]; weights == nil && matrix.Op == graph.Param && len(matrix.Value.Shape) == 2 {
		weights = param(n, "weight", lowering.Transposed(matrix.Value))
	}
	if weights == nil || weights.Op != graph.Param || len(weights.Value.Shape) < 2 || bias != nil && bias.Op != graph.Param {
		return errors.New("its weights and bias must be constants, with two axes or more for the weights; they cannot depend on an input")
	}
	if n.Normalizes() {
		var f fold.Folding
		shape := weights.Value.Shape
		if err := f.Fold(n, shape[0]); err != nil {
			return err
		}
		weights = param(n, "weight", graph.Floats(f.Floats(weights.Value.Floats), slices.Clone(shape)...))
		bias = param(n, "bias", graph.Floats(f.Offsets, shape[0]))
	}
	if n.Op == graph.AddMM {
		n.Op = graph.Linear
	}
	n.Epsilon, n.Momentum, n.Frozen = 0, 0, false
	if n.Inputs = []*graph.Node{n.Inputs[graph.SlotX], weights}; bias != nil {
		n.Inputs = append(n.Inputs, bias)
	}
	return nil
}

func roundRecurrent(n *graph.Node) error {
	weights := n.Inputs[graph.SlotRecurrentWeight]
	if len(weights.Value.Shape) != 2 || slices.ContainsFunc(weights.Value.Floats, func(w float32) bool { return w-w != 0 }) {
		return fmt.Errorf("its weights %q must be a matrix of finite numbers; go back to a checkpoint from before training diverged", weights.Name)
	}
	n.Inputs[graph.SlotRecurrentWeight] = &graph.Node{Name: weights.Name, Op: graph.Param, Value: recurrent.Quantize(weights.Value, n.Bits)}
	return nil
}

func param(owner *graph.Node, name string, value *graph.Tensor) *graph.Node {
	return &graph.Node{Name: owner.Name + "." + name, Op: graph.Param, Value: value}
}

var roundings = map[graph.DType]func(float32) float32{
	graph.F32:  func(w float32) float32 { return w },
	graph.BF16: func(w float32) float32 { return half.FromBF16(half.ToBF16(w)) },
	graph.F16:  func(w float32) float32 { return half.FromF16(half.ToF16(w)) },
}

// roundWeights leaves a parameter as it is for its users that do not read it as weights.
func (o Options) roundWeights(g *graph.Graph) error {
	round, rounded := roundings[o.DType], map[*graph.Node]*graph.Node{}
	if round == nil {
		return nil
	}
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		old := n.Input(graph.SlotWeight)
		if !n.Op.Weighted() || !old.Value.DType.IsFloat() || old.Value.DType == o.DType {
			return n, nil
		}
		if rounded[old] == nil {
			value := old.Value.Clone()
			value.DType = o.DType
			for i, w := range old.Value.Floats {
				if value.Floats[i] = round(w); math.IsInf(float64(value.Floats[i]), 0) {
					return nil, fmt.Errorf("the weight %v is too large for %s; use a type with more range: %s, then %s", w, o.DType, graph.BF16, graph.F32)
				}
			}
			rounded[old] = &graph.Node{Name: unnumbered(old.Name), Op: graph.Param, Value: value}
		}
		n.Inputs[graph.SlotWeight] = rounded[old]
		return n, nil
	})
}
