package graph

import (
	"fmt"
	"math/bits"

	"github.com/qatkit/qatkit/quant"
)

// Type says how a value holds its numbers. The zero value is floats.
type Type struct {
	// Codes is set for uint8 codes with one scale.
	Codes *quant.Params
}

// Type gives the type of the value of n.
func (n *Node) Type() Type { return Type{n.Codes} }

// IsFloat reports whether values of this type are float32.
func (t Type) IsFloat() bool { return t.Codes == nil }

// IsCodes reports whether values of this type are uint8 codes.
func (t Type) IsCodes() bool { return !t.IsFloat() }

// DType gives the type of an element: F32 or U8.
func (t Type) DType() DType {
	if t.IsFloat() {
		return F32
	}
	return U8
}

func (t Type) validate() error {
	if t.IsFloat() {
		return nil
	}
	return t.Codes.Validate()
}

// rectifies reports whether t is codes of which none stands for a value below 0.
func (t Type) rectifies() bool { return t.IsCodes() && t.Codes.Lo == t.Codes.Zero }

// String gives the width, the scale and the zero point of codes, and nothing for floats.
func (t Type) String() string {
	if t.IsFloat() {
		return ""
	}
	return fmt.Sprintf("a%d scale %.4g zero %d", bits.Len8(t.Codes.Hi), t.Codes.Scale, t.Codes.Zero)
}
