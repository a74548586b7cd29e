package layers

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/sweep"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/quant"
)

// ending takes the raw result y of a unit to its value: z = y·A + B by channel, the node's Clip, and
// the observer if there is one. It reads y at most twice, and keeps two bytes of each element.
type ending struct {
	*Unit
	// real holds A and B. It is the identity until the layer sets it.
	real sweep.Affine

	moments  sweep.Moments
	measured bool
	marks    buffer[int16]
	// scaled is real in steps of the quantizer, and mark gives the magnitude of a mark from y.
	scaled, mark sweep.Affine
	// unmark undoes mark.
	unmark   []line
	learning sweep.Learning
	sums     sweep.Sums
	ones     sweep.Affine
	// observed is the range shown to the observer.
	observed [2]float32
}

// line is x·slope + intercept.
type line struct{ slope, intercept float64 }

// after gives the line that applies inner, and then l.
func (l line) after(inner line) line {
	return line{inner.slope * l.slope, float64(inner.intercept*l.slope) + l.intercept}
}

func newEnding(u *Unit, channels int) *ending {
	return &ending{
		Unit: u, real: sweep.NewAffine(channels), moments: sweep.NewMoments(channels),
		scaled: sweep.NewAffine(channels), mark: sweep.NewAffine(channels), unmark: make([]line, channels),
		learning: sweep.Learning{Value: sweep.NewAffine(channels)}, sums: sweep.NewSums(channels), ones: sweep.NewAffine(channels),
	}
}

// measure takes the moments of y, unless this step has, and spreads the marks over each channel's range.
func (e *ending) measure(y []float32) error {
	if e.measured {
		return nil
	}
	e.model.sweep.Measure(e.moments, y)
	if !e.moments.Finite() {
		return ErrNotFinite
	}
	e.measured = true
	for c, lo := range e.moments.Lo {
		gain := (sweep.MaxMark - 1) / (e.moments.Hi[c] - lo)
		offset := 1 - float32(lo*gain)
		e.unmark[c] = line{1 / float64(gain), -float64(offset) / float64(gain)}
		if !(gain > 0 && gain <= math.MaxFloat32) {
			gain, offset, e.unmark[c] = 0, 1, line{0, float64(lo)}
		}
		e.mark.Gain[c], e.mark.Offset[c] = gain, offset
	}
	return nil
}

// finish sets the unit's value from y. If owner is the loan that holds y, floats are made in place.
func (e *ending) finish(y []float32, owner *buffer[float32]) error {
	defer func() { e.measured = false }()
	m, out := e.model, e.Out
	e.marks, e.learning.Codes = borrow[int16](&m.memory, len(y)), nil
	if !out.NeedsGradient {
		defer e.marks.release(&m.memory)
	}
	if e.observe != nil {
		return e.quantize(y)
	}
	if out.floats = owner.take(); out.floats.data == nil {
		out.newFloats()
	}
	lo, hi := e.Node.Clip.Limits()
	m.sweep.ToFloats(out.floats.data, e.marks.data, y, e.real, e.mark, sweep.Interval{Lo: lo, Hi: hi})
	return nil
}

// updateAndGetParams shows y to the observer, if it is live, and gives the parameters of the unit's codes.
func (e *ending) updateAndGetParams(y []float32) (quant.Params, error) {
	if e.training() {
		if err := e.update(y); err != nil {
			return quant.Params{}, err
		}
	}
	return e.model.lowering.Codes(e.observe)
}

func (e *ending) quantize(y []float32) error {
	params, err := e.updateAndGetParams(y)
	if err != nil {
		return err
	}
	// With A = sx·sw this is the converted layer's multiplier, to the bit.
	for c, gain := range e.real.Gain {
		e.scaled.Gain[c], e.scaled.Offset[c] = gain/params.Scale, e.real.Offset[c]/params.Scale
	}
	clipLo, clipHi := e.Node.Clip.Limits()
	lo, hi := e.observe.Observer.Params().Limits()
	l := &e.learning
	l.Clip, l.Range = sweep.Interval{Lo: clipLo / params.Scale, Hi: clipHi / params.Scale}, sweep.Interval{Lo: lo - 0.5, Hi: hi + 0.5}
	codes := e.Out.newCodes(params)
	if e.Out.NeedsGradient && e.model.learning(e.observe) != nil {
		if err := e.measure(y); err != nil {
			return err
		}
		for c, unmark := range e.unmark {
			v := line{float64(e.scaled.Gain[c]), float64(e.scaled.Offset[c])}.after(unmark)
			l.Value.Gain[c], l.Value.Offset[c] = float32(v.slope), float32(v.intercept)
		}
		l.Codes, l.Zero = codes, params.Zero
		e.Out.holds++
	}
	passes := sweep.Interval{Lo: max(l.Clip.Lo, l.Range.Lo), Hi: min(l.Clip.Hi, l.Range.Hi)}
	e.model.sweep.ToCodes(codes, e.marks.data, y, e.scaled, e.mark, passes, params)
	return nil
}

func (e *ending) update(y []float32) error {
	m := e.model
	defer m.followScales(e.observe.Observer)
	switch observer := m.observers[e.observe]; observer.Needs() {
	case observers.Values:
		z := m.borrowFloats(len(y))
		defer z.release(&m.memory)
		m.floats.Affine(z.data, y, e.real.Gain, e.real.Offset, e.Node.Clip)
		return observer.UpdateChannels(z.data, 1, len(y))
	case observers.Range:
		if err := e.measure(y); err != nil {
			return err
		}
		e.observed[0], e.observed[1] = e.extremes(e.Node.Clip)
		return observer.UpdateRange(e.observed[:1], e.observed[1:])
	default:
		return nil
	}
}

// extremes gives the range of z without a pass over it: within a channel, z is monotonic in y.
func (e *ending) extremes(clip *graph.Bounds) (lo, hi float32) {
	lo, hi = math.MaxFloat32, -math.MaxFloat32
	for c, gain := range e.real.Gain {
		a, b := float32(e.moments.Lo[c]*gain)+e.real.Offset[c], float32(e.moments.Hi[c]*gain)+e.real.Offset[c]
		lo, hi = min(lo, a, b), max(hi, a, b)
	}
	floor, ceiling := clip.Limits()
	return min(max(lo, floor), ceiling), min(max(hi, floor), ceiling)
}

// gather is the first backward pass. It sets sums, and adds to the gradient of a learned scale.
func (e *ending) gather(dz []float32) {
	e.model.sweep.Gather(e.sums, dz, e.marks.data, e.learning)
	if e.learning.Codes == nil {
		return
	}
	total := 0.0
	for _, sum := range e.sums.Scale {
		total += sum
	}
	e.model.scaleOf[e.observe.Observer].add(0, total)
	e.learning.Codes = nil
	e.Out.drop()
}

// propagate is the second backward pass, and the last use of the marks.
func (e *ending) propagate(dz, gains []float32, correction sweep.Affine) {
	e.model.sweep.Propagate(dz, e.marks.data, gains, correction)
	e.marks.release(&e.model.memory)
}

// mask makes the gradient of the value that of z, in place, and sets sums if they are wanted.
func (e *ending) mask(dz []float32, wantSums bool) {
	if wantSums || e.learning.Codes != nil {
		e.gather(dz)
	}
	if !e.hasEnding() {
		e.marks.release(&e.model.memory)
		return
	}
	e.propagate(dz, e.ones.Gain, sweep.Affine{Gain: e.ones.Offset, Offset: e.ones.Offset})
}
