package stock

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

func floats(v gorgonia.Value) ([]float32, error) {
	switch v := v.(type) {
	case *gorgonia.F32:
		return []float32{float32(*v)}, nil
	case *gorgonia.F64:
		return []float32{float32(*v)}, nil
	case *tensor.Dense:
		a, err := data.FromTensor("", v)
		return slices.Clone(a.AsFloats()), errors.Unwrap(err) // it has no name
	}
	return nil, errors.New("it has no value, and is not the input; give it one with WithInit, WithValue or Let")
}

func (im *importer) stored(name string, trainable bool, values []float32, shape ...int) *graph.Node {
	return im.graph.Add(&graph.Node{Name: name, Op: graph.Param, Attrs: graph.Attrs{Trainable: trainable}, Value: graph.Floats(values, shape...)})
}

func (im *importer) parameter(n *gorgonia.Node) (*graph.Node, error) {
	values, err := floats(n.Value())
	if err != nil {
		return nil, fmt.Errorf("gorgonia's node %q: %w", n.Name(), err)
	}
	shape := slices.Clone(n.Shape())
	if len(shape) == 0 {
		shape = []int{1}
	}
	return im.stored(cmp.Or(ownName(n), "constant"), n.Op() == nil, values, shape...), nil
}

// weights gives the parameter that w is, for the layer n.
func (im *importer) weights(n, w *gorgonia.Node) (*graph.Node, error) {
	weight, err := im.node(w)
	if err == nil && weight.Op != graph.Param {
		err = refuse(n, errors.New("its weights are computed from the input; they must be a node with a value, on the right of Mul"))
	}
	return weight, err
}

// convolution undoes Conv2d, which is Transpose(Reshape(Reshape(Im2Col(x)) × Reshape(filter)ᵀ)).
func (im *importer) convolution(n *gorgonia.Node) (*graph.Node, error) {
	chain := gorgonia.Nodes{n}
	for _, want := range []string{"reshapeOp", "×", "reshapeOp", "im2colOp"} {
		if chain = append(chain, operands(chain[len(chain)-1])[0]); kind(chain[len(chain)-1]) != want {
			return nil, refuse(n, errUnsupported)
		}
	}
	product, columns := chain[2], chain[4]
	filter, x := operands(product)[1], operands(columns)[0]
	if fmt.Sprint(setting(n, "pattern")) != "[0 3 1 2]" || !setting(product, "transB").Bool() || setting(product, "transA").Bool() || kind(filter) != "reshapeOp" {
		return nil, refuse(n, errUnsupported)
	}
	weight, err := im.weights(n, operands(filter)[0])
	if err != nil {
		return nil, err
	}
	pad := sizes(columns, "padH", "padW")
	window := &graph.Window{
		Size: sizes(columns, "h", "w"), Stride: sizes(columns, "strideH", "strideW"), Dilation: sizes(columns, "dilationH", "dilationW"),
		Before: pad, After: slices.Clone(pad),
	}
	return im.unary(x, graph.Node{Name: weight.Name + ".conv", Op: graph.Conv, Inputs: []*graph.Node{weight}, Attrs: graph.Attrs{Window: window, Groups: 1}})
}

func (im *importer) linear(n *gorgonia.Node) (*graph.Node, error) {
	if setting(n, "transA").Bool() || setting(n, "transB").Bool() {
		return nil, refuse(n, errUnsupported)
	}
	weight, err := im.weights(n, operands(n)[1])
	if err != nil {
		return nil, err
	}
	rows := lowering.Transposed(weight.Value)
	matrix := im.graph.Add(&graph.Node{
		Name: weight.Name + ".transpose", Op: graph.Transpose, Attrs: graph.Attrs{Dims: []int{1, 0}},
		Inputs: []*graph.Node{im.stored(weight.Name, weight.Trainable, rows.Floats, rows.Shape...)},
	})
	return im.unary(operands(n)[0], graph.Node{Name: weight.Name + ".linear", Op: graph.AddMM, Inputs: []*graph.Node{matrix}})
}

// batchNorm has a γ of ones and a β of zeros, which are not trainable, until arithmetic finds the real ones behind it.
func (im *importer) batchNorm(n *gorgonia.Node) (*graph.Node, error) {
	channels := n.Shape()[1]
	mean, variance := n.Op().(*gorgonia.BatchNormOp).Stats()
	means, err := floats(mean.(*tensor.Dense))
	variances, failed := floats(variance.(*tensor.Dense))
	if err = cmp.Or(err, failed); err != nil {
		return nil, refuse(n, err)
	}
	if slices.Max(variances) == 0 { // it has seen no data, and gorgonia would divide by √ε
		variances = slices.Repeat([]float32{1}, channels)
	}
	slots := make([]*graph.Node, graph.SlotVariance+1)
	slots[graph.SlotGamma] = im.stored("norm.weight", false, slices.Repeat([]float32{1}, channels), channels)
	slots[graph.SlotBeta] = im.stored("norm.bias", false, make([]float32, channels), channels)
	slots[graph.SlotMean] = im.stored("norm.running_mean", false, means, channels)
	slots[graph.SlotVariance] = im.stored("norm.running_var", false, variances, channels)
	return im.unary(operands(n)[0], graph.Node{
		Name: "norm", Op: graph.BatchNorm, Inputs: slots[1:],
		Attrs: graph.Attrs{Epsilon: float32(setting(n, "epsilon").Float()), Momentum: float32(setting(n, "momentum").Float())},
	})
}

// arithmetic broadcasts by itself, where gorgonia repeats an operand. A value for each channel goes into the layer ahead of it.
func (im *importer) arithmetic(n *gorgonia.Node, op graph.Op) (_ *graph.Node, err error) {
	var pair [2]*graph.Node
	for i, operand := range operands(n) {
		for kind(operand) == "repeatOp" {
			operand = operands(operand)[0]
		}
		if pair[i], err = im.node(operand); err != nil {
			return nil, err
		}
		if pair[i].Op == graph.Param {
			pair[i] = im.withoutBatch(pair[i], n.Dims())
		}
	}
	if pair[0].Op == graph.Param {
		pair[0], pair[1] = pair[1], pair[0]
	}
	x, p := pair[0], pair[1]
	if p.Op == graph.Param && n.Dims() > 1 && len(p.Value.Shape) == n.Dims() && p.Value.Shape[1] == n.Shape()[1] && len(p.Value.Floats) == n.Shape()[1] {
		if slot := freeSlot(x, op); slot >= 0 {
			layer := *x
			layer.Inputs = append(slices.Clone(x.Inputs), make([]*graph.Node, max(slot+1-len(x.Inputs), 0))...)
			layer.Inputs[slot] = im.stored(p.Name, p.Trainable, slices.Clone(p.Value.Floats), n.Shape()[1])
			return im.graph.Add(&layer), nil
		}
	}
	return im.graph.Add(&graph.Node{Name: string(op), Op: op, Inputs: pair[:]}), nil
}

// freeSlot gives the one in which a layer can take the operand of an Add or a Mul that follows it, or −1.
func freeSlot(layer *graph.Node, op graph.Op) int {
	holds := func(slot int, neutral float32) bool {
		p := layer.Inputs[slot]
		return !p.Trainable && slices.Min(p.Value.Floats) == neutral && slices.Max(p.Value.Floats) == neutral
	}
	switch {
	case layer.Op.Weighted() && op == graph.Add && layer.Input(graph.SlotBias) == nil:
		return graph.SlotBias
	case layer.Op != graph.BatchNorm || !holds(graph.SlotBeta, 0):
	case op == graph.Add:
		return graph.SlotBeta
	case holds(graph.SlotGamma, 1):
		return graph.SlotGamma
	}
	return -1
}

// withoutBatch keeps one sample of a parameter that has the same values for each. Other values tie the model to its size of batch.
func (im *importer) withoutBatch(p *graph.Node, rank int) *graph.Node {
	shape, values := p.Value.Shape, p.Value.Floats
	if len(shape) != rank || shape[0] == 1 {
		return p
	}
	size := len(values) / shape[0]
	if !slices.Equal(values[size:], values[:len(values)-size]) {
		im.pinBatch(fmt.Sprintf("%q has other values for each of them; give that the size 1 along the batch, as (1, C, 1, 1) for the γ and β of a BatchNorm", p.Name))
		return p
	}
	return im.stored(p.Name, p.Trainable, slices.Clone(values[:size]), append([]int{1}, shape[1:]...)...)
}
