package graph

// Op is an operation. Its value is its name in tables and files.
//
// In a converted model an operation works in integers when its first operand gives codes, by the
// formulas of package quant, and in float otherwise.
type Op string

// Sources, and the borders between floats and codes.
const (
	// Input is an input of the model; Dims is its nominal shape, if one is known. With Codes it
	// takes raw codes, as int8 if Signed.
	Input Op = "input"
	// Param is a stored tensor, which training changes if it is Trainable.
	Param Op = "param"
	// Observe gathers statistics of its operand and fake-quantizes it.
	Observe Op = "observe"
	// Quantize gives Codes from floats, or from codes of another scale or range.
	Quantize Op = "quantize"
	// Dequantize gives floats from codes.
	Dequantize Op = "dequantize"
)

// Layers. Their operands stand in the slots below. A weighted layer that fills the slots of batch
// norm, or has Clip, is a fused one. On codes it has int8 weights and an int32 bias, and gives
// f32(acc)·(sx·sw), clipped, when it has no Codes of its own.
const (
	// Conv convolves over Window, in Groups. Its weight is (out, in/groups, kernel...).
	Conv Op = "conv"
	// ConvTranspose is the adjoint of Conv. Unlike PyTorch's, its weight is also
	// (out, in/groups, kernel...), so that output channels are axis 0 even with groups.
	ConvTranspose Op = "conv_transpose"
	// AddMM is bias + x·matrix for x of (N, in). A linear layer is traced as one whose matrix is the
	// Transpose of its weight.
	AddMM Op = "addmm"
	// Linear is what convert makes of AddMM. Its weight is (out, in).
	Linear Op = "linear"
	// BatchNorm normalizes axis 1 and leaves SlotWeight and SlotBias empty. Without a mean and a
	// variance it keeps no running statistics.
	BatchNorm Op = "batch_norm"
	// Affine is what convert makes of a BatchNorm that it cannot fold: x·weight + bias along axis 1.
	// On codes, its float32 weight and bias are the A and B of out((x − zx)·A + B).
	Affine Op = "affine"
	// PReLU multiplies negative values by its weight: one float32 slope, or one per channel.
	PReLU Op = "prelu"
)

// The operand slots of layers.
const (
	SlotX = iota
	SlotWeight
	SlotBias
	SlotGamma
	SlotBeta
	SlotMean
	SlotVariance
)

// Functions of one value. On codes, Clip becomes a Quantize and the others a Lookup.
const (
	// Clip clamps to Attrs.Clip; ReLU and ReLU6 are two cases of it.
	Clip Op = "clip"
	// LeakyReLU has the slope Alpha below zero.
	LeakyReLU Op = "leaky_relu"
	// HardSigmoid clamps Alpha·x + Beta to [0, 1].
	HardSigmoid Op = "hard_sigmoid"
	HardSwish   Op = "hard_swish"
	Sigmoid     Op = "sigmoid"
	SiLU        Op = "silu"
	Tanh        Op = "tanh"
	Exp         Op = "exp"
	// Lookup maps codes through its second operand, a Param of 256 uint8 codes.
	Lookup Op = "lookup"
	// Dropout zeroes the share Alpha of its values in training. Convert removes it.
	Dropout Op = "dropout"
)

// Functions of two values, which broadcast as in NumPy and may have Clip. Div is float only.
const (
	Add Op = "add"
	Sub Op = "sub"
	Mul Op = "mul"
	Div Op = "div"
)

// Operations over the spatial axes.
const (
	MaxPool Op = "max_pool"
	// AvgPool divides by the number of inputs under Window, padding included if CountPad.
	AvgPool Op = "avg_pool"
	// GlobalMaxPool and GlobalAvgPool leave every spatial axis with the size 1.
	GlobalMaxPool Op = "global_max_pool"
	GlobalAvgPool Op = "global_avg_pool"
	// Resize resamples as Attrs.Resize says.
	Resize Op = "resize"
	// PixelShuffle moves channels into blocks of Block along each spatial axis. A channel index is
	// (channel, block...) as in PyTorch, or (block..., channel) if BlocksFirst.
	PixelShuffle Op = "pixel_shuffle"
)

// Operations that move values, and the softmaxes, which are float only.
const (
	// Concat joins its operands along Axis.
	Concat Op = "concat"
	// Slice keeps Spans.
	Slice Op = "slice"
	// Pad extends as Attrs.Pad says.
	Pad Op = "pad"
	// Reshape gives the shape Dims, where 0 copies the operand's size and -1 takes what is left.
	Reshape Op = "reshape"
	// Flatten merges the axes from Axis on into one.
	Flatten Op = "flatten"
	// Transpose makes axis i from the operand's axis Dims[i].
	Transpose Op = "transpose"
	// Softmax and LogSoftmax normalize along Axis.
	Softmax    Op = "softmax"
	LogSoftmax Op = "log_softmax"
)

// domain says which kinds of value an operation takes and gives.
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

// rule is all that the verifier and shape inference know of an operation.
type rule struct {
	// The first `needs` operands must be there, `takes` may be, and the first `values` of them are
	// activations rather than parameters.
	needs, takes, values int
	domain               domain
	stages               []Stage // nil for all
	check                func(*Node) error
	shape                func(n *Node, in [][]int) ([]int, error)
}

const many = 1 << 30

var (
	unconverted  = []Stage{Float, Prepared}
	onlyPrepared = []Stage{Prepared}
)

var rules = map[Op]rule{
	Input:         {0, 0, 0, source, nil, checkInput, inputShape},
	Param:         {0, 0, 0, source, nil, checkParam, paramShape},
	Observe:       {1, 1, 1, floats, onlyPrepared, checkObserve, observeShape},
	Quantize:      {1, 1, 1, toCodes, nil, nil, sameShape},
	Dequantize:    {1, 1, 1, fromCodes, nil, nil, sameShape},
	Conv:          {2, 7, 1, accumulates, nil, checkConv, convShape},
	ConvTranspose: {2, 7, 1, accumulates, nil, checkConv, convShape},
	AddMM:         {2, 7, 1, floats, unconverted, checkLayer, matrixShape},
	Linear:        {2, 3, 1, accumulates, nil, checkLayer, matrixShape},
	BatchNorm:     {1, 7, 1, floats, unconverted, checkBatchNorm, channelwiseShape},
	Affine:        {3, 3, 1, either, nil, checkFloatParams, channelwiseShape},
	PReLU:         {2, 2, 1, either, nil, checkFloatParams, channelwiseShape},
	Clip:          {1, 1, 1, floats, nil, checkClip, sameShape},
	LeakyReLU:     {1, 1, 1, floats, nil, nil, sameShape},
	HardSigmoid:   {1, 1, 1, floats, nil, nil, sameShape},
	HardSwish:     {1, 1, 1, floats, nil, nil, sameShape},
	Sigmoid:       {1, 1, 1, floats, nil, nil, sameShape},
	SiLU:          {1, 1, 1, floats, nil, nil, sameShape},
	Tanh:          {1, 1, 1, floats, nil, nil, sameShape},
	Exp:           {1, 1, 1, floats, nil, nil, sameShape},
	Lookup:        {2, 2, 1, codes, nil, checkLookup, sameShape},
	Dropout:       {1, 1, 1, floats, unconverted, checkDropout, sameShape},
	Add:           {2, 2, 2, either, nil, nil, broadcastShape},
	Sub:           {2, 2, 2, either, nil, nil, broadcastShape},
	Mul:           {2, 2, 2, either, nil, nil, broadcastShape},
	Div:           {2, 2, 2, floats, nil, nil, broadcastShape},
	MaxPool:       {1, 1, 1, either, nil, checkWindow, poolShape},
	AvgPool:       {1, 1, 1, either, nil, checkWindow, poolShape},
	GlobalMaxPool: {1, 1, 1, either, nil, nil, globalPoolShape},
	GlobalAvgPool: {1, 1, 1, either, nil, nil, globalPoolShape},
	Resize:        {1, 1, 1, either, nil, checkResize, resizeShape},
	PixelShuffle:  {1, 1, 1, either, nil, checkPixelShuffle, pixelShuffleShape},
	Concat:        {1, many, many, either, nil, checkConcat, concatShape},
	Slice:         {1, 1, 1, either, nil, checkSlice, sliceShape},
	Pad:           {1, 1, 1, either, nil, checkPad, padShape},
	Reshape:       {1, 1, 1, either, nil, nil, reshapeShape},
	Flatten:       {1, 1, 1, either, nil, nil, flattenShape},
	Transpose:     {1, 1, 1, either, nil, checkTranspose, transposeShape},
	Softmax:       {1, 1, 1, floats, nil, nil, softmaxShape},
	LogSoftmax:    {1, 1, 1, floats, nil, nil, softmaxShape},
}

// Weighted reports whether op is a convolution or a linear layer.
func (op Op) Weighted() bool {
	return op == Conv || op == ConvTranspose || op == AddMM || op == Linear
}

// Activations gives the operands of n that flow through the model, as opposed to its parameters.
func (n *Node) Activations() []*Node {
	return n.Inputs[:min(rules[n.Op].values, len(n.Inputs))]
}

// Normalizes reports whether n is a batch norm, or a layer fused with one.
func (n *Node) Normalizes() bool {
	return n.Op == BatchNorm || n.Op.Weighted() && n.Input(SlotGamma) != nil
}
