package pass

import (
	"fmt"

	"github.com/qatkit/qatkit/kernels"
)

// repeatLength is the length to which a broadcast operand is repeated. Kernels then see only flat arrays, and run on
// full vectors whatever the number of channels. Two such buffers of floats fit the first-level cache.
const repeatLength = 2048

// CheckOperands panics unless each length is that of the shape (N, pixels, C), (N, 1, C), (1, 1, C) or a scalar.
func CheckOperands(s kernels.Shape, lengths ...int) {
	for _, n := range lengths {
		if n != s.Elements() && n != s.Batch*s.Channels && n != s.Channels && n != 1 {
			panic(fmt.Sprintf("kernels: an operand of %d elements does not broadcast to %+v", n, s))
		}
	}
}

// Channelwise gives the shape of a batch whose operands have one value a channel, or one in all.
func Channelwise(elements, channels int) kernels.Shape {
	return kernels.Shape{Batch: 1, Pixels: elements / max(channels, 1), Channels: channels}
}

// Broadcast calls run on successive pieces [lo, hi) of a part of a batch, with the values that
// operands a and b have there.
func Broadcast[T kernels.Number](p Part, s kernels.Shape, a, b []T, run func(lo, hi int, a, b []T)) {
	x, y := operand[T]{values: a, shape: s}, operand[T]{values: b, shape: s}
	if !x.isFull() || !y.isFull() {
		x.repeated, y.repeated = Scratch[T, T](p, 2*repeatLength, 2*repeatLength)
	}
	for lo := p.Lo; lo < p.Hi; {
		a, b := x.from(lo, p.Hi), y.from(lo, p.Hi)
		n := min(len(a), len(b))
		run(lo, lo+n, a[:n], b[:n])
		lo += n
	}
}

type operand[T kernels.Number] struct {
	values   []T
	shape    kernels.Shape
	repeated []T
	until    int // the position in the batch up to which repeated is valid
}

func (o *operand[T]) isFull() bool { return len(o.values) == o.shape.Elements() }

// from gives the operand's values from position lo on: at least one, and none past hi.
func (o *operand[T]) from(lo, hi int) []T {
	if o.isFull() {
		return o.values[lo:hi]
	}
	period := o.values
	if channels := o.shape.Channels; len(period) > channels {
		size := o.shape.Pixels * channels
		sample := lo / size
		period, hi = period[sample*channels:][:channels], min(hi, (sample+1)*size)
	}
	phase := lo % len(period)
	if rest := period[phase:]; len(period) > repeatLength || hi-lo <= len(rest) {
		return rest[:min(len(rest), hi-lo)]
	}
	n := min(repeatLength, hi-lo)
	if lo >= o.until {
		Repeat(o.repeated[:n+len(period)], period)
		o.until = hi
	}
	return o.repeated[phase:][:n]
}
