package fold

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Inputs folds the per-channel scales of a layer's input into its weights. The accumulator takes every channel of a
// group at the group's largest scale, so each channel's weights are first multiplied by its share of that scale.
type Inputs struct {
	// Scales holds sx for each group, or one for all.
	Scales []float32
	// Shares holds scale/sx for each input channel, or is nil if all are 1.
	Shares []float32
}

// InputsOf returns the Inputs of a layer whose input has this type.
func InputsOf(layer *graph.Node, t graph.Type) (in Inputs) {
	in.Set(layer, t)
	return in
}

// Set is InputsOf in place. For an input with one scale, a second call allocates nothing.
func (in *Inputs) Set(layer *graph.Node, t graph.Type) {
	if in.Scales, in.Shares = append(in.Scales[:0], 1), nil; t.IsCodes() { // the indices of an embedding are not
		in.Scales[0] = t.Codes.Scale
	}
	if !t.IsPerChannel() {
		return
	}
	in.Scales = geometry.GroupScales(t.Channels, max(layer.Groups, 1))
	size := len(t.Channels) / len(in.Scales)
	for c := 0; size > 1 && c < len(t.Channels); c++ {
		in.Shares = append(in.Shares, t.Channels[c].Scale/in.Scales[c/size])
	}
}

// Scale returns sx for an output channel of a layer with that many channels.
func (in Inputs) Scale(channel, channels int) float32 {
	return in.Scales[channel/(channels/len(in.Scales))]
}

// Inverses returns 1/share for each input channel.
func (in Inputs) Inverses(channels int) []float32 {
	inverses := slices.Repeat([]float32{1}, channels)
	for c, share := range in.Shares {
		inverses[c] = 1 / share
	}
	return inverses
}

// Weights returns the values of a tensor of (out, in/groups, kernel...), times their shares.
func (in Inputs) Weights(w *graph.Tensor) []float32 {
	if in.Shares == nil {
		return w.Floats
	}
	values, taps := make([]float32, len(w.Floats)), graph.Elements(w.Shape[2:])
	for i, value := range w.Floats {
		values[i] = value * in.Shares[InputChannel(w.Shape, len(in.Scales), i/taps)]
	}
	return values
}

// Factors returns the share of each weight of a tensor of that shape.
func (in Inputs) Factors(shape []int) []float32 {
	return in.Weights(graph.Floats(slices.Repeat([]float32{1}, graph.Elements(shape)), shape...))
}

// InputChannel returns the input channel that filter i of a tensor of (out, in/groups, kernel...) reads.
func InputChannel(shape []int, groups, i int) int {
	return i/shape[1]/(shape[0]/groups)*shape[1] + i%shape[1]
}

// Compensated returns the weights plus GPTQ's error compensation, which is what the observer quantizes.
func Compensated(w *graph.Tensor, o *graph.Observer) *graph.Tensor {
	if len(o.Compensation) == 0 {
		return w
	}
	sums := slices.Clone(w.Floats)
	for i := range min(len(sums), len(o.Compensation)) {
		sums[i] += o.Compensation[i]
	}
	return graph.Floats(sums, w.Shape...)
}
