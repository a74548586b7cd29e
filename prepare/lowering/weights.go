package lowering

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/fold"
)

// Weights returns the Param that holds the weights of a quantized layer, output channels first, or the table of an embedding, and
// the Observe node that quantizes them. For any other node both are nil.
func Weights(n *graph.Node) (param, observe *graph.Node) {
	if n == nil || !n.Op.HasWeights() {
		return nil, nil
	}
	observe = OutputMajor(n)
	if observe == nil || observe.Op != graph.Observe || !observe.Observer.Weight || observe.Observer.Axis != 0 {
		return nil, nil
	}
	if param = observe.Inputs[0]; param.Op != graph.Param || len(param.Value.Shape) < 2 {
		return nil, nil
	}
	return param, observe
}

// Quantized reports whether n is a layer whose weights are codes, or will be once it is converted.
func Quantized(n *graph.Node) bool {
	param, _ := Weights(n)
	return param != nil || n.Op.Weighted() && n.Inputs[graph.SlotX].Type().IsCodes() || n.Op == graph.Embedding && n.Inputs[graph.SlotWeight].Value.DType == graph.I8
}

// AroundLayers marks the nodes downstream of some layer with weights, and those upstream of one.
func AroundLayers(g *graph.Graph) (after, before map[*graph.Node]bool) {
	after, before = map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		after[n] = slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return x.Op.Weighted() || after[x] })
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, x := range n.Activations() {
			before[x] = before[x] || before[n] || n.Op.Weighted()
		}
	}
	return after, before
}

// OutputMajor returns the node that holds the weights of a layer with output channels first. An AddMM
// has one only if its matrix is a Transpose.
func OutputMajor(n *graph.Node) *graph.Node {
	weight := n.Inputs[graph.SlotWeight]
	switch {
	case n.Op != graph.AddMM:
		return weight
	case weight.Op == graph.Transpose && slices.Equal(weight.Dims, []int{1, 0}):
		return weight.Inputs[0]
	default:
		return nil
	}
}

// ObserveWeights starts the weight observer of a quantized layer afresh, unless it is frozen. A
// per-channel observer sees the weights, and a per-tensor one sees them with batch norm folded in.
// Both see them with per-channel input scales folded in.
func ObserveWeights(n *graph.Node, inputs fold.Inputs) error {
	param, observe := Weights(n)
	o, err := observers.New(observe.Observer)
	if err != nil {
		return err
	}
	values, shape := inputs.Weights(param.Value), param.Value.Shape
	if observe.Observer.SeesFolded() && n.Normalizes() {
		var f fold.Folding
		if err := f.Fold(n, shape[0]); err != nil {
			return err
		}
		values = f.Floats(values)
	}
	o.Reset()
	if err := o.Calibrate(values, shape...); err != nil {
		return fmt.Errorf("its weights %q: %w", param.Name, err)
	}
	return nil
}

// layer folds batch norm and gives int8 weights and an int32 bias, even where there was none. An embedding gets only its table.
func layer(lowered, n *graph.Node) error {
	param, observe := Weights(n)
	if param == nil {
		return errors.New("its weights are not quantized")
	}
	inputs := fold.InputsOf(n, lowered.Inputs[graph.SlotX].Type())
	values, shape := inputs.Weights(fold.Compensated(param.Value, observe.Observer)), param.Value.Shape
	if i := slices.IndexFunc(values, func(w float32) bool { return !(w >= -math.MaxFloat32 && w <= math.MaxFloat32) }); i >= 0 {
		return fmt.Errorf("its weights %q hold %v; go back to a checkpoint from before training diverged", param.Name, values[i])
	}
	var f fold.Folding
	if err := f.Fold(n, shape[0]); err != nil {
		return err
	}
	if err := f.Quantize(observe.Observer, len(values)/shape[0], inputs.Scales...); err != nil {
		return err
	}
	if n.Op == graph.AddMM {
		lowered.Op = graph.Linear
	}
	attach(lowered, "weight", &graph.Tensor{
		DType: graph.I8, Shape: slices.Clone(shape), Int8s: f.Codes(values), Scales: f.Scales, Bits: observe.Observer.Bits, Budgeted: observe.Observer.Budgeted,
	})
	if n.Op != graph.Embedding {
		attach(lowered, "bias", &graph.Tensor{DType: graph.I32, Shape: []int{shape[0]}, Int32s: f.Bias})
	}
	return nil
}

// AsTake turns an Embedding whose table has lost its observer back into a Take, which is ONNX's Gather.
func AsTake(n *graph.Node) {
	if n.Op == graph.Embedding && !Quantized(n) {
		n.Op, n.Inputs = graph.Take, []*graph.Node{n.Inputs[graph.SlotWeight], n.Inputs[graph.SlotX]}
	}
}

// Transposed returns a transposed copy of a float matrix.
func Transposed(matrix *graph.Tensor) *graph.Tensor {
	rows, columns, values := matrix.Shape[0], matrix.Shape[1], make([]float32, len(matrix.Floats))
	kernels.ToKernelOrder(kernels.Conv{Out: rows, In: columns, Groups: 1}, values, matrix.Floats)
	return &graph.Tensor{DType: matrix.DType, Shape: []int{columns, rows}, Floats: values}
}

// ScaleOutputs multiplies each output channel of a layer, which has these weights, by a positive factor.
func ScaleOutputs(layer *graph.Node, weights *graph.Tensor, factors []float32) {
	scaled := []*graph.Node{{Value: weights}, layer.Input(graph.SlotBias)}
	if layer.Normalizes() { // which would undo a factor on the weights as soon as it trained
		scaled = layer.Inputs[graph.SlotGamma : graph.SlotBeta+1]
	}
	for _, param := range scaled {
		for i := 0; param != nil && i < len(param.Value.Floats); i++ {
			param.Value.Floats[i] *= factors[i/(len(param.Value.Floats)/len(factors))]
		}
	}
}

// Tied lists the layers and embeddings that read each Observe of weights, in the graph's order.
func Tied(g *graph.Graph) map[*graph.Node][]*graph.Node {
	readers := map[*graph.Node][]*graph.Node{}
	for _, n := range g.Nodes {
		if _, observe := Weights(n); observe != nil {
			readers[observe] = append(readers[observe], n)
		}
	}
	return readers
}

// RemoveObservers replaces each Observe node by its input, which leaves the float model.
func RemoveObservers(g *graph.Graph) error {
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if n.Op.Recurrent() && n.Inputs[graph.SlotRecurrentWeight].Value.DType.IsFloat() {
			n.Bits = 0
		}
		if AsTake(n); n.Op == graph.Observe {
			return n.Inputs[0], nil
		}
		return n, nil
	})
}
