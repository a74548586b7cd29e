// Package observers watches the values of a tensor and sets the scale at which it is quantized.
//
// All that an observer knows is kept in a [graph.Observer], which is saved with the model. An
// [Observer] is the handle that updates it, by the [Statistic] that its Kind names.
package observers

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// Observer updates a graph.Observer. It is for one goroutine at a time.
//
// The state is a row of tracks: one for each channel of per-channel weights, or one for each node
// that shares an activation observer. A shared scale covers the ranges of all its tracks; a single
// statistic fed by all the nodes would average a small range with a large one. Per-channel activations
// have the tracks of the whole tensor too, within whose range each channel takes its own.
type Observer struct {
	state           *graph.Observer
	statistic       Statistic
	site, sites     int
	channel, lo, hi []float32
	// deferring is set during Record.
	deferring bool
}

// A track starts with the number of batches that it has seen and its range. The memory of the
// statistic follows.
const (
	trackCount = iota
	trackLo
	trackHi
	trackMemory
)

// ErrNotFinite means that an update met NaN or an infinity. Such an update changes no state.
var ErrNotFinite = errors.New("the values are not all finite")

// New gives the handle of an observer of one tensor. If its kind needs no data, it sets the scale at once.
func New(state *graph.Observer) (*Observer, error) { return newSite(state, 0, 1) }

// Attach gives the handle of every Observe node of g.
func Attach(g *graph.Graph) (map[*graph.Node]*Observer, error) {
	sites, attached := map[*graph.Observer]int{}, map[*graph.Observer]int{}
	for _, n := range g.Nodes {
		sites[n.Observer]++
	}
	handles := map[*graph.Node]*Observer{}
	for _, n := range g.Nodes {
		if n.Op != graph.Observe {
			continue
		}
		o, err := newSite(n.Observer, attached[n.Observer], sites[n.Observer])
		if err != nil {
			return nil, n.Wrap(err)
		}
		attached[n.Observer]++
		handles[n] = o
	}
	return handles, nil
}

func newSite(state *graph.Observer, site, sites int) (*Observer, error) {
	statistic, err := build(state)
	if err != nil {
		return nil, err
	}
	o := &Observer{state: state, statistic: statistic, site: site, sites: sites}
	if o.tracksChannels() {
		o.site, o.sites = 0, 1
	} else if !state.PerChannel && statistic.Needs() == Nothing && len(state.Scales) == 0 {
		state.Scales = make([]float32, 1)
		lo, hi := statistic.Update(nil, Batch{})
		o.setScale(0, lo, hi)
	}
	return o, nil
}

// SetFrozen freezes or unfreezes every observer of g. A frozen observer keeps its scale.
func SetFrozen(g *graph.Graph, frozen bool) {
	for _, n := range g.Nodes {
		if n.Observer != nil {
			n.Observer.Frozen = frozen
		}
	}
}

// Needs says what the observer must see of its tensor in the next training step.
func (o *Observer) Needs() Need {
	needs, ready := o.statistic.Needs(), len(o.state.Scales) > 0
	switch {
	case o.state.Frozen, ready && o.state.Kind == Learned && o.started(), ready && o.state.Budgeted && o.state.Weight:
		return Nothing
	case needs == Nothing && !ready:
		return Range // only for the number of channels
	default:
		return needs
	}
}

func (o *Observer) stride() int { return trackMemory + o.statistic.Memory() }

func (o *Observer) started() bool {
	at := o.site*o.stride() + trackCount
	return at >= len(o.state.State) || o.state.State[at] > 0 // no state: the scale was set from outside
}

// UpdateRange is Update from only the minimum and maximum of each channel, or of the whole tensor. It fails if the
// observer needs Values, and allocates only the first time.
func (o *Observer) UpdateRange(lo, hi []float32) error {
	switch needs := o.Needs(); {
	case needs == Nothing:
		return nil
	case needs == Values:
		return fmt.Errorf("a %s observer needs the values, not only their range", o.state.Kind)
	case len(lo) != len(hi):
		return fmt.Errorf("%d least values do not pair with %d greatest", len(lo), len(hi))
	}
	for c := range lo {
		if !finite(lo[c]) || !finite(hi[c]) {
			return ErrNotFinite
		}
	}
	if err := o.reserve(len(lo)); err != nil {
		return err
	}
	if o.splitsChannels() {
		o.advanceChannels(lo, hi, Batch{})
		return nil
	}
	for c := range lo {
		o.advance(c, Batch{Lo: lo[c], Hi: hi[c]})
	}
	return nil
}

// Update observes the tensor of a training step. The shape matters only to a per-channel observer.
func (o *Observer) Update(values []float32, shape ...int) error {
	channels, run, err := split(o.state, values, shape)
	if err != nil {
		return err
	}
	return o.UpdateChannels(values, channels, run)
}

// UpdateChannels is Update for values in the layout (any, channels, run), so run is 1 for channels-last. A per-tensor
// observer ignores both numbers.
func (o *Observer) UpdateChannels(values []float32, channels, run int) error {
	if o.Needs() == Nothing {
		return nil
	}
	return o.update(values, channels, run, false)
}

// Calibrate is Update for a model whose weights are fixed: all batches count equally, with no moving average.
func (o *Observer) Calibrate(values []float32, shape ...int) error {
	channels, run, err := split(o.state, values, shape)
	if err != nil || o.state.Frozen {
		return err
	}
	return o.update(values, channels, run, true)
}

// Record is Calibrate that defers the scales of activations to SetScales. Updating a shared scale after each node would
// take quadratic time.
func (o *Observer) Record(values []float32, shape ...int) error {
	o.deferring = !o.state.Weight
	defer func() { o.deferring = false }()
	return o.Calibrate(values, shape...)
}

// SetScales sets the scales of activations from all that was recorded, through this handle or any that shares its state.
func (o *Observer) SetScales() {
	if s := o.state; !s.Weight && !s.Frozen && len(s.State) > 0 {
		o.rescale(0, s.State)
	}
}

// Reset forgets all the data that an observer has seen, unless it is frozen.
func (o *Observer) Reset() {
	if !o.state.Frozen {
		o.state.Shifts, o.state.Compensation = nil, nil
	}
	if !o.state.Frozen && o.statistic.Needs() != Nothing {
		o.state.Scales, o.state.Zero, o.state.State = nil, 0, nil
		o.state.Zeros, o.state.Extremes = nil, nil
	}
}

func (o *Observer) update(values []float32, channels, run int, still bool) error {
	if !o.state.PerChannel {
		channels, run = 1, len(values)
	}
	if len(values) == 0 || channels < 1 || run < 1 || len(values)%(channels*run) != 0 {
		return fmt.Errorf("%d values do not fill %d channels in runs of %d", len(values), channels, run)
	}
	if o.splitsChannels() {
		return o.updateChannels(Batch{Values: values, Calibrating: still}, channels, run)
	}
	lo, hi := bounds(values)
	if !finite(lo) || !finite(hi) {
		return ErrNotFinite
	}
	if err := o.reserve(channels); err != nil {
		return err
	}
	for c := range channels {
		own := values
		if channels > 1 {
			own = o.gather(values, c, channels, run)
			lo, hi = bounds(own)
		}
		o.advance(c, Batch{Lo: lo, Hi: hi, Values: own, Calibrating: still})
	}
	return nil
}

func (o *Observer) gather(values []float32, c, channels, run int) []float32 {
	if len(values) == channels*run {
		return values[c*run:][:run]
	}
	o.channel = o.channel[:0]
	for at := c * run; at < len(values); at += channels * run {
		o.channel = append(o.channel, values[at:at+run]...)
	}
	return o.channel
}

// reserve makes room for the tracks and scales, or checks those that were loaded.
func (o *Observer) reserve(channels int) error {
	s, size := o.state, o.sites*o.stride()
	if o.tracksChannels() {
		size *= channels
	}
	if channels < 1 || channels > 1 && !s.PerChannel || len(s.Scales) > 0 && len(s.Scales) != channels || len(s.Headroom) > 0 && len(s.Headroom) != channels {
		return fmt.Errorf("an observer of %d scales cannot watch %d channels", max(len(s.Scales), len(s.Headroom), 1), channels)
	}
	if len(s.State) == 0 {
		s.State = make([]float64, size)
	}
	if len(s.State) != size {
		return fmt.Errorf("the saved state of the %s observer has %d numbers, not %d; calibrate again", s.Kind, len(s.State), size)
	}
	if len(s.Scales) == 0 {
		s.Scales = make([]float32, channels)
	}
	return nil
}

// advance shows a batch to this node's track of a channel, and sets the channel's scale.
func (o *Observer) advance(channel int, b Batch) {
	stride := o.stride()
	tracks := o.state.State[channel*o.sites*stride:][:o.sites*stride]
	track := tracks[o.site*stride:][:stride]
	b.First = track[trackCount] == 0
	b.LastLo, b.LastHi = float32(track[trackLo]), float32(track[trackHi])
	lo, hi := o.statistic.Update(track[trackMemory:], b)
	track[trackCount]++
	track[trackLo], track[trackHi] = float64(lo), float64(hi)
	if !o.deferring {
		o.rescale(channel, tracks)
	}
}

func (o *Observer) rescale(channel int, tracks []float64) {
	if o.splitsChannels() {
		o.setChannels()
		return
	}
	lo, hi := o.covered(tracks)
	o.setScale(channel, lo, hi)
}

// covered gives the range of some tracks together, and of 0.
func (o *Observer) covered(tracks []float64) (lo, hi float32) {
	for track := range slices.Chunk(tracks, o.stride()) {
		lo, hi = min(lo, float32(track[trackLo])), max(hi, float32(track[trackHi]))
	}
	return lo, hi
}

// emptyWeights is the scale of weights that are all 0. It must leave their bias a fine step, and training a way out.
const emptyWeights = 0x1p-12

func (o *Observer) setScale(channel int, lo, hi float32) {
	s := o.state
	if s.Weight {
		if s.Scales[channel] = quant.WeightScale(max(-lo, hi, 0), s.Bits); lo == 0 && hi == 0 {
			s.Scales[channel] = emptyWeights
		}
		return
	}
	p := o.paramsFor(lo, hi)
	s.Scales[channel], s.Zero = p.Scale, p.Zero
}

// paramsFor gives the codes of activations that cover a range, under the observer's constraints.
func (o *Observer) paramsFor(lo, hi float32) quant.Params {
	p := quant.ForRange(lo, hi, o.state.Bits)
	if o.state.Symmetric {
		p = quant.Symmetric(lo, hi, o.state.Bits)
	}
	p.Scale = o.state.Snap(p.Scale)
	return p
}

// split gives the number of channels of a tensor, and how many values of one lie together.
func split(state *graph.Observer, values []float32, shape []int) (channels, run int, err error) {
	if !state.PerChannel {
		return 1, len(values), nil
	}
	if state.Axis < 0 || state.Axis >= len(shape) || graph.CheckShape(shape) != nil || graph.Elements(shape) != len(values) {
		return 0, 0, fmt.Errorf("%d values of shape %v have no channels on axis %d", len(values), shape, state.Axis)
	}
	return shape[state.Axis], graph.Elements(shape[state.Axis+1:]), nil
}

// bounds gives the least and the greatest value, or NaN if there is one.
func bounds(values []float32) (lo, hi float32) {
	lo, hi = values[0], values[0]
	for _, v := range values {
		// Almost every value is inside, so this branch is well predicted, and it catches NaN too.
		if !(v >= lo && v <= hi) {
			lo, hi = min(lo, v), max(hi, v)
		}
	}
	return lo, hi
}

func finite(v float32) bool { return v >= -math.MaxFloat32 && v <= math.MaxFloat32 }
