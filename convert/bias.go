package convert

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
)

// correctedKey marks, in the Meta of a file of format version 1, biases that hold a correction already.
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

// meanErrors gives, for each output channel, the mean of (Wq − W)·x over the calibration data, to be
// taken out of its bias (Nagel et al., 2019).
func (l *layer) meanErrors() (shifts []float32, err error) {
	m, inputs, weights, shape := l.means, l.inputs, l.inputs.Weights(l.weights), l.weights.Shape
	f, err := l.folding()
	if err != nil {
		return nil, err
	}
	shares, err := tapShares(l.Node, m.spatial)
	if err != nil {
		return nil, err
	}
	codes, folded := f.Codes(inputs.Weights(fold.Compensated(l.weights, l.observer))), f.Floats(weights)
	perGroup, i := shape[0]/max(l.Groups, 1), 0
	for out := range shape[0] {
		var shift float64
		first := out / perGroup * shape[1]
		for c, sum := range m.sums[first:][:shape[1]] {
			if inputs.Shares != nil {
				sum /= float64(inputs.Shares[first+c])
			}
			for _, share := range shares {
				shift += float64(float32(codes[i])*f.Scales[out]-folded[i]) * share * sum
				i++
			}
		}
		shifts = append(shifts, float32(shift/m.count))
	}
	return shifts, nil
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
