package layers

import (
	"errors"
	"fmt"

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

	trainable bool
	gradient  []float32
	summing   bool // gradient has been written since ClearGradients

	// layout reorders stored into Values. It is nil if they are one.
	layout *kernels.Conv
	stored []float32
}

// Gradient gives the sum since ClearGradients, in the order of Values. A layer adds to it.
func (p *Param) Gradient() []float32 {
	gradient, fresh := p.claimGradient()
	if fresh {
		clear(gradient)
	}
	return gradient
}

// claimGradient spares the first user of a step the clearing: if fresh, it must overwrite the gradient.
func (p *Param) claimGradient() (gradient []float32, fresh bool) {
	if p.gradient == nil {
		p.gradient = kernels.Aligned[float32](len(p.Values))
	}
	fresh, p.summing = !p.summing, true
	return p.gradient, fresh
}

// Trainable reports whether the parameter is among those of Model.Params.
func (p *Param) Trainable() bool { return p != nil && p.trainable }

// addParams registers the parameters that n brings.
func (m *Model) addParams(n *graph.Node) error {
	switch {
	case n.Op == graph.Param:
		if !n.Value.DType.IsFloat() {
			return fmt.Errorf("a parameter of %s cannot be trained; start from the float model", n.Value.DType)
		}
		m.paramOf[n] = m.register(&Param{Node: n, Values: n.Value.Floats, trainable: n.Trainable})
	case n.Op == graph.Observe && n.Observer.Kind == observers.Learned && m.scaleOf[n.Observer] == nil:
		p := &Param{Node: n, Values: n.Observer.Scales, Scale: true, trainable: true}
		if len(p.Values) == 0 {
			if n.Observer.Weight {
				return errors.New("its weights have no scale; prepare the model again")
			}
			p.Values = make([]float32, 1)
		}
		m.scaleOf[n.Observer] = m.register(p)
	case n.Op.Weighted():
		w, err := m.newWeights(n)
		m.weightOf[n] = w
		return err
	}
	return nil
}

func (m *Model) register(p *Param) *Param {
	if p.trainable {
		m.params = append(m.params, p)
	}
	return p
}

// followScales keeps the parameter of a learned observer on its scales, which it makes when it first sees data.
func (m *Model) followScales(o *graph.Observer) {
	if p := m.scaleOf[o]; p != nil && len(o.Scales) > 0 {
		p.Values = o.Scales
	}
}

// learning gives the parameter of an Observe node whose scales need a gradient now, or nil.
func (m *Model) learning(observe *graph.Node) *Param {
	if observe == nil || observe.Observer.Frozen {
		return nil
	}
	return m.scaleOf[observe.Observer]
}

// add adds to one element of the gradient of a parameter that may be absent or fixed.
func (p *Param) add(i int, gradient float64) {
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
