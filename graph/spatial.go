package graph

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/graph/size"
)

var spatialSpecs = map[Op]spec{
	MaxPool:        {unary, floatsOrCodes, anyStage, checkWindow, windowShape, keepsPlanes, moves, op.Apart, op.Plane, yes},
	AvgPool:        {unary, floatsOrCodes, anyStage, checkWindow, windowShape, keepsPlanes, rounds, op.Apart, op.Plane, yes},
	GlobalMaxPool:  {unary, floatsOrCodes, anyStage, noCheck, globalPoolShape, keepsPlanes, moves, op.Apart, op.Plane, yes},
	GlobalAvgPool:  {unary, floatsOrCodes, anyStage, noCheck, globalPoolShape, keepsPlanes, rounds, op.Apart, op.Plane, yes},
	PixelShuffle:   {unary, anyType, anyStage, checkPixelShuffle, pixelShuffleShape, keepsBatch, moves, op.Apart, op.Copy, no},
	PixelUnshuffle: {unary, anyType, anyStage, checkPixelShuffle, pixelUnshuffleShape, keepsBatch, moves, op.Apart, op.Copy, no},
}

func checkWindow(n *Node) error {
	if n.Window == nil || len(n.Window.Size) == 0 {
		return errors.New("it needs a kernel size")
	}
	return n.Window.Validate()
}

func checkPixelShuffle(n *Node) error {
	if n.Block < 1 || n.Block > maxExtent {
		return fmt.Errorf("the block size %d must be between 1 and %d", n.Block, maxExtent)
	}
	return nil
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
