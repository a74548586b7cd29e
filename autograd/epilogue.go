package autograd

import (
	"math"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/observers"
)

// epilogue turns the raw result y of a unit into its value: z = y·A + B per channel, then the node's Clip, then the
// quantizer if there is one. It reads y at most twice, and saves an int16 mark of each element for the backward pass.
type epilogue struct {
	*Unit
	// toReal holds A and B. It is the identity until the layer sets it.
	toReal passes.Affine

	moments  passes.Moments
	measured bool
	// batchCount is the number of values per channel over all ranks, once measureAllRanks has run.
	batchCount float64
	message    []float64
	marks      buffer[int16]
	// scaled is toReal divided by the quantizer's scale, and mark maps y to the magnitude of its mark.
	scaled, mark passes.Affine
	// unmark undoes mark.
	unmark       []affine
	learned      passes.LearnedScale
	gradientSums passes.Sums
	identity     passes.Affine
	// observed holds the ranges shown to the observer.
	observed passes.Intervals
}

// affine is x·slope + intercept.
type affine struct{ slope, intercept float64 }

// after gives the line that applies inner, and then l.
func (l affine) after(inner affine) affine {
	return affine{inner.slope * l.slope, float64(inner.intercept*l.slope) + l.intercept}
}

// newEpilogue gives the epilogue of a unit. channels is the length of A and B.
func newEpilogue(u *Unit, channels int) *epilogue {
	scales := 1
	if u.observe != nil && u.observe.Observer.PerChannel {
		channels, scales = u.Out.Shape[1], u.Out.Shape[1]
	}
	e := &epilogue{
		observed: passes.Intervals{Lo: make([]float32, scales), Hi: make([]float32, scales)},
		Unit:     u, toReal: passes.NewAffine(channels), moments: passes.NewMoments(channels),
		scaled: passes.NewAffine(channels), mark: passes.NewAffine(channels), unmark: make([]affine, channels),
		learned: passes.LearnedScale{Value: passes.NewAffine(channels), Grid: passes.NewGrid(scales)}, gradientSums: passes.NewSums(channels), identity: passes.NewAffine(channels),
	}
	e.resetToReal()
	return e
}

// resetToReal makes toReal the identity.
func (e *epilogue) resetToReal() {
	copy(e.toReal.Gain, e.identity.Gain)
	pass.Repeat(e.toReal.Offset, []float32{float32(math.Copysign(0, -1))}) // adding −0 changes no bit, even of −0
}

// measure computes the moments of y, at most once a step, and scales the marks to each channel's range.
func (e *epilogue) measure(y []float32) error {
	if e.measured {
		return nil
	}
	e.model.passes.Measure(e.moments, y)
	if !e.moments.Finite() {
		return ErrNotFinite
	}
	e.measured, e.batchCount = true, 0
	for c, lo := range e.moments.Lo {
		gain := (passes.MaxMark - 1) / (e.moments.Hi[c] - lo)
		offset := 1 - float32(lo*gain)
		e.unmark[c] = affine{1 / float64(gain), -float64(offset) / float64(gain)}
		if !(gain > 0 && gain <= math.MaxFloat32) {
			gain, offset, e.unmark[c] = 0, 1, affine{0, float64(lo)}
		}
		e.mark.Gain[c], e.mark.Offset[c] = gain, offset
	}
	return nil
}

// finish sets the unit's value from y. If owner is the buffer that holds y, a float result is computed in place.
func (e *epilogue) finish(y []float32, owner *buffer[float32]) error {
	defer func() { e.measured = false }()
	m, out := e.model, e.Out
	e.marks, e.learned.Codes = allocate[int16](&m.memory, len(y)), nil
	if !out.NeedsGradient {
		defer e.marks.release(&m.memory)
	}
	if e.observe != nil {
		return e.quantize(y)
	}
	if out.floats = owner.take(); out.floats.data == nil {
		out.allocFloats()
	}
	clip := gradientInterval(e.Node.Clip)
	lo, hi := clip.Open()
	m.passes.ToFloats(out.floats.data, e.marks.data, y, e.toReal, e.mark, lo, hi)
	if clip.Closed { // ToFloats has clamped to bounds that are one ulp too wide
		m.floats.Clip(out.floats.data, out.floats.data, e.Node.Clip)
	}
	return nil
}

// gradientInterval gives the values at which a clip passes the gradient. PyTorch's clamp passes it at the bounds, and its ReLU
// and ReLU6 do not. Only the bounds tell them apart, in ONNX as here.
func gradientInterval(clip *graph.Bounds) passes.Interval {
	lo, hi := clip.Limits()
	return passes.Interval{Lo: lo, Hi: hi, Closed: clip != nil && *clip != *graph.ReLU() && *clip != *graph.ReLU6()}
}

// newCodes updates the observer with y, unless it is frozen, and allocates the unit's codes.
func (e *epilogue) newCodes(y []float32) error {
	if e.training() {
		if err := e.updateObserver(y); err != nil {
			return err
		}
	}
	params, err := e.model.Lowering.Codes(e.observe)
	switch {
	case err != nil:
	case e.observe.Observer.PerChannel:
		e.Out.allocCodesOf(e.observe.Observer.Type())
	default:
		e.Out.allocCodes(params)
	}
	return err
}

func (e *epilogue) quantize(y []float32) error {
	if err := e.newCodes(y); err != nil {
		return err
	}
	l, t := &e.learned, e.Out.Type()
	// With A = sx·sw this is the converted layer's multiplier, to the bit.
	for c, gain := range e.toReal.Gain {
		e.scaled.Gain[c], e.scaled.Offset[c] = gain/t.At(c).Scale, e.toReal.Offset[c]/t.At(c).Scale
	}
	clip := gradientInterval(e.Node.Clip)
	for c, all := range t.Channels {
		l.Grid.Set(c, all, all.Clip(clip.Lo, clip.Hi), clip)
	}
	if !t.IsPerChannel() {
		l.Grid.Set(0, e.observe.Observer.Params(), *t.Codes, clip)
	}
	if e.Out.NeedsGradient && e.model.learnedScale(e.observe) != nil {
		if err := e.measure(y); err != nil {
			return err
		}
		for c, unmark := range e.unmark {
			v := affine{float64(e.scaled.Gain[c]), float64(e.scaled.Offset[c])}.after(unmark)
			l.Value.Gain[c], l.Value.Offset[c] = float32(v.slope), float32(v.intercept)
		}
		l.Codes = e.Out.codes.data
		e.Out.refs++
	}
	e.model.passes.ToCodes(e.Out.codes.data, e.marks.data, y, e.scaled, e.mark, l.Grid)
	return nil
}

func (e *epilogue) updateObserver(y []float32) error {
	m := e.model
	defer m.followScales(e.observe.Observer)
	switch observer := m.observers[e.observe]; observer.Needs() {
	case observers.Values:
		z := m.tempFloats(len(y))
		defer z.release(&m.memory)
		m.floats.Affine(z.data, y, e.toReal.Gain, e.toReal.Offset, e.Node.Clip)
		values, err := e.gatherValues(z.data, y)
		if err != nil {
			return err
		}
		return observer.UpdateChannels(values, len(e.observed.Lo), 1)
	case observers.Range:
		if _, err := e.measureAllRanks(y); err != nil {
			return err
		}
		e.findExtremes()
		return observer.UpdateRange(e.observed.Lo, e.observed.Hi)
	default:
		return nil
	}
}

// findExtremes gives the range of z without a pass over it: within a channel, z is monotonic in y.
func (e *epilogue) findExtremes() {
	floor, ceiling := e.Node.Clip.Limits()
	for c, gain := range e.toReal.Gain {
		a, b := float32(e.moments.Lo[c]*gain)+e.toReal.Offset[c], float32(e.moments.Hi[c]*gain)+e.toReal.Offset[c]
		lo, hi, at := min(max(min(a, b), floor), ceiling), min(max(a, b, floor), ceiling), c%len(e.observed.Lo)
		if at < c {
			lo, hi = min(lo, e.observed.Lo[at]), max(hi, e.observed.Hi[at])
		}
		e.observed.Lo[at], e.observed.Hi[at] = lo, hi
	}
}

// sumGradient is the first backward pass. It sets gradientSums, and adds to the gradient of a learned scale.
func (e *epilogue) sumGradient(dz []float32) {
	e.model.passes.SumGradient(e.gradientSums, dz, e.marks.data, e.learned)
	if e.learned.Codes == nil {
		return
	}
	sums := e.gradientSums.Scale
	for c := len(e.observed.Lo); c < len(sums); c++ { // where all channels have one scale
		sums[0] += sums[c]
	}
	for c := range e.observed.Lo {
		e.model.scaleOf[e.observe.Observer].addGradient(c, sums[c])
	}
	e.learned.Codes = nil
	e.Out.unref()
}

// propagate is the second backward pass, and the last use of the marks.
func (e *epilogue) propagate(dz, gains []float32, correction passes.Affine) {
	e.model.passes.Propagate(dz, e.marks.data, gains, correction)
	e.marks.release(&e.model.memory)
}

// mask backpropagates through the quantizer and the clip, in place. It sets gradientSums if they are wanted.
func (e *epilogue) mask(dz []float32, wantSums bool) {
	if wantSums || e.learned.Codes != nil {
		e.sumGradient(dz)
	}
	if !e.hasEpilogue() {
		e.marks.release(&e.model.memory)
		return
	}
	e.propagate(dz, e.identity.Gain, passes.Affine{Gain: e.identity.Offset, Offset: e.identity.Offset})
}
