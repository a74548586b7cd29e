package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

// moveSpecs has the operations that only copy values, from places that their settings decide.
var moveSpecs = map[Op]spec{
	Concat:    {operands{1, many, many}, anyType, anyStage, checkConcat, concatShape, along(ownAxis), rounds, op.Apart, op.Copy, no},
	Slice:     {unary, anyType, anyStage, checkSlice, sliceShape, along(slicedAxes), moves, op.Apart, op.Copy, no},
	Gather:    {unary, anyType, anyStage, noCheck, gatherShape, along(ownAxis), moves, op.Apart, op.Copy, no},
	Pad:       {unary, anyType, anyStage, checkPad, padShape, padAxes, padForm, op.Apart, op.Axes, no},
	Reshape:   {unary, anyType, anyStage, noCheck, reshapeShape, reshapeAxes, moves, op.Apart, op.Copy, no},
	Flatten:   {unary, anyType, anyStage, noCheck, flattenShape, reshapeAxes, moves, op.Apart, op.Copy, flattensChannels},
	Transpose: {unary, anyType, anyStage, checkTranspose, transposeShape, transposeAxes, moves, op.Apart, op.Copy, no},
	Expand:    {unary, anyType, anyStage, checkExpand, expandShape, broadcasts, moves, op.Apart, op.Copy, no},
	Choose:    {binary, unquantized, anyStage, checkChoose, chosenShape, elementwise, none, op.Apart, op.Copy, no},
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

func checkChoose(n *Node) error {
	if n.Axis != 0 && n.Axis != 1 {
		return fmt.Errorf("it has no operand %d", n.Axis)
	}
	return nil
}

func padForm(n *Node) op.Form { return movesIf(n.Pad.Mode != Constant || n.Pad.Fill == 0, op.Rounds) }

// flattensChannels holds where each channel becomes a run of features.
func flattensChannels(n *Node) bool { return n.Axis == 1 }

func concatShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(c.in[0])
	for _, part := range c.in[1:] {
		fits := len(part) == len(shape)
		for i := 0; fits && i < len(part); i++ {
			if i == axis {
				shape[i] = shape[i].Plus(part[i])
			} else if fits = part[i].Value == shape[i].Value; !part[i].Varies() { // a number says more than an expression
				shape[i] = part[i]
			}
		}
		if !fits {
			return nil, fmt.Errorf("shapes %v and %v may differ only along axis %d", c.in[0], part, axis)
		}
	}
	return shape, nil
}

func sliceShape(c shapeCall) (size.Shape, error) {
	shape := slices.Clone(c.in[0])
	var sliced [MaxRank]bool
	for i, span := range c.Spans {
		axis, err := c.axis(span.Axis)
		if err != nil {
			return nil, err
		}
		if sliced[axis] {
			return nil, fmt.Errorf("axis %d is sliced twice", axis)
		}
		sliced[axis] = true
		if shape[axis] = spanLength(shape[axis], c.setting(2*i, size.Of(span.Start)), c.setting(2*i+1, size.Of(span.End)), span.Step); shape[axis].Value < 0 {
			shape[axis] = size.Of(0)
		}
	}
	return shape, nil
}

// spanLength counts the indices of a span. It leaves out the clamping that only an empty one needs.
func spanLength(length, start, end size.Expr, step int) size.Expr {
	lowest := size.Of(min(max(step, -1), 0))
	place := func(i size.Expr, below, above bool) size.Expr {
		fromEnd, fromStart := length.Plus(i), i
		switch {
		case i.Is(ToEnd) && above:
			return length.Plus(lowest)
		case i.Is(-ToEnd) && below:
			return lowest
		case below:
			fromEnd = size.Max(fromEnd, lowest)
		case above:
			fromStart = size.Min(i, length.Plus(lowest))
		}
		return size.If(size.Less(i, size.Of(0)), fromEnd, fromStart)
	}
	if step < 0 {
		start, end, step = end, start, -step
	}
	return place(end, false, true).Minus(place(start, true, false)).Plus(size.Of(step - 1)).Over(size.Of(step))
}

func slicedAxes(n *Node) (axes []*int) {
	for i := range n.Spans {
		axes = append(axes, &n.Spans[i].Axis)
	}
	return axes
}

func gatherShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(c.in[0])
	if length := shape[axis].Int(); len(c.Dims) == 0 || slices.Min(c.Dims) < -length || slices.Max(c.Dims) >= length {
		return nil, fmt.Errorf("its indices are not within axis %d of %v", axis, shape)
	}
	shape[axis] = size.Of(len(c.Dims))
	return shape, nil
}

func padShape(c shapeCall) (size.Shape, error) {
	shape, count := slices.Clone(c.in[0]), len(c.Pad.Before)
	if count > len(shape) {
		return nil, fmt.Errorf("shape %v has fewer than the %d axes to pad", shape, count)
	}
	for i, tail := 0, shape[len(shape)-count:]; i < count; i++ {
		tail[i] = tail[i].Plus(c.setting(i, size.Of(c.Pad.Before[i]))).Plus(c.setting(count+i, size.Of(c.Pad.After[i])))
	}
	return shape, nil
}

var padAxes = axisRule{result: func(q axisQuery) int {
	count := len(q.Pad.Before)
	if i := q.axis - len(q.operand) + count; i >= 0 && (q.Pad.Before[i] != 0 || q.Pad.After[i] != 0 || q.varies(i) || q.varies(count+i)) {
		return Mixed
	}
	return q.axis
}}

func reshapeShape(c shapeCall) (size.Shape, error) {
	shape := c.in[0].Reshaped(c.dims())
	if CheckShape(shape.Ints()) != nil || shape.Product().Value != c.in[0].Product().Value {
		return nil, fmt.Errorf("shape %v cannot become %v", c.in[0], c.Dims)
	}
	return shape, nil
}

// reshapeAxes keeps the leading axes that both shapes share.
var reshapeAxes = axisRule{result: func(q axisQuery) int {
	if q.axis >= len(q.result) || !slices.Equal(q.operand[:q.axis+1], q.result[:q.axis+1]) {
		return Mixed
	}
	return q.axis
}}

func flattenShape(c shapeCall) (size.Shape, error) {
	axis, err := c.axis(c.Axis)
	return append(slices.Clone(c.in[0][:axis]), c.in[0][axis:].Product()), err
}

func transposeShape(c shapeCall) (size.Shape, error) {
	if len(c.Dims) != len(c.in[0]) {
		return nil, fmt.Errorf("the order %v does not fit the shape %v", c.Dims, c.in[0])
	}
	shape := make(size.Shape, len(c.Dims))
	for i, axis := range c.Dims {
		shape[i] = c.in[0][axis]
	}
	return shape, nil
}

var transposeAxes = axisRule{named: listedAxes, result: func(q axisQuery) int { return slices.Index(q.Dims, q.axis) }}

func expandShape(c shapeCall) (size.Shape, error) { return size.Broadcast(c.in[0], c.dims()) }

func chosenShape(c shapeCall) (size.Shape, error) {
	if len(c.in[0]) != len(c.in[1]) {
		return nil, fmt.Errorf("shapes %v and %v differ in rank", c.in[0], c.in[1])
	}
	shape := make(size.Shape, len(c.in[0]))
	for i := range shape {
		shape[i] = size.If(c.setting(0, size.Of(c.Axis)), c.in[1][i], c.in[0][i])
	}
	return shape, nil
}
