package graph

import (
	"cmp"
	"errors"
	"fmt"
)

// typeRule says which types an operation takes, and which it then gives.
type typeRule struct {
	domain domain
	// element gives the Element of a node from those of its operands.
	element func(*Node) (DType, error)
}

// domain is the set of conversions between floats and codes that an operation can make.
type domain uint8

const (
	floatsToFloats domain = 1 << iota
	floatsToCodes
	codesToFloats
	codesToCodes

	neither   = floatsToFloats
	either    = floatsToFloats | codesToCodes
	anyDomain = either | floatsToCodes | codesToFloats
)

var (
	stated = typeRule{anyDomain, ownElement}
	cast   = typeRule{neither, ownElement}

	floats        = typeRule{neither, noIntegers}
	floatsOrCodes = typeRule{either, noIntegers}
	accumulates   = typeRule{either | codesToFloats, noIntegers}
	codes         = typeRule{codesToCodes, noIntegers}
	toCodes       = typeRule{floatsToCodes | codesToCodes, noIntegers}
	fromCodes     = typeRule{codesToFloats, noIntegers}

	numbers        = typeRule{neither, noBooleans}
	numbersOrCodes = typeRule{either, noBooleans}
	unquantized    = typeRule{neither, commonElement}
	anyType        = typeRule{either, commonElement}

	givesIndices = typeRule{neither, func(*Node) (DType, error) { return I64, nil }}

	integers = typeRule{neither, func(n *Node) (DType, error) {
		element, err := commonElement(n)
		return element, cmp.Or(err, wantIntegers(n.Inputs[0]))
	}}
	comparison = typeRule{neither, func(n *Node) (DType, error) {
		_, err := commonElement(n)
		return Bool, err
	}}
	selection = typeRule{neither, func(n *Node) (DType, error) {
		if condition := n.Inputs[0]; condition.Element != Bool {
			return "", wrongOperand(condition, "bool")
		}
		return elementOfAll(n.Inputs[1:])
	}}
	lookedUp = typeRule{neither, func(n *Node) (DType, error) { return "", wantIntegers(n.Inputs[SlotX]) }}
	indexed  = typeRule{either, func(n *Node) (DType, error) { return n.Inputs[0].Element, wantIntegers(n.Inputs[1]) }}
)

// ResultElement gives the Element that n must have, from those of its operands. An Input, a Param, a Size and a Cast state their own.
func (n *Node) ResultElement() (DType, error) { return specs[n.Op].types.element(n) }

func ownElement(n *Node) (DType, error) { return n.Element, nil }

func commonElement(n *Node) (DType, error) { return elementOfAll(n.Activations()) }

func elementOfAll(operands []*Node) (DType, error) {
	for _, in := range operands {
		if in.Element != operands[0].Element {
			return "", wrongOperand(in, fmt.Sprintf("%s as %q is", cmp.Or(operands[0].Element, F32), operands[0].Name))
		}
	}
	return operands[0].Element, nil
}

func noIntegers(n *Node) (DType, error) {
	for _, in := range n.Activations() {
		if in.Type().IsInteger() {
			return "", wrongOperand(in, "float")
		}
	}
	return "", nil
}

func noBooleans(n *Node) (DType, error) {
	if n.Inputs[0].Element == Bool {
		return "", wrongOperand(n.Inputs[0], "a number")
	}
	return commonElement(n)
}

func wantIntegers(in *Node) error {
	if in.Type().DType() != I64 {
		return wrongOperand(in, "an integer")
	}
	return nil
}

func wrongOperand(in *Node, want string) error {
	return fmt.Errorf("its operand %q is %s, not %s; cast it first", in.Name, cmp.Or(in.Element, F32), want)
}

func (r typeRule) verify(n *Node) error {
	element, err := r.element(n)
	switch {
	case err != nil:
		return err
	case element != n.Element:
		return fmt.Errorf("it gives %s, not %s", cmp.Or(element, F32), cmp.Or(n.Element, F32))
	case n.Type().IsInteger() && n.Clip != nil:
		return errors.New("only floats and codes can have bounds")
	case r.domain == anyDomain:
		return nil
	}
	takes, gives := n.Inputs[0].Type().IsCodes(), n.Type().IsCodes()
	for _, in := range n.Activations() {
		switch t := in.Type(); {
		case t.IsInteger():
		case t.IsCodes() != takes:
			return errors.New("it mixes codes and floats")
		case in.Op == Param && !takes && !in.Value.DType.IsFloat():
			return fmt.Errorf("its operand %q is %s without a scale", in.Name, in.Value.DType)
		}
	}
	if !r.domain.allows(takes, gives) {
		kind := map[bool]string{false: "floats", true: "codes"}
		return fmt.Errorf("it cannot turn %s into %s", kind[takes], kind[gives])
	}
	return nil
}

func (d domain) allows(takesCodes, givesCodes bool) bool {
	switch {
	case takesCodes && givesCodes:
		return d&codesToCodes != 0
	case takesCodes:
		return d&codesToFloats != 0
	case givesCodes:
		return d&floatsToCodes != 0
	}
	return d&floatsToFloats != 0
}
