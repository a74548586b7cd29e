package autograd

import (
	"math"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/observers"
)

// Epilogue takes the raw result y of a unit to its value: z = y·A + B by channel, the node's Clip, and
// the observer if there is one. It reads y at most twice, and keeps two bytes of each element.
type Epilogue struct {
	*Unit
	// Real holds A and B. It is the identity until the layer sets it.
	Real passes.Affine

	Moments  passes.Moments
	Measured bool
	// pooled counts the values of a channel that Moments describes, once MeasureBatch has run.
	pooled  float64
	message []float64
	marks   Buffer[int16]
	// scaled is real in steps of the quantizer, and mark gives the magnitude of a mark from y.
	scaled, mark passes.Affine
	// Unmark undoes mark.
	Unmark   []Line
	learning passes.Learning
	Sums     passes.Sums
	Identity passes.Affine
	// observed holds the ranges shown to the observer.
	observed passes.Intervals
}

// Line is x·slope + intercept.
type Line struct{ Slope, Intercept float64 }

// After gives the line that applies inner, and then l.
func (l Line) After(inner Line) Line {
	return Line{inner.Slope * l.Slope, float64(inner.Intercept*l.Slope) + l.Intercept}
}

// NewEpilogue gives the epilogue of a unit, with an A and a B for so many channels.
func NewEpilogue(u *Unit, channels int) *Epilogue {
	scales := 1
	if u.Observe != nil && u.Observe.Observer.PerChannel {
		channels, scales = u.Out.Shape[1], u.Out.Shape[1]
	}
	e := &Epilogue{
		observed: passes.Intervals{Lo: make([]float32, scales), Hi: make([]float32, scales)},
		Unit:     u, Real: passes.NewAffine(channels), Moments: passes.NewMoments(channels),
		scaled: passes.NewAffine(channels), mark: passes.NewAffine(channels), Unmark: make([]Line, channels),
		learning: passes.Learning{Value: passes.NewAffine(channels), Grid: passes.NewGrid(scales)}, Sums: passes.NewSums(channels), Identity: passes.NewAffine(channels),
	}
	e.ResetReal()
	return e
}

// ResetReal makes Real the identity.
func (e *Epilogue) ResetReal() {
	copy(e.Real.Gain, e.Identity.Gain)
	pass.Repeat(e.Real.Offset, []float32{float32(math.Copysign(0, -1))}) // adding which changes no bit, even of −0
}

// Measure takes the moments of y, unless this step has, and spreads the marks over each channel's range.
func (e *Epilogue) Measure(y []float32) error {
	if e.Measured {
		return nil
	}
	e.Model.Passes.Measure(e.Moments, y)
	if !e.Moments.Finite() {
		return ErrNotFinite
	}
	e.Measured, e.pooled = true, 0
	for c, lo := range e.Moments.Lo {
		gain := (passes.MaxMark - 1) / (e.Moments.Hi[c] - lo)
		offset := 1 - float32(lo*gain)
		e.Unmark[c] = Line{1 / float64(gain), -float64(offset) / float64(gain)}
		if !(gain > 0 && gain <= math.MaxFloat32) {
			gain, offset, e.Unmark[c] = 0, 1, Line{0, float64(lo)}
		}
		e.mark.Gain[c], e.mark.Offset[c] = gain, offset
	}
	return nil
}

// Finish sets the unit's value from y. If owner is the loan that holds y, floats are made in place.
func (e *Epilogue) Finish(y []float32, owner *Buffer[float32]) error {
	defer func() { e.Measured = false }()
	m, out := e.Model, e.Out
	e.marks, e.learning.Codes = borrow[int16](&m.Memory, len(y)), nil
	if !out.NeedsGradient {
		defer e.marks.Release(&m.Memory)
	}
	if e.Observe != nil {
		return e.quantize(y)
	}
	if out.Floats = owner.take(); out.Floats.Data == nil {
		out.NewFloats()
	}
	clip := passing(e.Node.Clip)
	lo, hi := clip.Open()
	m.Passes.ToFloats(out.Floats.Data, e.marks.Data, y, e.Real, e.mark, lo, hi)
	if clip.Closed { // so that pass has clamped one float too wide
		m.Floats.Clip(out.Floats.Data, out.Floats.Data, e.Node.Clip)
	}
	return nil
}

// passing gives the values at which a clip passes the gradient. PyTorch's clamp passes it at the bounds, and its ReLU
// and ReLU6 do not. Only the bounds tell them apart, in ONNX as here.
func passing(clip *graph.Bounds) passes.Interval {
	lo, hi := clip.Limits()
	return passes.Interval{Lo: lo, Hi: hi, Closed: clip != nil && *clip != *graph.ReLU() && *clip != *graph.ReLU6()}
}

// newCodes shows y to the observer, if it is live, and gives the unit's value its type and its memory.
func (e *Epilogue) newCodes(y []float32) error {
	if e.Training() {
		if err := e.update(y); err != nil {
			return err
		}
	}
	params, err := e.Model.Lowering.Codes(e.Observe)
	switch {
	case err != nil:
	case e.Observe.Observer.PerChannel:
		e.Out.NewCodesOf(e.Observe.Observer.Type())
	default:
		e.Out.NewCodes(params)
	}
	return err
}

func (e *Epilogue) quantize(y []float32) error {
	if err := e.newCodes(y); err != nil {
		return err
	}
	l, t := &e.learning, e.Out.Type()
	// With A = sx·sw this is the converted layer's multiplier, to the bit.
	for c, gain := range e.Real.Gain {
		e.scaled.Gain[c], e.scaled.Offset[c] = gain/t.At(c).Scale, e.Real.Offset[c]/t.At(c).Scale
	}
	clip := passing(e.Node.Clip)
	for c, all := range t.Channels {
		l.Grid.Set(c, all, all.Clip(clip.Lo, clip.Hi), clip)
	}
	if !t.IsPerChannel() {
		l.Grid.Set(0, e.Observe.Observer.Params(), *t.Codes, clip)
	}
	if e.Out.NeedsGradient && e.Model.LearnedScale(e.Observe) != nil {
		if err := e.Measure(y); err != nil {
			return err
		}
		for c, unmark := range e.Unmark {
			v := Line{float64(e.scaled.Gain[c]), float64(e.scaled.Offset[c])}.After(unmark)
			l.Value.Gain[c], l.Value.Offset[c] = float32(v.Slope), float32(v.Intercept)
		}
		l.Codes = e.Out.Codes.Data
		e.Out.holds++
	}
	e.Model.Passes.ToCodes(e.Out.Codes.Data, e.marks.Data, y, e.scaled, e.mark, l.Grid)
	return nil
}

func (e *Epilogue) update(y []float32) error {
	m := e.Model
	defer m.followScales(e.Observe.Observer)
	switch observer := m.Observers[e.Observe]; observer.Needs() {
	case observers.Values:
		z := m.BorrowFloats(len(y))
		defer z.Release(&m.Memory)
		m.Floats.Affine(z.Data, y, e.Real.Gain, e.Real.Offset, e.Node.Clip)
		values, err := e.poolValues(z.Data, y)
		if err != nil {
			return err
		}
		return observer.UpdateChannels(values, len(e.observed.Lo), 1)
	case observers.Range:
		if _, err := e.MeasureBatch(y); err != nil {
			return err
		}
		e.findExtremes()
		return observer.UpdateRange(e.observed.Lo, e.observed.Hi)
	default:
		return nil
	}
}

// findExtremes gives the range of z without a pass over it: within a channel, z is monotonic in y.
func (e *Epilogue) findExtremes() {
	floor, ceiling := e.Node.Clip.Limits()
	for c, gain := range e.Real.Gain {
		a, b := float32(e.Moments.Lo[c]*gain)+e.Real.Offset[c], float32(e.Moments.Hi[c]*gain)+e.Real.Offset[c]
		lo, hi, at := min(max(min(a, b), floor), ceiling), min(max(a, b, floor), ceiling), c%len(e.observed.Lo)
		if at < c {
			lo, hi = min(lo, e.observed.Lo[at]), max(hi, e.observed.Hi[at])
		}
		e.observed.Lo[at], e.observed.Hi[at] = lo, hi
	}
}

// Gather is the first backward pass. It sets sums, and adds to the gradient of a learned scale.
func (e *Epilogue) Gather(dz []float32) {
	e.Model.Passes.Gather(e.Sums, dz, e.marks.Data, e.learning)
	if e.learning.Codes == nil {
		return
	}
	sums := e.Sums.Scale
	for c := len(e.observed.Lo); c < len(sums); c++ { // where all channels have one scale
		sums[0] += sums[c]
	}
	for c := range e.observed.Lo {
		e.Model.ScaleOf[e.Observe.Observer].Add(c, sums[c])
	}
	e.learning.Codes = nil
	e.Out.drop()
}

// Propagate is the second backward pass, and the last use of the marks.
func (e *Epilogue) Propagate(dz, gains []float32, correction passes.Affine) {
	e.Model.Passes.Propagate(dz, e.marks.Data, gains, correction)
	e.marks.Release(&e.Model.Memory)
}

// Mask makes the gradient of the value that of z, in place, and sets sums if they are wanted.
func (e *Epilogue) Mask(dz []float32, wantSums bool) {
	if wantSums || e.learning.Codes != nil {
		e.Gather(dz)
	}
	if !e.hasEpilogue() {
		e.marks.Release(&e.Model.Memory)
		return
	}
	e.Propagate(dz, e.Identity.Gain, passes.Affine{Gain: e.Identity.Offset, Offset: e.Identity.Offset})
}
