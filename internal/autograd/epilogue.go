package autograd

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/autograd/passes"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/quant"
)

// Epilogue takes the raw result y of a unit to its value: z = y·A + B by channel, the node's Clip, and
// the observer if there is one. It reads y at most twice, and keeps two bytes of each element.
type Epilogue struct {
	*Unit
	// Real holds A and B. It is the identity until the layer sets it.
	Real passes.Affine

	Moments  passes.Moments
	Measured bool
	marks    Buffer[int16]
	// scaled is real in steps of the quantizer, and mark gives the magnitude of a mark from y.
	scaled, mark passes.Affine
	// Unmark undoes mark.
	Unmark   []Line
	learning passes.Learning
	Sums     passes.Sums
	Identity passes.Affine
	// observed is the range shown to the observer.
	observed [2]float32
}

// Line is x·slope + intercept.
type Line struct{ Slope, Intercept float64 }

// After gives the line that applies inner, and then l.
func (l Line) After(inner Line) Line {
	return Line{inner.Slope * l.Slope, float64(inner.Intercept*l.Slope) + l.Intercept}
}

// NewEpilogue gives the epilogue of a unit, with an A and a B for so many channels.
func NewEpilogue(u *Unit, channels int) *Epilogue {
	return &Epilogue{
		Unit: u, Real: passes.NewAffine(channels), Moments: passes.NewMoments(channels),
		scaled: passes.NewAffine(channels), mark: passes.NewAffine(channels), Unmark: make([]Line, channels),
		learning: passes.Learning{Value: passes.NewAffine(channels)}, Sums: passes.NewSums(channels), Identity: passes.NewAffine(channels),
	}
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
	e.Measured = true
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
	lo, hi := e.Node.Clip.Limits()
	m.Passes.ToFloats(out.Floats.Data, e.marks.Data, y, e.Real, e.mark, passes.Interval{Lo: lo, Hi: hi})
	return nil
}

// updateAndGetParams shows y to the observer, if it is live, and gives the parameters of the unit's codes.
func (e *Epilogue) updateAndGetParams(y []float32) (quant.Params, error) {
	if e.Training() {
		if err := e.update(y); err != nil {
			return quant.Params{}, err
		}
	}
	return e.Model.Lowering.Codes(e.Observe)
}

func (e *Epilogue) quantize(y []float32) error {
	params, err := e.updateAndGetParams(y)
	if err != nil {
		return err
	}
	// With A = sx·sw this is the converted layer's multiplier, to the bit.
	for c, gain := range e.Real.Gain {
		e.scaled.Gain[c], e.scaled.Offset[c] = gain/params.Scale, e.Real.Offset[c]/params.Scale
	}
	clipLo, clipHi := e.Node.Clip.Limits()
	lo, hi := e.Observe.Observer.Params().Limits()
	l := &e.learning
	l.Clip, l.Range = passes.Interval{Lo: clipLo / params.Scale, Hi: clipHi / params.Scale}, passes.Interval{Lo: lo - 0.5, Hi: hi + 0.5}
	codes := e.Out.NewCodes(params)
	if e.Out.NeedsGradient && e.Model.LearnedScale(e.Observe) != nil {
		if err := e.Measure(y); err != nil {
			return err
		}
		for c, unmark := range e.Unmark {
			v := Line{float64(e.scaled.Gain[c]), float64(e.scaled.Offset[c])}.After(unmark)
			l.Value.Gain[c], l.Value.Offset[c] = float32(v.Slope), float32(v.Intercept)
		}
		l.Codes, l.Zero = codes, params.Zero
		e.Out.holds++
	}
	open := passes.Interval{Lo: max(l.Clip.Lo, l.Range.Lo), Hi: min(l.Clip.Hi, l.Range.Hi)}
	e.Model.Passes.ToCodes(codes, e.marks.Data, y, e.scaled, e.mark, open, params)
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
		return observer.UpdateChannels(z.Data, 1, len(y))
	case observers.Range:
		if err := e.Measure(y); err != nil {
			return err
		}
		e.observed[0], e.observed[1] = e.extremes(e.Node.Clip)
		return observer.UpdateRange(e.observed[:1], e.observed[1:])
	default:
		return nil
	}
}

// extremes gives the range of z without a pass over it: within a channel, z is monotonic in y.
func (e *Epilogue) extremes(clip *graph.Bounds) (lo, hi float32) {
	lo, hi = math.MaxFloat32, -math.MaxFloat32
	for c, gain := range e.Real.Gain {
		a, b := float32(e.Moments.Lo[c]*gain)+e.Real.Offset[c], float32(e.Moments.Hi[c]*gain)+e.Real.Offset[c]
		lo, hi = min(lo, a, b), max(hi, a, b)
	}
	floor, ceiling := clip.Limits()
	return min(max(lo, floor), ceiling), min(max(hi, floor), ceiling)
}

// Gather is the first backward pass. It sets sums, and adds to the gradient of a learned scale.
func (e *Epilogue) Gather(dz []float32) {
	e.Model.Passes.Gather(e.Sums, dz, e.marks.Data, e.learning)
	if e.learning.Codes == nil {
		return
	}
	total := 0.0
	for _, sum := range e.Sums.Scale {
		total += sum
	}
	e.Model.ScaleOf[e.Observe.Observer].Add(0, total)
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
