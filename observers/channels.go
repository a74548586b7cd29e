package observers

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/quant"
)

// decay is the share of the way by which training lets a channel's extremes fall toward those of a
// batch. They rise at once: one batch shows too little of a channel to average over.
const decay = 0.002

func (o *Observer) tracksChannels() bool { return o.state.PerChannel && o.state.Weight }
func (o *Observer) splitsChannels() bool { return o.state.PerChannel && !o.state.Weight }

// SetHeadroom sets the factor by which each channel's range exceeds its observed minimum and maximum, and recomputes the
// scales of per-channel activations. It panics unless the observer has seen that many channels.
func (o *Observer) SetHeadroom(factors []float32) {
	o.state.Headroom = slices.Clone(factors[:len(o.state.Zeros)])
	o.setChannels()
}

func (o *Observer) updateChannels(b Batch, channels, run int) error {
	o.lo, o.hi = append(o.lo[:0], make([]float32, channels)...), append(o.hi[:0], make([]float32, channels)...)
	for i := range len(b.Values) / run {
		lo, hi := bounds(b.Values[i*run:][:run])
		if !finite(lo) || !finite(hi) {
			return ErrNotFinite
		}
		c := i % channels
		o.lo[c], o.hi[c] = min(o.lo[c], lo), max(o.hi[c], hi)
	}
	if err := o.reserve(channels); err != nil {
		return err
	}
	o.advanceChannels(o.lo, o.hi, b)
	return nil
}

// advanceChannels takes the extremes of each channel in a batch, and shows the statistic those of all.
func (o *Observer) advanceChannels(lo, hi []float32, b Batch) {
	s := o.state
	if len(s.Extremes) == 0 {
		s.Extremes, s.Zeros = make([]float32, 2*len(lo)), make([]uint8, len(lo))
	}
	kept := float32(1 - decay)
	if b.Calibrating || s.Kind == MinMax {
		kept = 1
	}
	for c := range lo {
		s.Extremes[2*c], s.Extremes[2*c+1] = min(s.Extremes[2*c]*kept, lo[c]), max(s.Extremes[2*c+1]*kept, hi[c])
	}
	b.Lo, b.Hi = slices.Min(lo), slices.Max(hi)
	o.advance(0, b)
}

// setChannels gives each channel its extremes times its headroom, as far as the range of the tensor reaches.
func (o *Observer) setChannels() {
	s := o.state
	floor, ceiling := o.covered(s.State)
	typical := o.typicalWidth()
	for c := range s.Scales {
		lo, hi, room := s.Extremes[2*c], s.Extremes[2*c+1], float32(1)
		if len(s.Headroom) > 0 {
			room = s.Headroom[c]
		}
		if lo == hi && floor < ceiling { // a channel that has been silent so far may yet speak
			lo, hi = floor*(typical/(ceiling-floor)), ceiling*(typical/(ceiling-floor))
		}
		p := quant.ForRange(max(lo*room, floor), min(hi*room, ceiling), s.Bits)
		if max(lo*room, floor) == min(hi*room, ceiling) {
			p = quant.ForRange(floor, ceiling, s.Bits)
		}
		if s.Budgeted {
			p.Scale = nextShort(p.Scale) // the range only grows, so the zero point can stay
		}
		s.Scales[c], s.Zeros[c] = p.Scale, p.Zero
	}
}

// typicalWidth gives the median width of the channels that have one.
func (o *Observer) typicalWidth() float32 {
	o.channel = o.channel[:0]
	for pair := range slices.Chunk(o.state.Extremes, 2) {
		if pair[1] > pair[0] {
			o.channel = append(o.channel, min(pair[1]-pair[0], math.MaxFloat32))
		}
	}
	if len(o.channel) == 0 {
		return 0
	}
	slices.Sort(o.channel)
	return o.channel[len(o.channel)/2]
}

func nextShort(scale float32) float32 {
	if short := quant.ShortScale(scale); short >= scale {
		return short
	}
	return quant.ShortScale(quant.ShortScale(scale) * 1.2)
}
