package lowering

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// forms completes the lowered node for each integer form. It starts as a copy of n with its activations and Codes.
var forms = map[op.Form]func(lowered, n *graph.Node) error{
	op.Moves: unchanged, op.Rounds: unchanged, op.Requantize: quantize, op.Table: lookup, op.Affine: affine, op.Layer: layer,
}

// HasIntegerForm reports whether the operation of n can work on codes.
func HasIntegerForm(n *graph.Node) bool { return n.Traits().OnCodes != op.None }

// Node returns the converted form of n for activations with the parameters in, one each, and a result
// with the parameters out, which is nil if n Accumulates. The activations of the new node are Input
// nodes that stand for those of n. Its other operands are Param nodes: those of n, or new ones.
func Node(n *graph.Node, in []quant.Params, out *quant.Params) (*graph.Node, error) {
	activations := n.Activations()
	if len(in) != len(activations) {
		return nil, fmt.Errorf("it has %d operands, not %d", len(activations), len(in))
	}
	operands := make([]*graph.Node, len(in))
	for i, codes := range in {
		operands[i] = &graph.Node{Name: activations[i].Name, Op: graph.Input, Codes: &codes}
	}
	return On(n, operands, graph.Type{Codes: out})
}

// On is Node for activations that are converted nodes already.
func On(n *graph.Node, activations []*graph.Node, out graph.Type) (*graph.Node, error) {
	finish := forms[n.Traits().OnCodes]
	if n.Op == graph.Embedding { // which has codes for its table alone
		finish = layer
	}
	if finish == nil {
		return nil, errors.New("it has no integer form")
	}
	lowered := &graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Inputs: slices.Clone(activations)}
	lowered.Epsilon, lowered.Momentum, lowered.Frozen = 0, 0, false
	if out.IsPerChannel() {
		lowered.SetType(out) // and its Clip stays, since that falls on other codes in each channel
	} else if out.IsCodes() {
		codes := out.Codes.Clip(n.Clip.Limits())
		lowered.Codes, lowered.Clip = &codes, nil
	}
	return lowered, finish(lowered, n)
}

func unchanged(lowered, n *graph.Node) error {
	lowered.Inputs = append(lowered.Inputs, n.Inputs[len(lowered.Inputs):]...)
	return nil
}

func quantize(lowered, _ *graph.Node) error {
	lowered.Op = graph.Quantize
	return nil
}

func lookup(lowered, n *graph.Node) error {
	f, alpha, beta := function.All[function.Index(n.Op)].At, float64(n.Alpha), float64(n.Beta)
	table := quant.Table(*lowered.Inputs[0].Codes, *lowered.Codes, func(x float64) float64 { return f(x, alpha, beta) })
	lowered.Op, lowered.Attrs = graph.Lookup, graph.Attrs{Alpha: n.Alpha, Beta: n.Beta} // so that export can recognize the function
	attach(lowered, "table", &graph.Tensor{DType: graph.U8, Shape: []int{len(table)}, Uint8s: table})
	return nil
}

// affine gives A = (k·sx)/sy and B = offset/sy.
func affine(lowered, n *graph.Node) error {
	gains, offsets, err := AffineTerms(n)
	if err != nil {
		return err
	}
	sx, sy := lowered.Inputs[0].Codes.Scale, lowered.Codes.Scale
	for c := range gains {
		gains[c], offsets[c] = quant.ProductMultiplier(gains[c], sx, sy), offsets[c]/sy
	}
	lowered.Op = graph.Affine
	attach(lowered, "weight", graph.Floats(gains, len(gains)))
	attach(lowered, "bias", graph.Floats(offsets, len(offsets)))
	return nil
}

// AffineTerms returns new slices with the gain and the offset of each channel of a BatchNorm or an Affine.
func AffineTerms(n *graph.Node) (gains, offsets []float32, err error) {
	if n.Op == graph.BatchNorm {
		var f fold.Folding
		err := f.Fold(n, len(n.Inputs[graph.SlotGamma].Value.Floats))
		return f.Gains, f.Offsets, err
	}
	weight, bias := n.Inputs[graph.SlotWeight], n.Inputs[graph.SlotBias]
	if weight.Op != graph.Param || bias.Op != graph.Param || len(weight.Value.Floats) != len(bias.Value.Floats) {
		return nil, nil, errors.New("its weight and bias must be parameters of one length")
	}
	return slices.Clone(weight.Value.Floats), slices.Clone(bias.Value.Floats), nil
}

// attach gives n one more operand, a new parameter.
func attach(n *graph.Node, name string, value *graph.Tensor) {
	n.Inputs = append(n.Inputs, &graph.Node{Name: n.Name + "." + name, Op: graph.Param, Value: value})
}
