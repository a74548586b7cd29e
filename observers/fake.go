package observers

import (
	"errors"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// FakeQuantize sets dst to x, quantized and dequantized. The two may be one slice. The shape matters only to a
// per-channel observer.
func (o *Observer) FakeQuantize(dst, x []float32, shape ...int) error {
	if len(dst) != len(x) {
		return fmt.Errorf("%d results do not fit %d values", len(dst), len(x))
	}
	return o.round(x, shape, func(i, channel int, _, code float32, _ bool) {
		dst[i] = code * o.state.Snap(o.state.Scales[channel])
	})
}

// Gradient is the straight-through estimator of FakeQuantize: dx is dy, or 0 where x is clamped. Unless dScales is nil,
// it adds to it the gradient of each scale, as LSQ defines it.
func (o *Observer) Gradient(dx, dScales, dy, x []float32, shape ...int) error {
	if len(dx) != len(x) || len(dy) != len(x) || dScales != nil && len(dScales) != len(o.state.Scales) {
		return fmt.Errorf("the gradients do not fit %d values and %d scales", len(x), len(o.state.Scales))
	}
	return o.round(x, shape, func(i, channel int, steps, code float32, clamped bool) {
		gradient := dy[i]
		if dx[i] = gradient; clamped {
			dx[i], steps = 0, 0
		}
		if dScales != nil {
			dScales[channel] += float32(gradient * (code - steps))
		}
	})
}

// round visits each value with its size in steps and its code less the zero point.
func (o *Observer) round(x []float32, shape []int, visit func(i, channel int, steps, code float32, clamped bool)) error {
	s := o.state
	channels, run, err := split(s, x, shape)
	switch {
	case err != nil:
		return err
	case len(s.Scales) == 0:
		return errors.New("the observer has seen no data: update it first")
	case len(s.Scales) != channels:
		return fmt.Errorf("%d scales do not fit %d channels", len(s.Scales), channels)
	}
	grid := s.Params()
	if s.Weight {
		limit := uint8(quant.WeightLimit(s.Bits))
		grid = quant.Params{Zero: limit, Hi: 2 * limit}
		if s.FullRange && s.Bits < quant.MaxBits {
			grid.Zero, grid.Hi = grid.Zero+1, grid.Hi+1
		}
	}
	for i, v := range x {
		if math.IsNaN(float64(v)) {
			return fmt.Errorf("value %d is NaN", i)
		}
		channel := i / run % channels
		steps, zero := v/s.Snap(s.Scales[channel]), float32(0)
		if o.splitsChannels() { // whose zero point is added before rounding
			zero, grid.Zero = float32(s.Zeros[channel]), 0
			steps = function.MulAdd32(v, 1/s.Scales[channel], zero)
		}
		code := float32(grid.Centered(grid.Out(steps)))
		visit(i, channel, steps-zero, code-zero, float64(code) != math.RoundToEven(float64(steps)))
	}
	return nil
}
