package graph

import "math"

// DType is the type of the elements of a value or of a stored tensor.
type DType string

// The types.
const (
	F32  DType = "f32"
	BF16 DType = "bf16"
	F16  DType = "f16"
	Bool DType = "bool"
	I8   DType = "int8"
	U8   DType = "uint8"
	I16  DType = "int16"
	U16  DType = "uint16"
	I32  DType = "int32"
	U32  DType = "uint32"
	I64  DType = "int64"
	U64  DType = "uint64"
)

// row gives the bytes of an element, and for an integer whether it has a sign.
func (d DType) row() (size int, signed bool) {
	switch d {
	case I8, U8, Bool:
		return 1, d == I8
	case I16, U16, BF16, F16:
		return 2, d == I16
	case I32, U32, F32:
		return 4, d == I32
	case I64, U64:
		return 8, d == I64
	}
	return 0, false
}

// Size gives the bytes of one element, or 0 for an unknown type.
func (d DType) Size() int {
	size, _ := d.row()
	return size
}

// IsSigned reports whether d is an integer type that can be negative.
func (d DType) IsSigned() bool {
	_, signed := d.row()
	return signed
}

// IsFloat reports whether d is a float of any width.
func (d DType) IsFloat() bool { return d == F32 || d == BF16 || d == F16 }

// Storage gives the type that holds values of type d at run time: I64 for all integers, and F32 for floats and for
// Bool, so that vector kernels can use it as a mask.
func (d DType) Storage() DType {
	if d == "" || d == Bool {
		return F32
	}
	return I64
}

// Wrap wraps v around to the width of an integer type.
func (d DType) Wrap(v int64) int64 {
	size, signed := d.row()
	spare := 64 - 8*size
	if signed {
		return v << spare >> spare
	}
	return int64(uint64(v) << spare >> spare)
}

// FromFloat casts x to an integer type or Bool: it rounds toward zero and wraps around. NaN and values beyond 64 bits
// count as the minimum int64, as on x86.
func (d DType) FromFloat(x float64) int64 {
	switch {
	case d == Bool && x == 0:
		return 0
	case d == Bool:
		return 1
	case d == U64 && x >= 0 && x < 1<<64:
		return int64(uint64(x))
	case math.Abs(x) < 1<<63:
		return d.Wrap(int64(x))
	}
	return d.Wrap(math.MinInt64)
}

// ToFloat gives the float32 nearest to an integer of type d.
func (d DType) ToFloat(v int64) float32 {
	if d == U64 {
		return float32(uint64(v))
	}
	return float32(v)
}
