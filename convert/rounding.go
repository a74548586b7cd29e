package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Rounding selects how calibration rounds weights. The zero value means RoundGPTQ for a model with a size budget, weights under 8
// bits or equalized activations, and RoundNearest otherwise.
type Rounding string

// The roundings.
const (
	RoundNearest Rounding = "nearest"
	// RoundGPTQ refits each layer to compensate for the error of earlier layers and of its own rounding (GPTQ).
	RoundGPTQ Rounding = "gptq"
)

// refits reports whether calibration must take samples through the quantized model.
func (r Rounding) refits(g *graph.Graph) (bool, error) {
	if r != "" && r != RoundNearest && r != RoundGPTQ {
		return false, fmt.Errorf("the rounding %q is neither %s nor %s", r, RoundNearest, RoundGPTQ)
	}
	if r == RoundNearest && prepare.MaxSize(g) > 0 {
		return false, fmt.Errorf("a size budget needs the rounding %s; leave out the rounding", RoundGPTQ)
	}
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		o := n.Observer
		return r == "" && isEqualized(n) || o != nil && o.Weight && !o.Frozen && (r == RoundGPTQ || r == "" && (o.Bits < quant.MaxBits || o.Budgeted))
	}), nil
}

// layer is a quantized layer whose weights calibration rounds.
type layer struct {
	*graph.Node
	weights  *graph.Tensor
	observer *graph.Observer
	inputs   fold.Inputs
	// means is nil unless its bias is corrected.
	means *channelMeans
	// tied has the later layers that share its table. All such weights are rounded to the nearest code.
	tied []*layer
	sensitivity
}

func (l *layer) fanIn() int { return len(l.weights.Floats) / l.weights.Shape[0] }

func (l *layer) isTable() bool { return l.Op == graph.Embedding || l.tied != nil }

func (l *layer) folding() (f fold.Folding, err error) {
	if err = f.Fold(l.Node, l.weights.Shape[0]); err == nil {
		err = f.Quantize(l.observer, l.fanIn(), l.inputs.Scales...)
	}
	return f, err
}

// quantizedLayers lists those of a graph whose activations have their scales, which may fold into the weights.
func quantizedLayers(g *graph.Graph) (layers []*layer, _ error) {
	_, types, err := lowering.AnalyzeTypes(g)
	first := map[*graph.Node]*layer{}
	for _, n := range g.Nodes {
		param, observe := lowering.Weights(n)
		if param == nil || err != nil {
			continue
		}
		l := &layer{Node: n, weights: param.Value, observer: observe.Observer, inputs: fold.InputsOf(n, types[n.Inputs[graph.SlotX]])}
		if owner := first[observe]; owner != nil {
			owner.tied = append(owner.tied, l)
		} else {
			layers, first[observe] = append(layers, l), l
		}
	}
	return layers, err
}

func (c *calibrator) roundWeights(ctx context.Context, options Calibration) error {
	layers, err := quantizedLayers(c.graph)
	if err != nil {
		return err
	}
	r := refitter{Calibration: options, graph: c.graph}
	refits, _ := options.Rounding.refits(c.graph) // which has been checked
	if c.engine, r.observers = nil, c.observers; c.held != nil {
		r.held = *c.held
	}
	for i, l := range layers {
		r.stage("round", i, len(layers))
		switch l.means, err = c.means[l.Node], cmp.Or(ctx.Err(), lowering.ObserveWeights(l.Node, l.inputs)); {
		case err == nil && refits && !l.observer.Frozen:
			r.layers = append(r.layers, l)
		case err == nil && l.means != nil:
			l.observer.Shifts, err = l.meanErrors()
		}
		if err != nil {
			return l.Wrap(err)
		}
	}
	return r.run(ctx)
}
