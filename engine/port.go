package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// Port describes an input or an output.
type Port struct {
	Name string
	// Shape is nominal, and nil if the model has seen no data.
	Shape []int
	// Type is that of the elements. Raw codes are graph.U8 or graph.I8.
	Type graph.DType
	// Codes holds the scale and zero point of a quantized port, for uint8; subtract 128 for int8.
	Codes *quant.Params
}

func portOf(name string, n *graph.Node, shape []int, signed bool) Port {
	p := Port{Name: name, Shape: shape, Type: cmp.Or(n.Element, n.Type().DType()), Codes: n.Codes}
	if p.Codes != nil && signed {
		p.Type = graph.I8
	}
	return p
}

// IsInteger reports whether the port takes or gives integers or booleans, as opposed to floats or codes.
func (p *Port) IsInteger() bool { return p.Codes == nil && p.Type != graph.F32 }

// Storage names the slice of a Tensor that a plan reads or writes.
func (p *Port) Storage() graph.DType {
	if p.IsInteger() {
		return p.Type.Storage()
	}
	return p.Type
}

// Accept checks an input, and sets the slice of its Storage. Where that takes a copy, it reuses the memory of spare.
func (p *Port) Accept(t, spare *Tensor) error {
	if err := graph.CheckShape(t.Shape); err != nil {
		return err
	}
	held, want, field := len(t.Floats), graph.Elements(t.Shape), "Floats"
	switch {
	case p.Type == graph.F32:
	case p.IsInteger():
		held, field = cmp.Or(len(t.Int64s), held), "Int64s"
	case p.Type == graph.I8:
		held, field = len(t.Int8s), "Int8s"
	default:
		held, field = len(t.Uint8s), "Uint8s"
	}
	switch {
	case held == want && p.Codes != nil:
		return p.checkRange(t.bytes(p.Type))
	case held == want && p.IsInteger():
		return p.acceptIntegers(t, spare)
	case held == want:
		return nil
	case held == 0 && len(t.Floats)+len(t.Uint8s)+len(t.Int8s)+len(t.Int64s) > 0:
		return fmt.Errorf("its type is %s, so put the values in %s", p.Type, field)
	case len(t.Shape) == 0:
		return fmt.Errorf("its %d values need a shape", held)
	}
	return fmt.Errorf("shape %v needs %d values, not %d", t.Shape, want, held)
}

// exactFloats is the least magnitude at which a float32 may be another integer, rounded.
const exactFloats = 1 << 24

func (p *Port) acceptIntegers(t, spare *Tensor) error {
	given := t.Int64s
	if len(given) == 0 {
		spare.Int64s = resized(spare.Int64s, len(t.Floats))
		for i, v := range t.Floats {
			if v != float32(math.Floor(float64(v))) {
				return fmt.Errorf("it takes whole numbers, but the value at index %d is %v", i, v)
			}
			if !(v > -exactFloats && v < exactFloats) {
				return fmt.Errorf("the value at index %d is %.0f, but whole numbers are exact as floats only below %d; "+
					"in calibration and training, number them more densely, and to run the model give them as integers", i, v, exactFloats)
			}
			spare.Int64s[i] = int64(v)
		}
		given = spare.Int64s
	}
	for i, v := range given {
		if p.Type.Wrap(v) != v || p.Type == graph.Bool && v > 1 || p.Type == graph.U64 && len(t.Int64s) == 0 && v < 0 {
			return fmt.Errorf("it takes whole numbers of type %s, but the value at index %d is %d", p.Type, i, v)
		}
		if len(t.Floats) > 0 && (len(t.Floats) != len(given) || t.Floats[i] != p.Type.ToFloat(v)) {
			return fmt.Errorf("its Floats and Int64s differ at index %d; fill only one of them", i)
		}
	}
	switch {
	case len(t.bytes(p.Storage())) > 0:
		return nil
	case p.Type == graph.Bool:
		spare.Floats = resized(spare.Floats, len(given))
		cast(spare.bytes(graph.F32), t.bytes(graph.I64), graph.I64, "")
	}
	t.Floats, t.Int64s = spare.Floats, given
	return nil
}

// complete gives an integer output both its Int64s and its Floats.
func (p *Port) complete(t *Tensor) {
	if p.Type == graph.Bool {
		cast(t.bytes(graph.I64), t.bytes(graph.F32), "", graph.I64)
	} else if p.IsInteger() {
		cast(t.bytes(graph.F32), t.bytes(graph.I64), p.Type, "")
	}
}

// Encode gives real values in the form that the port takes.
func (p *Port) Encode(shape []int, values []float32) Tensor {
	t := Tensor{Shape: shape}
	switch p.Storage() {
	case graph.U8:
		t.Uint8s = make([]uint8, len(values))
		for i, v := range values {
			t.Uint8s[i] = p.Codes.Quantize(v)
		}
	case graph.I8:
		t.Int8s = make([]int8, len(values))
		for i, v := range values {
			t.Int8s[i] = int8(p.Codes.Quantize(v) ^ 0x80)
		}
	default:
		t.Floats = values
	}
	return t
}

// checkRange refuses codes outside a narrow range, on which a kernel's proof of exactness may rest.
func (p *Port) checkRange(data []byte) error {
	if p.Codes.Lo == 0 && p.Codes.Hi == 255 {
		return nil
	}
	shift := 0
	if p.Type == graph.I8 {
		shift = 128
	}
	for i, raw := range data {
		if code := raw + uint8(shift); code < p.Codes.Lo || code > p.Codes.Hi {
			return fmt.Errorf("the code %d at index %d is outside the model's range [%d, %d]",
				int(code)-shift, i, int(p.Codes.Lo)-shift, int(p.Codes.Hi)-shift)
		}
	}
	return nil
}

// checkChannels recognises the nominal shape with its channels on the wrong side. A model that
// starts by flattening would take it without complaint.
func (p *Port) checkChannels(shape []int) error {
	rank := len(shape)
	if rank < 3 || rank != len(p.Shape) || shape[1] == p.Shape[1] {
		return nil
	}
	if shape[rank-1] == p.Shape[1] && slices.Equal(shape[1:rank-1], p.Shape[2:]) {
		return fmt.Errorf("shape %v looks channels-last, but the model is channels-first, like %v: move the last axis to position 1",
			shape, p.Shape)
	}
	return nil
}
