package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant/function"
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
	// stream is nil if the operation cannot be part of one.
	stream streamer
}

var operations = map[graph.Op]operation{
	graph.Input:         {lowerInput, noPreference, nil},
	graph.Param:         {lowerParam, noPreference, nil},
	graph.Quantize:      {lowerQuantize, anyOrder, nil},
	graph.Dequantize:    {lowerDequantize, anyOrder, startDequantize},
	graph.Cast:          {lowerCast, anyOrder, nil},
	graph.Conv:          {lowerWeighted, lastChannels, startLayer},
	graph.ConvTranspose: {lowerWeighted, lastChannels, startLayer},
	graph.Linear:        {lowerWeighted, noPreference, startLayer},
	graph.Affine:        {lowerAffine, lastChannels, streamAffine},
	graph.PReLU:         {lowerPReLU, lastChannels, streamPReLU},
	graph.Clip:          {lowerClip, anyOrder, streamClip},
	graph.Lookup:        {lowerLookup, anyOrder, nil},
	graph.Add:           {lowerBinary, anyOrder, streamBinary},
	graph.Sub:           {lowerBinary, anyOrder, nil},
	graph.Mul:           {lowerBinary, anyOrder, streamBinary},
	graph.Div:           {lowerBinary, anyOrder, nil},
	graph.Remainder:     {lowerModulo, anyOrder, nil},
	graph.FMod:          {lowerModulo, anyOrder, nil},
	graph.MaxPool:       {lowerPool, lastChannels, nil},
	graph.AvgPool:       {lowerPool, lastChannels, nil},
	graph.GlobalMaxPool: {lowerPool, lastChannels, nil},
	graph.GlobalAvgPool: {lowerPool, lastChannels, nil},
	graph.Resize:        {lowerResize, lastChannels, startResize},
	graph.GridSample:    {lowerGridSample, noPreference, nil},
	graph.PixelShuffle:  {lowerPixelShuffle, noPreference, nil},
	graph.Concat:        {lowerConcat, anyOrder, nil},
	graph.Slice:         {lowerSlice, anyOrder, nil},
	graph.Gather:        {lowerGather, anyOrder, nil},
	graph.Pad:           {lowerPad, anyOrder, nil},
	graph.Reshape:       {lowerReshape, noPreference, nil},
	graph.Flatten:       {lowerReshape, noPreference, nil},
	graph.Transpose:     {lowerTranspose, noPreference, nil},
	graph.Softmax:       {lowerSoftmax, noPreference, nil},
	graph.LogSoftmax:    {lowerSoftmax, noPreference, nil},

	graph.Size:           {lowerSize, noPreference, nil},
	graph.PixelUnshuffle: {lowerPixelUnshuffle, noPreference, nil},
	graph.Expand:         {lowerExpand, noPreference, nil},
	graph.Choose:         {lowerChoose, anyOrder, nil},
	graph.Take:           {lowerIndexing, noPreference, nil},
	graph.Embedding:      {lowerEmbedding, noPreference, nil},
	graph.GatherElements: {lowerIndexing, noPreference, nil},
	graph.GatherND:       {lowerIndexing, noPreference, nil},
	graph.NMS:            {lowerNMS, noPreference, nil},
	graph.TopK:           {lowerRanking, noPreference, nil},
	graph.ReduceSum:      {lowerReduce, noPreference, nil},
	graph.ReduceMean:     {lowerReduce, noPreference, nil},
	graph.ReduceMin:      {lowerReduce, noPreference, nil},
	graph.ReduceMax:      {lowerReduce, noPreference, nil},
	graph.ArgMax:         {lowerRanking, noPreference, nil},
	graph.CumSum:         {lowerCumSum, noPreference, nil},
	graph.LayerNorm:      {lowerLayerNorm, anyOrder, streamLayerNorm},
	graph.GroupNorm:      {lowerGroupNorm, noPreference, nil},
	graph.MatMul:         {lowerMatMul, noPreference, nil},
	graph.LSTM:           {lowerRecurrent, lastChannels, nil},
	graph.GRU:            {lowerRecurrent, lastChannels, nil},
}

func init() {
	for _, f := range function.All {
		operations[graph.Op(f.Name)] = operation{lowerFunction, anyOrder, streamFunction}
	}
	for _, f := range function.Combinations {
		operations[graph.Op(f.Name)] = operation{lowerCombination, anyOrder, nil}
	}
	for name := range function.Integers {
		integerLowerings[graph.Op(name)] = lowerIntegerFunction
		if _, onFloats := operations[graph.Op(name)]; !onFloats {
			operations[graph.Op(name)] = operation{lowerIntegerFunction, anyOrder, nil}
		}
	}
}

// integerLowerings has the operations that compute on integers. Those that only move them need none.
var integerLowerings = map[graph.Op]lowering{
	graph.Where: lowerIntegerWhere, graph.MatMul: lowerIntegerMatMul, graph.CumSum: lowerIntegerScan,
	graph.ReduceSum: lowerIntegerScan, graph.ReduceMin: lowerIntegerScan, graph.ReduceMax: lowerIntegerScan,
}

func loweringOf(n *graph.Node) lowering {
	if lower := integerLowerings[n.Op]; lower != nil && n.Inputs[len(n.Inputs)-1].Type().DType() == graph.I64 {
		return lower
	}
	return operations[n.Op].lower
}
