package graph

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/quant"
)

// Observer is the saved state of an observer and its fake quantizer. Package observers updates it; all others read only
// the bit width, scales and zero points.
type Observer struct {
	// Kind names the statistic, and Options holds its settings.
	Kind    string             `json:"kind"`
	Options map[string]float64 `json:"options,omitempty"`
	Bits    int                `json:"bits"`
	// Weight selects symmetric int8 codes instead of uint8 codes with a zero point.
	Weight bool `json:"weight,omitempty"`
	// FullRange lets weights use the lowest code too, such as −2 at 2 bits. Learned scales use it.
	FullRange bool `json:"full_range,omitempty"`
	// PerChannel gives one scale to each index of Axis, which is 1 for activations.
	PerChannel bool `json:"per_channel,omitempty"`
	Axis       int  `json:"axis,omitempty"`
	Frozen     bool `json:"frozen,omitempty"`
	// Budgeted says that the model has a size budget. Per-channel scales are then rounded to take about a byte,
	// and weight scales stay as calibration chose them.
	Budgeted bool `json:"budgeted,omitempty"`
	// Symmetric puts the zero point of activations in the middle of their codes, and PowerOfTwo rounds scales to powers of two.
	Symmetric  bool `json:"symmetric,omitempty"`
	PowerOfTwo bool `json:"power_of_two,omitempty"`
	// Equalized makes calibration equalize the channels of activations, and fit their one range to the model's outputs.
	Equalized bool `json:"equalized,omitempty"`
	// Folded observes per-channel weights with their batch norm folded in, as per-tensor weights always are.
	Folded bool `json:"folded,omitempty"`
	// Split says when calibration makes activations PerChannel. It then clears this field.
	Split Split `json:"split,omitempty"`

	// Scales is empty until the observer has seen data.
	Scales []float32 `json:"scales,omitempty"`
	Zero   uint8     `json:"zero,omitempty"`
	// State is the running state of the statistic.
	State []float64 `json:"state,omitempty"`

	// Shifts is the bias correction: the mean error that quantizing the weights causes in each output channel. The
	// quantized layer subtracts it from its bias, and the float weights do not change.
	Shifts []float32 `json:"shifts,omitempty"`
	// Compensation, unless it is empty, is GPTQ's error compensation. It is added to the weights before they are
	// rounded, and the float weights do not change.
	Compensation []float32 `json:"compensation,omitempty"`

	// The rest is for activations that are PerChannel. Zeros takes the place of Zero. Extremes holds the
	// least and the greatest value of each channel, and Headroom, unless it is empty, the factor by which
	// its range exceeds them.
	Zeros    []uint8   `json:"zeros,omitempty"`
	Extremes []float32 `json:"extremes,omitempty"`
	Headroom []float32 `json:"headroom,omitempty"`
}

// Split says when activations are quantized per channel. The zero value is never.
type Split string

// The choices. Neither applies where a later reshape or transpose mixes the channels.
const (
	SplitIfUneven Split = "if_uneven"
	SplitAlways   Split = "always"
)

// Params gives the quantization parameters of an activation observer; if it is per-channel, the largest scale and zero
// point. The scale is 0 until it has seen data.
func (o *Observer) Params() quant.Params {
	p := quant.Params{Zero: o.Zero, Hi: uint8(1<<o.Bits - 1)}
	for _, scale := range o.Scales {
		p.Scale = max(p.Scale, o.Snap(scale))
	}
	for _, zero := range o.Zeros {
		p.Zero = max(p.Zero, zero)
	}
	return p
}

// Snap rounds a scale to a power of two if o.PowerOfTwo is set: up, or to the nearest if the scale is learned.
func (o *Observer) Snap(scale float32) float32 {
	if !o.PowerOfTwo || scale <= 0 {
		return scale
	}
	if o.Kind == "learned" {
		scale /= math.Sqrt2
	}
	return quant.PowerOfTwo(scale)
}

// SeesFolded reports whether a weight observer sees the weights with their batch norm folded in.
func (o *Observer) SeesFolded() bool { return o.Folded || !o.PerChannel }

// Type gives the type of the codes of an activation observer that has seen data.
func (o *Observer) Type() Type {
	all := o.Params()
	if !o.PerChannel {
		return Type{Codes: &all}
	}
	channels := make([]quant.Params, len(o.Zeros))
	for c := range channels {
		channels[c] = quant.Params{Scale: max(o.Scales[c], quant.MinScale), Zero: o.Zeros[c], Hi: all.Hi}
	}
	return PerChannel(channels)
}

// Clone gives a deep copy.
func (o *Observer) Clone() *Observer {
	twin := *o
	twin.Options, twin.Scales, twin.State = maps.Clone(o.Options), slices.Clone(o.Scales), slices.Clone(o.State)
	twin.Zeros, twin.Extremes, twin.Headroom = slices.Clone(o.Zeros), slices.Clone(o.Extremes), slices.Clone(o.Headroom)
	twin.Shifts, twin.Compensation = slices.Clone(o.Shifts), slices.Clone(o.Compensation)
	return &twin
}

func checkObserve(n *Node) error {
	o := n.Observer
	if o == nil {
		return errors.New("it has no observer")
	}
	channels := 0
	if o.PerChannel && !o.Weight {
		channels = len(o.Scales)
	}
	switch {
	case !o.PerChannel && len(o.Scales) > 1:
		return errors.New("only a per-channel observer has more than one scale")
	case o.PerChannel && !o.Weight && o.Axis != 1:
		return fmt.Errorf("the channels of activations are axis 1, not %d", o.Axis)
	case len(o.Zeros) != channels || len(o.Extremes) != 2*channels || channels > 0 && len(o.Headroom) > 0 && len(o.Headroom) != channels:
		return fmt.Errorf("its zero points, extremes and headroom do not fit %d channels", channels)
	case o.Split != "" && (o.Weight || o.PerChannel || o.Split != SplitIfUneven && o.Split != SplitAlways):
		return fmt.Errorf("it cannot split %q", o.Split)
	}
	return checkScales(o.Bits, o.Scales)
}

func observeShape(c shapeCall) (size.Shape, error) {
	o, x := c.Observer, c.in[0].Ints()
	if o.PerChannel && (o.Axis < 0 || o.Axis >= len(x) || len(o.Scales) > 0 && len(o.Scales) != x[o.Axis]) {
		return nil, fmt.Errorf("%d scales do not fit axis %d of %v", len(o.Scales), o.Axis, x)
	}
	if count := len(o.Compensation); count > 0 && (!o.Weight || count != Elements(x)) {
		return nil, fmt.Errorf("a compensation for %d weights does not fit %v", count, x)
	}
	return c.in[0], nil
}
