package convert

import (
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/fold"
	"github.com/qatkit/qatkit/internal/lowering"
)

// correctedKey marks, in a graph's Meta, that a second correction would count the error twice.
const correctedKey = "bias_corrected"

// channelMeans averages each channel of a layer's input.
type channelMeans struct {
	sums    []float64
	count   float64
	spatial []int // of the last batch
}

func (m *channelMeans) add(values []float32, shape ...int) error {
	channels, run := shape[1], graph.Elements(shape[2:])
	if m.sums == nil {
		m.sums = make([]float64, channels)
	}
	for i := range len(values) / run {
		var sum float64
		for _, v := range values[i*run:][:run] {
			sum += float64(v)
		}
		m.sums[i%channels] += sum
	}
	m.count += float64(len(values) / channels)
	m.spatial = append(m.spatial[:0], shape[2:]...)
	return nil
}

// correctBiases subtracts from each layer the mean of (Wq − W)·x over the calibration data (Nagel
// et al., 2019).
func correctBiases(g *graph.Graph, means map[*graph.Node]*channelMeans) error {
	if len(means) == 0 {
		return nil
	}
	plan, err := lowering.Analyze(g)
	if err != nil {
		return err
	}
	users := g.Users()
	err = g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if means[n] == nil {
			return n, nil
		}
		input, err := plan.Codes(n.Inputs[graph.SlotX])
		if err != nil {
			return nil, err
		}
		shifts, gains, err := meanErrors(n, means[n], input.Scale)
		if err == nil {
			subtract(n, shifts, gains, users)
		}
		return n, err
	})
	g.RemoveDeadCode()
	meta := map[string]string{correctedKey: "true"}
	maps.Copy(meta, g.Meta)
	g.Meta = meta
	return err
}

// meanErrors gives, for each output channel, the mean error of the folded layer and its gain.
func meanErrors(n *graph.Node, m *channelMeans, sx float32) (shifts, gains []float32, err error) {
	param, observe := lowering.Weights(n)
	weights, shape := param.Value.Floats, param.Value.Shape
	var f fold.Folding
	if err := f.Fold(n, shape[0]); err != nil {
		return nil, nil, err
	}
	if err := f.Quantize(observe.Observer, len(weights)/shape[0], sx); err != nil {
		return nil, nil, err
	}
	shares, err := tapShares(n, m.spatial)
	if err != nil {
		return nil, nil, err
	}
	codes, folded := f.Codes(weights), f.Floats(weights)
	perGroup, i := shape[0]/max(n.Groups, 1), 0
	for out := range shape[0] {
		var shift float64
		for _, sum := range m.sums[out/perGroup*shape[1]:][:shape[1]] {
			for _, share := range shares {
				shift += float64(float32(codes[i])*f.Scales[out]-folded[i]) * share * sum
				i++
			}
		}
		shifts = append(shifts, float32(shift/m.count))
	}
	return shifts, f.Gains, nil
}

// tapShares gives, for each tap of a layer's window, the share of the outputs at which it meets an
// input rather than padding, or the gaps of a transposed stride.
func tapShares(n *graph.Node, spatial []int) ([]float64, error) {
	shares := []float64{1}
	if n.Op != graph.Conv && n.Op != graph.ConvTranspose {
		return shares, nil
	}
	axes, err := n.Window.Axes(spatial, n.Op == graph.ConvTranspose)
	for _, a := range axes {
		steps, size := a.Out, a.In
		if n.Op == graph.ConvTranspose {
			steps, size = a.In, a.Out
		}
		var next []float64
		for _, outer := range shares {
			for tap := range a.Size {
				inside := 0
				for step := range steps {
					if at := step*a.Stride + tap*a.Dilation - a.Before; at >= 0 && at < size {
						inside++
					}
				}
				next = append(next, outer*float64(inside)/float64(a.Out))
			}
		}
		shares = next
	}
	return shares, err
}

// subtract changes the running mean where there is one, since that is what rounding has moved, and
// training would otherwise correct it a second time.
func subtract(n *graph.Node, shifts, gains []float32, users map[*graph.Node][]*graph.Node) {
	slot, name := graph.SlotBias, "bias"
	if n.Normalizes() {
		slot, name = graph.SlotMean, "running_mean"
	}
	target := n.Input(slot)
	switch {
	case target == nil:
		target = param(n, name, graph.Floats(make([]float32, len(shifts)), len(shifts)))
		n.Inputs = append(n.Inputs[:slot], target)
	case len(users[target]) > 1: // each layer that shares it has an error of its own
		trainable := target.Trainable
		target = param(n, name, graph.Floats(slices.Clone(target.Value.Floats), len(shifts)))
		target.Trainable, n.Inputs[slot] = trainable, target
	}
	for c, shift := range shifts {
		switch {
		case slot == graph.SlotBias:
			target.Value.Floats[c] -= shift
		case gains[c] != 0:
			target.Value.Floats[c] += shift / gains[c]
		}
	}
}
