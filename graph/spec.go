package graph

import (
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/quant/function"
)

// spec is all that is true of an operation on every back end. Rows name no fields, so that one with a
// part missing does not compile.
type spec struct {
	operands
	domain domain
	stages []Stage
	check  func(*Node) error
	shape  func(n *Node, in [][]int) ([]int, error)
	// The rest become op.Traits.
	integer      func(*Node) op.Form
	clip         op.Clipping
	reach        op.Reach
	along        func(*Node) []int
	keepsFactors func(*Node) bool
}

// operands says that the first `needs` must be there, `takes` may be, and the first `values` of them
// are activations rather than parameters.
type operands struct{ needs, takes, values int }

// domain says which types of value an operation takes and gives.
type domain int

const (
	floats      domain = iota // floats to floats
	either                    // floats to floats, or codes to codes
	accumulates               // as either, or codes to floats
	codes                     // codes to codes
	toCodes
	fromCodes
	source
)

const many = 1 << 30

var (
	unary, binary, fused = operands{1, 1, 1}, operands{2, 2, 2}, operands{2, 7, 1}

	anyStage, unconverted = []Stage{Float, Prepared, Converted}, []Stage{Float, Prepared}

	none, rounds, layer = always(op.None), always(op.Rounds), always(op.Layer)
	noCheck, noAxes     = always[error](nil), always[[]int](nil)
	yes, no             = always(true), always(false)
)

var specs = map[Op]spec{
	Input:         {operands{}, source, anyStage, checkInput, inputShape, none, op.Apart, op.Source, noAxes, no},
	Param:         {operands{}, source, anyStage, checkParam, paramShape, none, op.Apart, op.Source, noAxes, no},
	Observe:       {unary, floats, []Stage{Prepared}, checkObserve, observeShape, always(op.Requantize), op.Apart, op.Value, noAxes, no},
	Quantize:      {unary, toCodes, anyStage, noCheck, sameShape, none, op.Apart, op.Value, noAxes, no},
	Dequantize:    {unary, fromCodes, anyStage, noCheck, sameShape, none, op.Apart, op.Value, noAxes, no},
	Conv:          {fused, accumulates, anyStage, checkConv, convShape, layer, op.Fused, op.Sample, noAxes, no},
	ConvTranspose: {fused, accumulates, anyStage, checkConv, convShape, layer, op.Fused, op.Sample, noAxes, no},
	AddMM:         {fused, floats, unconverted, checkLayer, matrixShape, layer, op.Fused, op.Sample, noAxes, no},
	Linear:        {operands{2, 3, 1}, accumulates, anyStage, checkLayer, matrixShape, layer, op.Fused, op.Sample, noAxes, no},
	BatchNorm:     {operands{1, 7, 1}, floats, unconverted, checkBatchNorm, channelwiseShape, always(op.Affine), op.Fused, op.Channel, noAxes, no},
	Affine:        {operands{3, 3, 1}, either, anyStage, checkFloatParams, channelwiseShape, always(op.Affine), op.Fused, op.Channel, noAxes, no},
	PReLU:         {operands{2, 2, 1}, either, anyStage, checkFloatParams, channelwiseShape, rounds, op.Apart, op.Channel, noAxes, yes},
	Clip:          {unary, floats, anyStage, checkClip, sameShape, always(op.Requantize), op.Fused, op.Value, noAxes, no},
	Lookup:        {operands{2, 2, 1}, codes, anyStage, checkLookup, sameShape, none, op.Apart, op.Value, noAxes, no},
	Dropout:       {unary, floats, unconverted, checkDropout, sameShape, moves, op.Apart, op.Value, noAxes, yes},
	Add:           {binary, either, anyStage, noCheck, broadcastShape, rounds, op.Fused, op.Value, noAxes, no},
	Sub:           {binary, either, anyStage, noCheck, broadcastShape, rounds, op.Fused, op.Value, noAxes, no},
	Mul:           {binary, either, anyStage, noCheck, broadcastShape, rounds, op.Fused, op.Value, noAxes, no},
	Div:           {binary, floats, anyStage, noCheck, broadcastShape, none, op.Fused, op.Value, noAxes, no},
	MaxPool:       {unary, either, anyStage, checkWindow, poolShape, moves, op.Apart, op.Plane, noAxes, yes},
	AvgPool:       {unary, either, anyStage, checkWindow, poolShape, rounds, op.Apart, op.Plane, noAxes, yes},
	GlobalMaxPool: {unary, either, anyStage, noCheck, globalPoolShape, moves, op.Apart, op.Plane, noAxes, yes},
	GlobalAvgPool: {unary, either, anyStage, noCheck, globalPoolShape, rounds, op.Apart, op.Plane, noAxes, yes},
	Resize:        {unary, either, anyStage, checkResize, resizeShape, resizeForm, op.Apart, op.Plane, noAxes, yes},
	PixelShuffle:  {unary, either, anyStage, checkPixelShuffle, pixelShuffleShape, moves, op.Apart, op.Copy, noAxes, no},
	Concat:        {operands{1, many, many}, either, anyStage, checkConcat, concatShape, rounds, op.Apart, op.Copy, ownAxis, no},
	Slice:         {unary, either, anyStage, checkSlice, sliceShape, moves, op.Apart, op.Copy, slicedAxes, no},
	Gather:        {unary, either, anyStage, noCheck, gatherShape, moves, op.Apart, op.Copy, ownAxis, no},
	Pad:           {unary, either, anyStage, checkPad, padShape, padForm, op.Apart, op.Axes, paddedAxes, no},
	Reshape:       {unary, either, anyStage, noCheck, reshapeShape, moves, op.Apart, op.Copy, noAxes, no},
	Flatten:       {unary, either, anyStage, noCheck, flattenShape, moves, op.Apart, op.Copy, noAxes, flattensChannels},
	Transpose:     {unary, either, anyStage, checkTranspose, transposeShape, moves, op.Apart, op.Copy, noAxes, no},
	Softmax:       {unary, floats, anyStage, noCheck, softmaxShape, none, op.Apart, op.Axes, ownAxis, no},
	LogSoftmax:    {unary, floats, anyStage, noCheck, softmaxShape, none, op.Apart, op.Axes, ownAxis, no},

	Size:           {operands{}, source, anyStage, noCheck, sizeShape, none, op.Apart, op.Source, noAxes, no},
	PixelUnshuffle: {unary, either, anyStage, checkPixelShuffle, pixelUnshuffleShape, moves, op.Apart, op.Copy, noAxes, no},
	Expand:         {unary, either, anyStage, checkExpand, expandShape, moves, op.Apart, op.Copy, noAxes, no},
	ReduceSum:      {unary, floats, anyStage, checkAxes, reducedShape, none, op.Apart, op.Axes, listedAxes, no},
	ReduceMean:     {unary, floats, anyStage, checkAxes, reducedShape, none, op.Apart, op.Axes, listedAxes, no},
	ReduceMin:      {unary, floats, anyStage, checkAxes, reducedShape, none, op.Apart, op.Axes, listedAxes, no},
	ReduceMax:      {unary, floats, anyStage, checkAxes, reducedShape, none, op.Apart, op.Axes, listedAxes, no},
	ArgMax:         {unary, floats, anyStage, checkAxes, reducedShape, none, op.Apart, op.Axes, listedAxes, no},
	CumSum:         {unary, floats, anyStage, noCheck, softmaxShape, none, op.Apart, op.Axes, ownAxis, no},
	LayerNorm:      {unary, floats, anyStage, checkAxes, layerNormShape, none, op.Apart, op.Axes, listedAxes, no},
	GroupNorm:      {unary, floats, anyStage, checkGroupNorm, groupNormShape, none, op.Apart, op.Sample, noAxes, no},
	MatMul:         {binary, floats, anyStage, noCheck, productShape, none, op.Apart, op.Axes, always([]int{-2, -1}), no},
	Take:           {binary, floats, anyStage, noCheck, takeShape, none, op.Apart, op.Copy, ownAxis, no},
	Choose:         {binary, floats, anyStage, checkChoose, chosenShape, none, op.Apart, op.Copy, noAxes, no},
	LSTM:           {operands{3, 4, 2}, floats, anyStage, checkRecurrent, recurrentShape, none, op.Apart, op.Sample, noAxes, no},
	GRU:            {operands{3, 4, 2}, floats, anyStage, checkRecurrent, recurrentShape, none, op.Apart, op.Sample, noAxes, no},
}

func init() {
	for _, f := range function.All {
		form := op.Table
		if f.Kind == function.Steep {
			form = op.None
		}
		specs[Op(f.Name)] = spec{unary, floats, anyStage, noCheck, sameShape, always(form), op.Apart, op.Value, noAxes, always(f.Kind == function.KeepsFactors)}
	}
	for _, f := range function.Combinations {
		specs[Op(f.Name)] = spec{operands{f.Arity, f.Arity, f.Arity}, floats, anyStage, noCheck, broadcastShape, none, op.Apart, op.Value, noAxes, no}
	}
}

func always[T any](answer T) func(*Node) T { return func(*Node) T { return answer } }

func movesIf(holds bool, otherwise op.Form) op.Form {
	if holds {
		return op.Moves
	}
	return otherwise
}

func moves(n *Node) op.Form      { return movesIf(n.Clip == nil, op.None) }
func resizeForm(n *Node) op.Form { return movesIf(n.Resize.Sampling != Interpolate, op.Rounds) }
func padForm(n *Node) op.Form    { return movesIf(n.Pad.Mode != Constant || n.Pad.Fill == 0, op.Rounds) }

// flattensChannels holds where each channel becomes a run of features.
func flattensChannels(n *Node) bool { return n.Axis == 1 }

func ownAxis(n *Node) []int { return []int{n.Axis} }

func listedAxes(n *Node) []int { return n.Dims }

func slicedAxes(n *Node) (axes []int) {
	for _, span := range n.Spans {
		axes = append(axes, span.Axis)
	}
	return axes
}

func paddedAxes(n *Node) (axes []int) {
	for i, before := range n.Pad.Before {
		if before != 0 || n.Pad.After[i] != 0 || n.varies(i) || n.varies(len(n.Pad.Before)+i) {
			axes = append(axes, i-len(n.Pad.Before))
		}
	}
	return axes
}

// Traits describes a verified node to qatkit's own passes. Its result is not for other programs.
func (n *Node) Traits() op.Traits {
	s := specs[n.Op]
	return op.Traits{Integer: s.integer(n), Clip: s.clip, Reach: s.reach, Along: s.along(n), KeepsFactors: s.keepsFactors(n)}
}

// Weighted reports whether op is a convolution or a linear layer.
func (op Op) Weighted() bool {
	return op == Conv || op == ConvTranspose || op == AddMM || op == Linear
}

// Recurrent reports whether op is an LSTM or a GRU.
func (op Op) Recurrent() bool { return op == LSTM || op == GRU }

// Activations gives the operands of n that flow through the model, as opposed to its parameters.
func (n *Node) Activations() []*Node {
	return n.Inputs[:min(specs[n.Op].values, len(n.Inputs))]
}

// Normalizes reports whether n is a batch norm, or a layer fused with one.
func (n *Node) Normalizes() bool {
	return n.Op == BatchNorm || n.Op.Weighted() && n.Input(SlotGamma) != nil
}

// KeepsStatistics reports whether n Normalizes, and has a running mean and variance.
func (n *Node) KeepsStatistics() bool { return n.Normalizes() && n.Input(SlotMean) != nil }
