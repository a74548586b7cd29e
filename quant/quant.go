// Package quant is qatkit's integer arithmetic, written once.
//
// Training, conversion and the portable kernels call these functions, and every assembly kernel is
// tested against them. Each product and sum is rounded to float32 as written: the explicit
// conversions keep the compiler from fusing them on arm64 and under GOAMD64=v3.
package quant

import (
	"fmt"
	"math"
)

// The widths that weights and activations may have.
const (
	MinBits = 2
	MaxBits = 8
)

// MinScale is the smallest scale, where PyTorch has eps = 2⁻²³. Products of two scales stay normal numbers.
const MinScale = 0x1p-60

// Params holds the quantization parameters of one uint8 activation tensor: a code q means (q − Zero)·Scale.
type Params struct {
	Scale float32 `json:"scale"`
	Zero  uint8   `json:"zero"`
	// Lo and Hi are quant_min and quant_max. They also implement ReLU, ReLU6 and widths under 8 bits.
	Lo uint8 `json:"lo"`
	Hi uint8 `json:"hi"`
}

// ForRange gives the affine parameters that cover [lo, hi], widened to include 0, at a bit width. An all-zero range
// gets the scale 1.
func ForRange(lo, hi float32, bits int) Params {
	lo, hi = min(lo, 0), max(hi, 0)
	top := uint8(1<<bits - 1)
	p := Params{Scale: usableScale((float64(hi) - float64(lo)) / float64(top)), Hi: top}
	p.Zero = p.Out(-lo / p.Scale)
	return p
}

// Symmetric is ForRange with the zero point in the middle of the codes.
func Symmetric(lo, hi float32, bits int) Params {
	middle := uint8(1 << (bits - 1))
	return Params{Scale: usableScale(max(-float64(lo)/float64(middle), float64(hi)/float64(middle-1), 0)), Zero: middle, Hi: uint8(1<<bits - 1)}
}

// usableScale gives an empty range the scale 1, so that a tensor of zeros leaves the bias of the
// layer after it a sensible step.
func usableScale(scale float64) float32 {
	if scale == 0 {
		return 1
	}
	return float32(max(scale, MinScale))
}

// ShortScale rounds a scale to three significant bits, so that a file stores it in less than a byte.
func ShortScale(scale float32) float32 {
	const dropped = 1 << 21
	return math.Float32frombits((math.Float32bits(scale) + dropped/2) &^ (dropped - 1))
}

// PowerOfTwo rounds a positive scale up to a power of two. A scale just above a power by rounding error gives that
// power.
func PowerOfTwo(scale float32) float32 {
	const fraction, slack = 1<<23 - 1, 4
	return math.Float32frombits((math.Float32bits(scale) - slack + fraction) &^ fraction)
}

// Validate returns an error for parameters that no kernel can use.
func (p Params) Validate() error {
	if p.Lo > p.Hi {
		return fmt.Errorf("lowest code %d is above highest code %d", p.Lo, p.Hi)
	}
	return ValidateScale(p.Scale)
}

// ValidateScale returns an error for a scale that is not positive and finite.
func ValidateScale(scale float32) error {
	if scale > 0 && scale <= math.MaxFloat32 {
		return nil
	}
	return fmt.Errorf("scale %v is not a positive, finite number", scale)
}

// Limits gives Lo and Hi minus the zero point.
func (p Params) Limits() (lo, hi float32) {
	return float32(p.Centered(p.Lo)), float32(p.Centered(p.Hi))
}

// Centered gives q minus the zero point.
func (p Params) Centered(q uint8) int32 { return int32(q) - int32(p.Zero) }

// Out is the last step of every quantized operation: it rounds v half to even, adds the zero point and clamps. NaN
// gives Lo.
func (p Params) Out(v float32) uint8 {
	if v != v {
		return p.Lo
	}
	// Floats of this size are one apart, so the sum itself rounds half to even. Its bits rise with it, so they
	// can be clamped without a branch, which a ReLU would make unpredictable.
	const shift, shiftBits = 3 << 22, 0x4b400000
	base := shiftBits - int32(p.Zero)
	return uint8(min(max(int32(math.Float32bits(float32(v)+shift)), base+int32(p.Lo)), base+int32(p.Hi)) - base)
}

// round clamps before it converts, because on overflow x86 and arm64 give different integers.
func round(v, lo, hi float32) int32 {
	if v > hi {
		v = hi
	} else if !(v >= lo) {
		v = lo
	}
	// Floats of this size are one apart, so the sum itself rounds half to even.
	const shift = 3 << 22
	return int32(math.Float32bits(v+shift) - math.Float32bits(shift))
}

// Quantize gives the code of x, by a true division. Infinities saturate; callers refuse NaN.
func (p Params) Quantize(x float32) uint8 { return p.Out(x / p.Scale) }

// Dequantize gives the real value of a code.
func (p Params) Dequantize(q uint8) float32 { return float32(float32(p.Centered(q)) * p.Scale) }

// Clip narrows the codes to those of [lo, hi], which is how ReLU and ReLU6 are applied.
func (p Params) Clip(lo, hi float32) Params {
	p.Lo, p.Hi = p.Quantize(lo), p.Quantize(hi)
	return p
}

// Requantize gives out(f32(acc)·m): the code of an exact integer sum or product.
func (p Params) Requantize(acc int32, m float32) uint8 { return p.Out(float32(float32(acc) * m)) }

// Add gives out(a·ma + b·mb) for centered codes a and b.
func (p Params) Add(a int32, ma float32, b int32, mb float32) uint8 {
	return p.Out(float32(float32(a)*ma) + float32(float32(b)*mb))
}

// Affine gives out(x·a + b).
func (p Params) Affine(x, a, b float32) uint8 { return p.Out(float32(x*a) + b) }

// ProductMultiplier gives (sa·sb)/sy, the multiplier of convolution, linear and multiply.
func ProductMultiplier(sa, sb, sy float32) float32 { return float32(sa*sb) / sy }

// MeanMultiplier gives sx/(sy·count), the multiplier of average pooling.
func MeanMultiplier(sx, sy float32, count int) float32 { return sx / float32(sy*float32(count)) }
