package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

var spatialSpecs = map[Op]spec{
	MaxPool:        {unary, floatsOrCodes, anyStage, checkWindow, windowShape, keepsPlanes, moves, op.Apart, op.Plane, yes},
	AvgPool:        {unary, floatsOrCodes, anyStage, checkWindow, windowShape, keepsPlanes, rounds, op.Apart, op.Plane, yes},
	GlobalMaxPool:  {unary, floatsOrCodes, anyStage, noCheck, globalPoolShape, keepsPlanes, moves, op.Apart, op.Plane, yes},
	GlobalAvgPool:  {unary, floatsOrCodes, anyStage, noCheck, globalPoolShape, keepsPlanes, rounds, op.Apart, op.Plane, yes},
	Resize:         {unary, resampled, anyStage, checkResize, resizeShape, keepsPlanes, resizeForm, op.Apart, op.Plane, yes},
	PixelShuffle:   {unary, anyType, anyStage, checkPixelShuffle, pixelShuffleShape, keepsBatch, moves, op.Apart, op.Copy, no},
	PixelUnshuffle: {unary, anyType, anyStage, checkPixelShuffle, pixelUnshuffleShape, keepsBatch, moves, op.Apart, op.Copy, no},
}

func checkWindow(n *Node) error {
	if n.Window == nil || len(n.Window.Size) == 0 {
		return errors.New("it needs a kernel size")
	}
	return n.Window.Validate()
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

func resizeForm(n *Node) op.Form { return movesIf(n.Resize.Sampling != Interpolate, op.Rounds) }

// resampled takes integers only where it copies them.
var resampled = typeRule{either, func(n *Node) (DType, error) {
	if resizeForm(n) == op.Moves {
		return commonElement(n)
	}
	return noIntegers(n)
}}

// spatialShape gives a copy of x, which must have the given number of spatial axes, or any if that is 0.
func spatialShape(x size.Shape, rank int) (size.Shape, error) {
	if rank == 0 {
		rank = max(len(x)-2, 1)
	}
	return slices.Clone(x), wantRank(x, rank)
}

func windowShape(c shapeCall) (size.Shape, error) {
	x := c.in[SlotX]
	shape, err := spatialShape(x, len(c.Window.Size))
	for i := 0; err == nil && i < len(c.Window.Size); i++ {
		if shape[2+i] = c.Window.output(i, x[2+i], c.Op == ConvTranspose); shape[2+i].Value < 1 {
			err = c.Window.tooLarge(x[2:].Ints())
		}
	}
	return shape, err
}

func globalPoolShape(c shapeCall) (size.Shape, error) {
	shape, err := spatialShape(c.in[SlotX], c.Rank)
	for i := 2; i < len(shape); i++ {
		shape[i] = size.Of(1)
	}
	return shape, err
}

func resizeShape(c shapeCall) (size.Shape, error) {
	r, rank := c.Resize, len(c.Resize.Sizes)
	if len(r.Factors) > 1 {
		rank = len(r.Factors)
	}
	shape, err := spatialShape(c.in[SlotX], rank)
	for i := 0; err == nil && i < len(shape)-2; i++ {
		if r.Sizes != nil {
			shape[2+i] = c.setting(i, size.Of(r.Sizes[i]))
		} else {
			at := min(i, len(r.Factors)-1)
			shape[2+i] = Scaled(shape[2+i], c.setting(at, size.Of(float64(r.Factors[at]))))
		}
	}
	return shape, err
}

func pixelShuffleShape(c shapeCall) (size.Shape, error) {
	shape, err := spatialShape(c.in[SlotX], 0)
	for i, block := 2, size.Of(c.Block); i < len(shape); i++ {
		if shape[1].Int()%c.Block != 0 {
			return nil, fmt.Errorf("the channels of %v do not fill blocks of %d along each axis", c.in[SlotX], c.Block)
		}
		shape[1], shape[i] = shape[1].Over(block), shape[i].Times(block)
	}
	return shape, err
}

func pixelUnshuffleShape(c shapeCall) (size.Shape, error) {
	shape, err := spatialShape(c.in[SlotX], 0)
	for i, block := 2, size.Of(c.Block); i < len(shape); i++ {
		if shape[i].Int()%c.Block != 0 {
			return nil, fmt.Errorf("the spatial axes of %v do not divide into blocks of %d", c.in[SlotX], c.Block)
		}
		shape[1], shape[i] = shape[1].Times(block), shape[i].Over(block)
	}
	return shape, err
}
