package autograd

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// weights is what the plans of a model share of a convolution or a linear layer.
type weights struct {
	conv   kernels.Conv
	master *Param
	// quantizer is nil for a layer in float.
	quantizer *weightQuantizer
	packed    [Evaluation + 1]packedWeights
}

// packedWeights holds the weights as they were at a version of the model.
type packedWeights struct {
	codes   *i8.Conv
	floats  *f32.Conv
	version int
}

// addWeights finds the parameter of a weighted node and brings it into kernel order.
func (m *Model) addWeights(n *graph.Node) error {
	param, observe := lowering.Weights(n)
	if param == nil {
		param = lowering.OutputMajor(n)
	}
	// A matrix of (in, out) is in kernel order as it is.
	inKernelOrder := param == nil
	if inKernelOrder {
		param = n.Inputs[graph.SlotWeight]
	}
	if param.Op != graph.Param {
		return fmt.Errorf("its weights %q are computed, and only a parameter can be trained", param.Name)
	}
	shape := slices.Clone(param.Value.Shape)
	if len(shape) < 2 {
		return fmt.Errorf("its weights have the shape %v, and need at least two axes", shape)
	}
	if inKernelOrder {
		slices.Reverse(shape)
	}
	w := &weights{conv: kernels.ConvOf(n, shape), master: m.paramOf[param]}
	if w.conv.FanIn()*w.conv.Out != len(w.master.Values) {
		return fmt.Errorf("weights of the shape %v do not fit the kernel %v", shape, w.conv.Window.Size)
	}
	if observe != nil {
		w.quantizer = newWeightQuantizer(m, w, observe)
	}
	m.weightsOf[n] = w
	return w.master.useKernelOrder(w.conv, inKernelOrder)
}

func (p *packedWeights) setCodes(m *Model, l i8.Layer) (err error) {
	if p.codes != nil {
		err = p.codes.Repack(l)
	} else if p.codes, err = i8.Pack(m.isa, l); err != nil {
		p.codes = nil
	}
	if err == nil {
		p.version = m.version
	}
	return err
}

func (p *packedWeights) setFloats(m *Model, l f32.Layer) (err error) {
	if p.floats != nil {
		err = p.floats.Repack(l)
	} else if p.floats, err = f32.Pack(m.isa, l); err != nil {
		p.floats = nil
	}
	if err == nil {
		p.version = m.version
	}
	return err
}
