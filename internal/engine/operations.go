package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/function"
)

// lowering adds the steps of the planner's present unit, if it needs any, and gives its value.
// The operands come slot by slot, and the shape is that of the result.
type lowering func(p *planner, in []value, shape []int) value

// preference is the layout in which an operation would like its operands.
type preference uint8

const (
	noPreference preference = iota
	anyOrder                // it passes its operand's order on, so it wants what its users want
	lastChannels
)

type operation struct {
	lower lowering
	wants preference
}

var operations = map[graph.Op]operation{
	graph.Input:         {lowerInput, noPreference},
	graph.Param:         {lowerParam, noPreference},
	graph.Quantize:      {lowerQuantize, anyOrder},
	graph.Dequantize:    {lowerDequantize, anyOrder},
	graph.Conv:          {lowerWeighted, lastChannels},
	graph.ConvTranspose: {lowerWeighted, lastChannels},
	graph.Linear:        {lowerWeighted, noPreference},
	graph.Affine:        {lowerAffine, lastChannels},
	graph.PReLU:         {lowerPReLU, lastChannels},
	graph.Clip:          {lowerClip, anyOrder},
	graph.Lookup:        {lowerLookup, anyOrder},
	graph.Add:           {lowerBinary, anyOrder},
	graph.Sub:           {lowerBinary, anyOrder},
	graph.Mul:           {lowerBinary, anyOrder},
	graph.Div:           {lowerBinary, anyOrder},
	graph.MaxPool:       {lowerPool, lastChannels},
	graph.AvgPool:       {lowerPool, lastChannels},
	graph.GlobalMaxPool: {lowerPool, lastChannels},
	graph.GlobalAvgPool: {lowerPool, lastChannels},
	graph.Resize:        {lowerResize, lastChannels},
	graph.PixelShuffle:  {lowerPixelShuffle, noPreference},
	graph.Concat:        {lowerConcat, anyOrder},
	graph.Slice:         {lowerSlice, anyOrder},
	graph.Pad:           {lowerPad, anyOrder},
	graph.Reshape:       {lowerReshape, noPreference},
	graph.Flatten:       {lowerReshape, noPreference},
	graph.Transpose:     {lowerTranspose, noPreference},
	graph.Softmax:       {lowerSoftmax, noPreference},
	graph.LogSoftmax:    {lowerSoftmax, noPreference},
}

func init() {
	for _, f := range function.All {
		operations[graph.Op(f.Name)] = operation{lowerFunction, anyOrder}
	}
}
