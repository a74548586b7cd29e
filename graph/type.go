package graph

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/qatkit/qatkit/quant"
)

// Type is the dtype of a value, with its quantization parameters. The zero value is float32.
type Type struct {
	// Element is set for integers and booleans, which are exact and never quantized.
	Element DType
	// Codes is set for uint8 codes.
	Codes *quant.Params
	// Channels is set if each index of axis 1 has its own scale and zero point. Codes then holds the
	// largest of each, and the Lo and Hi that all share.
	Channels []quant.Params
}

// PerChannel gives the per-channel quantized type with these scales and zero points. It keeps the slice, and sets every
// channel's range to run from 0 to the highest code of any.
func PerChannel(channels []quant.Params) Type {
	var all quant.Params
	for _, p := range channels {
		all.Scale, all.Zero, all.Hi = max(all.Scale, p.Scale), max(all.Zero, p.Zero), max(all.Hi, p.Hi, p.Zero)
	}
	for c := range channels {
		channels[c].Lo, channels[c].Hi = 0, all.Hi
	}
	return Type{Codes: &all, Channels: channels}
}

// Type gives the type of the value of n.
func (n *Node) Type() Type { return Type{n.Element, n.Codes, n.Channels} }

// SetType sets the Element, the Codes and the Channels of n.
func (n *Node) SetType(t Type) { n.Element, n.Codes, n.Channels = t.Element, t.Codes, t.Channels }

// IsPerChannel reports whether values of this type are codes with a scale for each channel.
func (t Type) IsPerChannel() bool { return len(t.Channels) > 0 }

// At gives the quantization parameters of one channel.
func (t Type) At(channel int) quant.Params {
	if t.IsPerChannel() {
		return t.Channels[channel]
	}
	return *t.Codes
}

// IsFloat reports whether values of this type are float32.
func (t Type) IsFloat() bool { return t.Codes == nil && t.Element == "" }

// IsInteger reports whether values of this type are integers or booleans.
func (t Type) IsInteger() bool { return t.Element != "" }

// IsCodes reports whether values of this type are uint8 codes.
func (t Type) IsCodes() bool { return t.Codes != nil }

// DType gives the type in which a running model holds an element: U8 for codes, and otherwise F32 or I64.
func (t Type) DType() DType {
	if t.IsCodes() {
		return U8
	}
	return t.Element.Storage()
}

func (t Type) validate() error {
	if t.IsInteger() && (t.Element.Size() == 0 || t.Element.IsFloat() || t.IsCodes()) {
		return fmt.Errorf("its type %q is not one of integers, or it has a scale too", t.Element)
	}
	for c, p := range t.Channels {
		if !(p.Scale >= quant.MinScale) {
			return fmt.Errorf("the scale %v of channel %d is not a number of at least %v", p.Scale, c, quant.MinScale)
		}
	}
	if t.IsPerChannel() {
		if same := PerChannel(slices.Clone(t.Channels)); !t.IsCodes() || *t.Codes != *same.Codes || !slices.Equal(t.Channels, same.Channels) {
			return errors.New("its codes do not sum up its channels, as graph.PerChannel has them do")
		}
	}
	if !t.IsCodes() {
		return nil
	}
	return t.Codes.Validate()
}

// rectifies reports whether t is codes of which none stands for a value below 0.
func (t Type) rectifies() bool { return t.IsCodes() && t.Codes.Lo == t.Codes.Zero }

// String gives the width, the scale and the zero point of codes, the name of an integer type, and nothing for floats.
func (t Type) String() string {
	if !t.IsCodes() {
		return string(t.Element)
	}
	if t.IsPerChannel() {
		least := slices.MinFunc(t.Channels, func(a, b quant.Params) int { return cmp.Compare(a.Scale, b.Scale) })
		return fmt.Sprintf("a%d scales %.4g to %.4g", bits.Len8(t.Codes.Hi), least.Scale, t.Codes.Scale)
	}
	return fmt.Sprintf("a%d scale %.4g zero %d", bits.Len8(t.Codes.Hi), t.Codes.Scale, t.Codes.Zero)
}
