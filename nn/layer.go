package nn

import (
	"errors"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/graph"
)

// Module is a part of a model with one input and one output, as containers hold. Trace, Run and Keyed also take structs
// whose Forward method has several. Layers without parameters may be made inside Forward; all others must be held in
// fields of the model.
type Module interface {
	Forward(x *Value) *Value
}

// Layer is one operation and its parameters. Those that it lacks are nil. To tie weights, assign the parameter of one
// layer to another: b.Weight = a.Weight.
type Layer struct {
	// Weight is (out, in/groups, kernel...) in a convolution, transposed or not, and (out, in) in a
	// linear layer. In a norm, Weight and Bias are γ and β.
	Weight, Bias            *Parameter
	RunningMean, RunningVar *Parameter
	// BN is the batch norm of a fused layer.
	BN *Layer

	node graph.Node
	// pad goes ahead of a convolution whose padding is not zeros.
	pad *graph.Padding
	err error
}

func newLayer(op graph.Op, attrs graph.Attrs) *Layer {
	return &Layer{node: graph.Node{Op: op, Attrs: attrs}}
}

// broken gives a layer that reports the mistake made in calling its constructor.
func broken(constructor string, err error) *Layer {
	return &Layer{err: fmt.Errorf("%s: %w", constructor, err)}
}

// built gives l, or a broken layer if there is an error.
func built(constructor string, l *Layer, err error) *Layer {
	if err != nil {
		return broken(constructor, err)
	}
	return l
}

func checkChannels(channels int) error {
	if graph.CheckShape([]int{channels}) != nil {
		return fmt.Errorf("it needs between 1 and %d channels, not %d", graph.MaxElements, channels)
	}
	return nil
}

func checkFinite(what string, x float32) error {
	if !(math.Abs(float64(x)) <= math.MaxFloat32) {
		return fmt.Errorf("the %s must be finite, not %v", what, x)
	}
	return nil
}

func (l *Layer) check() error {
	switch {
	case l == nil || l.node.Op == "" && l.err == nil:
		return errors.New("a layer is nil or empty; build it with a constructor such as nn.Conv2d")
	case l.err != nil || l.BN == nil:
	case l.BN.err != nil:
		return l.BN.err
	case !l.node.Op.Weighted() || l.BN.node.Op != graph.BatchNorm:
		return errors.New("the field BN must be a batch norm, and only a convolution or a linear layer has one")
	}
	return l.err
}

// Forward applies the layer.
func (l *Layer) Forward(x *Value) *Value {
	x = present(x)
	if err := l.check(); err != nil {
		return x.fail(fmt.Errorf("in %s: %w", describe(x.call.current()), err))
	}
	n := l.node
	n.Name = x.call.name(l, n.Kind())
	switch rank := x.rank(); {
	case n.Op == graph.LayerNorm || n.Op == graph.GroupNorm:
		return l.normalized(n, x)
	case n.Op == graph.Take:
		return l.embedded(n, x)
	case n.Op == graph.AddMM && rank > 2 && rank <= graph.MaxRank && (x.shape == nil || l.Weight.check() == nil && x.shape[rank-1] == l.Weight.value.Shape[len(l.Weight.value.Shape)-1]):
		return l.alongLastAxis(n, x)
	}
	return l.applied(n, x)
}

// applied gives n with the parameters of l.
func (l *Layer) applied(n graph.Node, x *Value) *Value {
	operands := []*Value{x}
	norm, normName := l, n.Name
	if n.Op.Weighted() || n.Op == graph.PReLU {
		operands = append(operands, l.Weight.operand(n.Name, "weight"))
		if l.Bias != nil {
			operands = append(operands, l.Bias.operand(n.Name, "bias"))
		}
		norm, normName = l.BN, join(n.Name, "bn")
	}
	if norm != nil && norm.node.Op == graph.BatchNorm {
		n.Epsilon, n.Momentum, n.Frozen = norm.node.Epsilon, norm.node.Momentum, norm.node.Frozen
		operands = append(operands, make([]*Value, graph.SlotGamma-len(operands))...)
		operands = append(operands,
			norm.Weight.operand(normName, "weight"), norm.Bias.operand(normName, "bias"),
			norm.RunningMean.operand(normName, "running_mean"), norm.RunningVar.operand(normName, "running_var"))
	}
	if l.pad != nil {
		operands[graph.SlotX] = l.padded(n, operands)
	}
	if n.Op == graph.AddMM {
		transpose := graph.Node{Name: join(n.Name, "transpose"), Op: graph.Transpose, Attrs: graph.Attrs{Dims: []int{1, 0}}}
		operands[graph.SlotWeight] = apply(transpose, operands[graph.SlotWeight])
	}
	return apply(n, operands...)
}

// operand gives p under the name that errors use for it.
func (p *Parameter) operand(layer, name string) *Value {
	v := p.Value()
	if v.node.Name = join(layer, name); v.err != nil {
		v.err = fmt.Errorf("%q: %w", v.node.Name, v.err)
	}
	return v
}

// padded gives the input of the convolution n after l.pad. It first tries the input on n with as much
// zero padding, so that a wrong shape is reported for the layer and as the user gave it.
func (l *Layer) padded(n graph.Node, operands []*Value) *Value {
	x, window := operands[graph.SlotX], *n.Window
	window.Before, window.After = l.pad.Before, l.pad.After
	n.Window = &window
	trial := &Value{node: n, operands: operands}
	if trial.inherit() == nil {
		if err := trial.check(); err != nil {
			return x.fail(err)
		}
	}
	return apply(graph.Node{Name: join(n.Name, "pad"), Op: graph.Pad, Attrs: graph.Attrs{Pad: l.pad}}, x)
}
