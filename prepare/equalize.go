package prepare

import (
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

const (
	// Each sweep halves, at least, what is left uneven in a short chain of layers.
	equalizeSweeps = 8
	// maxEqualization bounds the factor of a channel. A nearly dead one would otherwise have its bias
	// blown up until it set the range of all the activations.
	maxEqualization = 32
)

// link is two layers between which a positive factor can move, channel by channel.
type link struct {
	from, to *graph.Node
	factors  []float64
}

// equalize is cross-layer equalization (Nagel et al., 2019): since ReLU(s·x) = s·ReLU(x), a channel
// can be scaled in one layer and scaled back in the next, until its range is the same in both.
func (p *preparation) equalize(g *graph.Graph) error {
	if !p.config.Equalize {
		return nil
	}
	perTensor := func(n *graph.Node) bool {
		return n.Op.Weighted() && !p.choices[n].float && !p.choices[n].weights.observer(true).PerChannel
	}
	if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return perTensor(n) || p.choices[n].activations.perTensor() }) {
		return errors.New("configuration: equalize only helps weights or activations with one scale; set per_channel to false, or drop it")
	}
	users := g.Users()
	var links []link
	for _, to := range g.Nodes {
		if !perTensor(to) || !ownsParams(to, users) {
			continue
		}
		from := to.Inputs[graph.SlotX]
		for len(users[from]) == 1 && from.Traits().KeepsFactors {
			from = from.Inputs[0]
		}
		if perTensor(from) && len(users[from]) == 1 && ownsParams(from, users) && (from.Clip == nil || *from.Clip == *graph.ReLU()) &&
			inputChannels(to)%weightsOf(from).Shape[0] == 0 {
			links = append(links, link{from, to, slices.Repeat([]float64{1}, weightsOf(from).Shape[0])})
		}
	}
	for range equalizeSweeps {
		for _, l := range links {
			if err := l.balance(); err != nil {
				return err
			}
		}
	}
	return nil
}

// ownsParams reports whether all operands of a layer but the first are parameters that only it reads.
func ownsParams(layer *graph.Node, users map[*graph.Node][]*graph.Node) bool {
	weights := lowering.OutputMajor(layer)
	if weights == nil || len(users[layer.Inputs[graph.SlotWeight]]) != 1 {
		return false
	}
	shared := func(n *graph.Node) bool { return n != nil && (n.Op != graph.Param || len(users[n]) != 1) }
	return !shared(weights) && !slices.ContainsFunc(layer.Inputs[graph.SlotBias:], shared) &&
		len(weights.Value.Shape) >= 2 && weights.Value.Shape[0]%max(layer.Groups, 1) == 0
}

func weightsOf(layer *graph.Node) *graph.Tensor { return lowering.OutputMajor(layer).Value }

func inputChannels(layer *graph.Node) int { return weightsOf(layer).Shape[1] * max(layer.Groups, 1) }

// eachKernel visits the weights between each output and input channel.
func eachKernel(layer *graph.Node, visit func(out, in int, kernel []float32)) {
	w := weightsOf(layer)
	taps := graph.Elements(w.Shape[2:])
	for i := range w.Shape[0] * w.Shape[1] {
		visit(i/w.Shape[1], fold.InputChannel(w.Shape, max(layer.Groups, 1), i), w.Floats[i*taps:][:taps])
	}
}

// foldedRanges gives the largest folded weight of each of count channels.
func foldedRanges(layer *graph.Node, count int, channel func(out, in int) int) ([]float64, error) {
	var f fold.Folding
	if err := f.Fold(layer, weightsOf(layer).Shape[0]); err != nil {
		return nil, layer.Wrap(err)
	}
	ranges := make([]float64, count)
	eachKernel(layer, func(out, in int, kernel []float32) {
		c, largest := channel(out, in), max(slices.Max(kernel), -slices.Min(kernel))
		ranges[c] = max(ranges[c], math.Abs(float64(largest*f.Gains[out])))
	})
	return ranges, nil
}

func (l link) balance() error {
	channels := len(l.factors)
	run := inputChannels(l.to) / channels
	given, err := foldedRanges(l.from, channels, func(out, _ int) int { return out })
	if err != nil {
		return err
	}
	taken, err := foldedRanges(l.to, channels, func(_, in int) int { return in / run })
	if err != nil {
		return err
	}
	steps := slices.Repeat([]float32{1}, channels)
	for c, before := range l.factors {
		if given[c] > 0 && taken[c] > 0 {
			l.factors[c] = min(max(before*math.Sqrt(taken[c]/given[c]), 1.0/maxEqualization), maxEqualization)
			steps[c] = float32(l.factors[c] / before)
		}
	}
	lowering.ScaleOutputs(l.from, weightsOf(l.from), steps)
	eachKernel(l.to, func(_, in int, kernel []float32) {
		for i := range kernel {
			kernel[i] /= steps[in/run]
		}
	})
	return nil
}
