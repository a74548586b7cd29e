package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// window reads the geometry that convolutions and poolings share.
func (c *call) window(size []int) (*graph.Window, error) {
	w := &graph.Window{
		Size: size, Stride: c.integers("strides"), Dilation: c.integers("dilations"),
		Extra: c.integers("output_padding"), Ceil: c.integer("ceil_mode", 0) != 0,
	}
	switch mode := c.text("auto_pad", ""); mode {
	case "", "NOTSET":
		if pads := c.integers("pads"); pads != nil {
			w.Before, w.After = slices.Clip(pads[:len(pads)/2]), pads[len(pads)/2:]
		}
	case "VALID":
	case "SAME_UPPER":
		w.Same, w.Ceil = graph.SameUpper, false
	case "SAME_LOWER":
		w.Same, w.Ceil = graph.SameLower, false
	default:
		return nil, fmt.Errorf("auto_pad %q is unknown", mode)
	}
	if len(size) == 0 {
		return nil, errors.New("it needs a kernel of at least one axis")
	}
	return w, w.Validate()
}

// trainable gives a constant as a parameter that training changes.
func (c *call) trainable(v *value, layout string, arrange func(*wire.Array) (*wire.Array, error)) (*value, error) {
	param, err := c.parameter(v, layout, arrange)
	if param != nil {
		param.node.Trainable = true
	}
	return param, err
}

func convolution(op graph.Op) builder {
	return func(c *call) (*value, error) {
		x, groups := c.in[0], c.integer("group", 1)
		if c.in[1].rank() < 3 || groups < 1 {
			return nil, fmt.Errorf("a weight of shape %v in %d groups is not that of a convolution", c.in[1].shapes[nominal], groups)
		}
		window, err := c.window(slices.Clone(c.in[1].shapes[nominal][2:]))
		if err != nil {
			return nil, err
		}
		layout, arrange := "weight", (func(*wire.Array) (*wire.Array, error))(nil)
		if op == graph.ConvTranspose {
			layout = fmt.Sprintf("weight in %d groups", groups)
			arrange = func(w *wire.Array) (*wire.Array, error) { return c.SwapChannels(w, groups) }
			if err := c.fitOutputShape(window); err != nil {
				return nil, err
			}
		}
		weight, err := c.trainable(c.in[1], layout, arrange)
		if err != nil {
			return nil, err
		}
		bias, err := c.trainable(c.input(2), "bias", nil)
		if err != nil {
			return nil, err
		}
		return c.compute(op, graph.Attrs{Window: window, Groups: groups}, x, weight, bias)
	}
}

// fitOutputShape sets the padding that gives a transposed convolution the size that it asks for.
func (c *call) fitOutputShape(w *graph.Window) error {
	want, rank := c.integers("output_shape"), len(w.Size)
	if want == nil {
		return nil
	}
	if len(want) < rank || c.in[0].rank() != rank+2 {
		return fmt.Errorf("output_shape %v does not fit the input %v", want, c.in[0].shapes[nominal])
	}
	upper := w.Same == graph.SameUpper
	w.Same, w.Before, w.After = "", make([]int, rank), make([]int, rank)
	axes, err := w.Axes(c.in[0].shapes[nominal][2:], true)
	if err != nil {
		return err
	}
	w.Extra = append(w.Extra, make([]int, rank-len(w.Extra))...)
	for i, axis := range axes {
		if !c.steady(func(p probe) int { return c.in[0].shapes[p][2+i] }) {
			return errVaries
		}
		excess := axis.Out - want[len(want)-rank+i]
		w.Extra[i] += max(-excess, 0)
		w.Before[i], w.After[i] = max(excess-excess/2, 0), max(excess/2, 0)
		if upper {
			w.Before[i], w.After[i] = w.After[i], w.Before[i]
		}
	}
	return w.Validate()
}

var swapAxes = []int{1, 0}

// linear places alpha·x·matrix + bias in the form that a traced linear layer has. The matrix is
// (in, out), or (out, in) if outputsFirst.
func (c *call) linear(x, matrix *value, outputsFirst bool, alpha float32, bias *value) (*value, error) {
	if !matrix.isConstant() {
		return nil, errors.New("a product of two computed tensors is not supported; one must be a weight")
	}
	if matrix.rank() != 2 {
		return nil, fmt.Errorf("a weight of shape %v is not a matrix", matrix.shapes[nominal])
	}
	layout := fmt.Sprintf("weight times %v, transposed: %v", alpha, !outputsFirst)
	weight, err := c.trainable(matrix, layout, func(w *wire.Array) (*wire.Array, error) {
		w, err := c.Times(w, alpha)
		if err != nil || outputsFirst {
			return w, err
		}
		return c.Transpose(w, swapAxes)
	})
	if err == nil {
		weight, err = c.helper("weight.t").permute(weight, swapAxes)
	}
	if err != nil {
		return nil, err
	}
	return c.compute(graph.AddMM, graph.Attrs{}, x, weight, bias)
}

func buildGemm(c *call) (y *value, err error) {
	x, matrix, addend := c.in[0], c.in[1], c.input(2)
	flipX, outputsFirst := c.integer("transA", 0) != 0, c.integer("transB", 0) != 0
	// A weight on the left is one on the right of the transposed product.
	flipY := x.isConstant() && !matrix.isConstant()
	if flipY {
		x, matrix, flipX, outputsFirst = matrix, x, !outputsFirst, !flipX
	}
	if flipX {
		if x, err = c.helper("transpose").permute(x, swapAxes); err != nil {
			return nil, err
		}
	}
	beta := c.float("beta", 1)
	var bias *value
	if addend.isConstant() && !flipY && matrix.rank() == 2 {
		outputs := matrix.shapes[nominal][1-int(wire.Truth(outputsFirst))]
		if slices.Equal(wire.WithRank(addend.shapes[nominal], 2), []int{1, outputs}) {
			bias, err = c.trainable(addend, fmt.Sprintf("bias times %v", beta), func(b *wire.Array) (*wire.Array, error) {
				if b, err = c.Times(b, beta); err != nil {
					return nil, err
				}
				return c.Reshape(b, []int{outputs})
			})
			if addend = nil; err != nil {
				return nil, err
			}
		}
	}
	if y, err = c.linear(x, matrix, outputsFirst, c.float("alpha", 1), bias); err == nil && flipY {
		y, err = c.helper("transpose").permute(y, swapAxes)
	}
	if err != nil || addend == nil || beta == 0 {
		return y, err
	}
	if addend, err = c.helper("beta").scaled(addend, beta); err != nil {
		return nil, err
	}
	return c.helper("add").compute(graph.Add, graph.Attrs{}, y, addend)
}

func buildMatMul(c *call) (*value, error) {
	x, matrix := c.in[0], c.in[1]
	if x.isConstant() && !matrix.isConstant() && matrix.rank() == 2 {
		return buildGemm(c.with(x, matrix))
	}
	if x.rank() == 2 || x.rank() == 0 {
		return c.linear(x, matrix, false, 1, nil)
	}
	last := x.rank() - 1
	rows, err := c.helper("rows").reshapeTo(x, func(p probe) ([]int, error) {
		return []int{graph.Elements(x.shapes[p][:last]), x.shapes[p][last]}, nil
	})
	if err != nil {
		return nil, err
	}
	y, err := c.linear(rows, matrix, false, 1, nil)
	if err != nil {
		return nil, err
	}
	return c.helper("reshape").reshapeTo(y, func(p probe) ([]int, error) {
		return append(slices.Clone(x.shapes[p][:last]), y.shapes[p][1]), nil
	})
}

func buildBatchNorm(c *call) (_ *value, err error) {
	if c.integer("training_mode", 0) != 0 || c.integer("spatial", 1) != 1 {
		return nil, errors.New("only running statistics per channel are supported; export the model in evaluation mode")
	}
	operands := make([]*value, graph.SlotVariance+1)
	operands[graph.SlotX] = c.in[0]
	for i, role := range []string{"scale", "shift", "mean", "variance"} {
		slot := graph.SlotGamma + i
		if operands[slot], err = c.parameter(c.in[1+i], role, nil); err != nil {
			return nil, err
		}
		operands[slot].node.Trainable = slot < graph.SlotMean
	}
	// ONNX's momentum is the share of the old statistics, and the graph's that of the new.
	attrs := graph.Attrs{Epsilon: c.float("epsilon", 1e-5), Momentum: 1 - c.float("momentum", 0.9)}
	return c.compute(graph.BatchNorm, attrs, operands...)
}

func buildPReLU(c *call) (*value, error) {
	x, shape := c.in[0], c.in[1].shapes[nominal]
	slopes := graph.Elements(shape)
	along := func(axis int) bool { return x.rank() > 1 && wire.WithRank(shape, x.rank())[axis] == slopes }
	slope, err := c.trainable(c.in[1], "slope", func(a *wire.Array) (*wire.Array, error) { return c.Reshape(a, []int{slopes}) })
	if err != nil {
		return nil, err
	}
	apply := func(x *value) (*value, error) { return c.compute(graph.PReLU, graph.Attrs{}, x, slope) }
	switch {
	case len(shape) > x.rank():
	case slopes == 1 || along(1) || c.opset < 7 && len(shape) == 1:
		return apply(x)
	case along(x.rank() - 1):
		return c.channelsFirst(x, apply)
	}
	return nil, fmt.Errorf("a slope of shape %v is neither one number nor one per channel of %v", shape, x.shapes[nominal])
}
