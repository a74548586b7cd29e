package autograd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
)

// Param is a stored tensor and its gradient. All its users add to the one gradient.
type Param struct {
	// Node is a Param, or the first Observe of a learned scale.
	Node *graph.Node
	// Values is the graph's own memory, except for weights, which are in kernel order. The scales
	// of an observer that has seen no data are zeros here.
	Values []float32
	// Scale marks the scales of a learned observer. Their gradient is zero while it is frozen.
	Scale bool

	trainable   bool
	gradient    []float32
	hasGradient bool // gradient has been written since ClearGradients

	// layout reorders stored into Values. It is nil if they are the same slice.
	layout *kernels.Conv
	stored []float32
}

// Gradient gives the gradient accumulated since ClearGradients, in the layout of Values.
func (p *Param) Gradient() []float32 {
	gradient, fresh := p.claimGradient()
	if fresh {
		clear(gradient)
	}
	return gradient
}

// claimGradient is Gradient without the zeroing: if fresh is set, the caller must overwrite the gradient.
func (p *Param) claimGradient() (gradient []float32, fresh bool) {
	if p.gradient == nil {
		p.gradient = kernels.Aligned[float32](len(p.Values))
	}
	fresh, p.hasGradient = !p.hasGradient, true
	return p.gradient, fresh
}

// Trainable reports whether the parameter is among those of Model.Params.
func (p *Param) Trainable() bool { return p != nil && p.trainable }

// addParams registers the parameters that n introduces.
func (m *Model) addParams(n *graph.Node) error {
	switch {
	case n.Op == graph.Param && integerOf(n) == "":
		if !n.Value.DType.IsFloat() {
			return fmt.Errorf("a parameter of %s cannot be trained; start from the float model", n.Value.DType)
		}
		m.paramOf[n] = m.register(&Param{Node: n, Values: n.Value.Floats, trainable: n.Trainable})
	case n.Op == graph.Observe && n.Observer.Kind == observers.Learned && m.scaleOf[n.Observer] == nil:
		p := &Param{Node: n, Values: n.Observer.Scales, Scale: true, trainable: true}
		if len(p.Values) == 0 {
			if n.Observer.Weight || n.Observer.PerChannel {
				return errors.New("it has no scales; prepare the model again")
			}
			p.Values = make([]float32, 1)
		}
		m.scaleOf[n.Observer] = m.register(p)
	case n.Op.HasWeights():
		return m.addWeights(n)
	}
	return nil
}

func (m *Model) register(p *Param) *Param {
	if p.trainable {
		m.params = append(m.params, p)
	}
	return p
}

// followScales points the parameter of a learned observer at its scales, which it allocates when it first sees data.
func (m *Model) followScales(o *graph.Observer) {
	if p := m.scaleOf[o]; p != nil && len(o.Scales) > 0 {
		p.Values = o.Scales
	}
}

// learnedScale gives the parameter of an Observe node whose scales need a gradient now, or nil.
func (m *Model) learnedScale(observe *graph.Node) *Param {
	if observe == nil || observe.Observer.Frozen {
		return nil
	}
	return m.scaleOf[observe.Observer]
}

// addGradient adds to one element of the gradient of a parameter that may be absent or fixed.
func (p *Param) addGradient(i int, gradient float64) {
	if p.Trainable() {
		p.Gradient()[i] += float32(gradient)
	}
}

// at gives one value of a parameter, or 0 if it is absent.
func (p *Param) at(i int) float64 {
	if p == nil {
		return 0
	}
	return float64(p.Values[i])
}

// StoredGradient gives a copy of Gradient in the order of the graph's tensor.
func (p *Param) StoredGradient() []float32 {
	gradient := slices.Clone(p.Gradient())
	if p.layout != nil {
		kernels.FromKernelOrder(*p.layout, gradient, p.Gradient())
	}
	return gradient
}

// Reordered copies values from the layout of the graph's tensor to the layout of Values.
func (p *Param) Reordered(stored []float32) []float32 {
	values := slices.Clone(stored)
	if p.layout != nil {
		kernels.ToKernelOrder(*p.layout, values, stored)
	}
	return values
}

// useKernelOrder brings the parameter into kernel order, unless an earlier layer has.
func (p *Param) useKernelOrder(conv kernels.Conv, already bool) error {
	switch {
	case p.stored != nil && already != (p.layout == nil):
		return errors.New("its weights are also read transposed by another layer; give each layer its own")
	case p.stored != nil:
	case already:
		p.stored = p.Values
	default:
		p.layout, p.stored, p.Values = &conv, p.Values, kernels.Aligned[float32](len(p.Values))
		kernels.ToKernelOrder(conv, p.Values, p.stored)
	}
	return nil
}
