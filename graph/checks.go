package graph

import (
	"errors"
	"fmt"
	"slices"
)

func checkInput(n *Node) error {
	if n.Axis != 0 && (n.Axis < 0 || n.Axis >= len(n.Dims)) {
		return fmt.Errorf("its batch cannot lie along axis %d of %v", n.Axis, n.Dims)
	}
	return CheckShape(n.Dims)
}

func (n *Node) checkWhole() error {
	if !slices.Contains([]Whole{"", Bool, Int32, Int64}, n.Whole) {
		return fmt.Errorf("the type %q of whole numbers is unknown", n.Whole)
	}
	return nil
}

func checkParam(n *Node) error {
	if n.Value == nil {
		return errors.New("it has no value")
	}
	if n.Type().IsCodes() && n.Value.DType != U8 {
		return fmt.Errorf("codes are uint8, not %s", n.Value.DType)
	}
	return n.Value.validate()
}

func checkWindow(n *Node) error {
	if n.Window == nil || len(n.Window.Size) == 0 {
		return errors.New("it needs a kernel size")
	}
	return n.Window.Validate()
}

func checkConv(n *Node) error {
	if n.Groups < 1 {
		return fmt.Errorf("it needs at least one group, not %d", n.Groups)
	}
	return errors.Join(checkWindow(n), checkLayer(n))
}

func checkLayer(n *Node) error {
	if n.Rank < 0 || n.Rank > MaxRank {
		return fmt.Errorf("it cannot have %d spatial axes", n.Rank)
	}
	if n.Inputs[SlotX].Type().IsFloat() {
		return errors.Join(checkFloatParams(n), checkNorm(n))
	}
	if !holds(n.Inputs[SlotWeight], I8) || n.Input(SlotBias) != nil && !holds(n.Inputs[SlotBias], I32) {
		return errors.New("on codes it needs int8 weights and an int32 bias")
	}
	return nil
}

func holds(n *Node, d DType) bool { return n.Op == Param && n.Value.DType == d }

func checkFloatParams(n *Node) error {
	for _, in := range n.Inputs[1:] {
		if in != nil && (in.Type().IsCodes() || in.Op == Param && !in.Value.DType.IsFloat()) {
			return fmt.Errorf("its operand %q must be float", in.Name)
		}
	}
	return nil
}

func checkBatchNorm(n *Node) error {
	if n.Input(SlotWeight) != nil || n.Input(SlotBias) != nil || n.Input(SlotGamma) == nil {
		return errors.New("it needs γ and β in their own slots")
	}
	return checkNorm(n)
}

func checkNorm(n *Node) error {
	has := func(slot int) bool { return n.Input(slot) != nil }
	if has(SlotGamma) != has(SlotBeta) || has(SlotMean) != has(SlotVariance) || has(SlotMean) && !has(SlotGamma) {
		return errors.New("batch norm needs γ and β, and both running statistics or neither")
	}
	for slot := SlotGamma; slot <= SlotVariance; slot++ {
		if has(slot) && !holds(n.Inputs[slot], F32) {
			return fmt.Errorf("its operand %q must be a float32 parameter", n.Inputs[slot].Name)
		}
	}
	if !(n.Epsilon >= 0 && n.Momentum >= 0 && n.Momentum <= 1) {
		return fmt.Errorf("ε = %v must not be negative, and momentum = %v must be in [0, 1]", n.Epsilon, n.Momentum)
	}
	return nil
}

func checkClip(n *Node) error {
	if n.Clip == nil {
		return errors.New("it needs bounds")
	}
	return nil
}

func checkLookup(n *Node) error {
	if table := n.Inputs[1]; !holds(table, U8) || len(table.Value.Uint8s) != 256 {
		return errors.New("it needs a table of 256 uint8 codes")
	}
	return nil
}

func checkDropout(n *Node) error {
	if !(n.Alpha >= 0 && n.Alpha < 1) {
		return fmt.Errorf("the rate %v must be in [0, 1)", n.Alpha)
	}
	return nil
}

func checkResize(n *Node) error {
	r := n.Resize
	switch {
	case r == nil || (len(r.Factors) == 0) == (r.Sizes == nil):
		return errors.New("it needs either factors or sizes")
	case slices.ContainsFunc(r.Factors, func(f float32) bool { return !(f > 0 && f <= maxExtent) }):
		return fmt.Errorf("the factors %v must be above 0 and at most %d", r.Factors, maxExtent)
	case !slices.Contains([]Sampling{Interpolate, Floor, Ceil, RoundDown, RoundUp}, r.Sampling):
		return fmt.Errorf("the sampling %q is unknown", r.Sampling)
	case !slices.Contains([]Alignment{Asymmetric, HalfPixel, PyTorchHalfPixel, AlignCorners}, r.Alignment):
		return fmt.Errorf("the alignment %q is unknown", r.Alignment)
	}
	return CheckShape(r.Sizes)
}

func checkPixelShuffle(n *Node) error {
	if n.Block < 1 || n.Block > maxExtent {
		return fmt.Errorf("the block size %d must be between 1 and %d", n.Block, maxExtent)
	}
	return nil
}

func checkConcat(n *Node) error {
	if slices.Contains(n.Inputs, nil) {
		return errors.New("an operand is missing")
	}
	return nil
}

func checkSlice(n *Node) error {
	if slices.ContainsFunc(n.Spans, func(s Span) bool { return s.Step == 0 || s.Step < -ToEnd }) {
		return errors.New("a step is 0 or out of range")
	}
	return nil
}

func checkPad(n *Node) error {
	if n.Pad == nil || len(n.Pad.Before) != len(n.Pad.After) {
		return errors.New("it needs an amount before and after each padded axis")
	}
	for _, amount := range slices.Concat(n.Pad.Before, n.Pad.After) {
		if amount < -maxExtent || amount > maxExtent {
			return fmt.Errorf("the amount %d must be within ±%d", amount, maxExtent)
		}
	}
	if modes := []PadMode{Constant, Reflect, Replicate, Circular}; !slices.Contains(modes, n.Pad.Mode) {
		return fmt.Errorf("the mode %q is not one of %v", n.Pad.Mode, modes)
	}
	return nil
}

func checkTranspose(n *Node) error {
	for axis := range n.Dims {
		if !slices.Contains(n.Dims, axis) {
			return fmt.Errorf("%v is not a permutation of the axes", n.Dims)
		}
	}
	return nil
}

func checkExpand(n *Node) error { return CheckShape(n.Dims) }

func checkAxes(n *Node) error {
	if len(n.Dims) == 0 || n.Op == ArgMax && len(n.Dims) > 1 {
		return fmt.Errorf("it cannot work along the axes %v", n.Dims)
	}
	return checkEpsilon(n)
}

func checkEpsilon(n *Node) error {
	if !(n.Epsilon >= 0) {
		return fmt.Errorf("ε = %v must not be negative", n.Epsilon)
	}
	return nil
}

func checkGroupNorm(n *Node) error {
	if n.Groups < 0 {
		return fmt.Errorf("it cannot have %d groups", n.Groups)
	}
	return checkEpsilon(n)
}

func checkChoose(n *Node) error {
	if n.Axis != 0 && n.Axis != 1 {
		return fmt.Errorf("it has no operand %d", n.Axis)
	}
	return nil
}

func checkRecurrent(n *Node) error {
	weight, bias := n.Inputs[SlotRecurrentWeight], n.Input(SlotRecurrentBias)
	switch {
	case weight.Op != Param || weight.Type().IsCodes() || !weight.Value.DType.IsFloat() && (!holds(weight, I8) || weight.Value.Zeros != nil):
		return errors.New("its weights must be a parameter of floats, or of int8 without zero points")
	case bias != nil && !holds(bias, F32):
		return errors.New("its bias must be a float32 parameter")
	case n.Bits != 0:
		return checkScales(n.Bits, nil)
	}
	return nil
}
