package graph

// Op is an operation. Its value is its name in tables and files.
//
// In a converted model an operation is quantized when its first operand gives codes, by the
// formulas of package quant, and in float otherwise.
//
// On integers, arithmetic is exact and wraps around at their width, as in ONNX. Operands must have one type: see Cast.
type Op string

// Sources, and the borders between floats and codes.
const (
	// Input is an input of the model; Dims is its nominal shape, if one is known. With Codes it
	// takes raw codes, as int8 if Signed. Axis is the one along which the samples of a batch lie.
	Input Op = "input"
	// Param is a stored tensor, which training changes if it is Trainable.
	Param Op = "param"
	// Size gives Number as a tensor of shape (1). Sizes makes it symbolic.
	Size Op = "size"
	// Observe gathers statistics of its operand and fake-quantizes it.
	Observe Op = "observe"
	// Quantize gives Codes from floats, or from codes of another scale or range.
	Quantize Op = "quantize"
	// Dequantize gives floats from codes.
	Dequantize Op = "dequantize"
	// Cast gives its operand as the Element of the node, or as floats if that is empty. See DType.FromFloat.
	Cast Op = "cast"
)

// Layers. Their operands stand in the slots below. A weighted layer that fills the slots of batch
// norm, or has Clip, is a fused one. On codes it has int8 weights and an int32 bias, and gives
// f32(acc)·(sx·sw), clipped, when it has no Codes of its own.
const (
	// Conv convolves over Window, in Groups. Its weight is (out, in/groups, kernel...).
	Conv Op = "conv"
	// ConvTranspose is a transposed Conv. Unlike PyTorch's, its weight is also
	// (out, in/groups, kernel...), so that output channels are axis 0 even with groups.
	ConvTranspose Op = "conv_transpose"
	// AddMM is bias + x·matrix for x of (N, in). A linear layer is traced as one whose matrix is the
	// Transpose of its weight. With a Rank, x is (N, in, spatial...) and each position is a row.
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
	Erf         Op = "erf"
	// GELU is x·(1 + erf(x/√2))/2, and GELUTanh its approximation by a hyperbolic tangent.
	GELU     Op = "gelu"
	GELUTanh Op = "gelu_tanh"
	// ELU is Alpha·(eˣ − 1) below zero.
	ELU      Op = "elu"
	Softplus Op = "softplus"
	Mish     Op = "mish"
	Abs      Op = "abs"
	// These have no table, and stay in float. Round is half to even.
	Sqrt         Op = "sqrt"
	Reciprocal   Op = "reciprocal"
	Log          Op = "log"
	Sin          Op = "sin"
	Cos          Op = "cos"
	RoundToEven  Op = "round"
	RoundToFloor Op = "floor"
	RoundToCeil  Op = "ceil"
	Sign         Op = "sign"
	// Lookup maps codes through its second operand, a Param of 256 uint8 codes.
	Lookup Op = "lookup"
	// Dropout zeroes values with the probability Alpha in training. Convert removes it.
	Dropout Op = "dropout"
	// Detach gives its operand, and passes no gradient back. Convert removes it.
	Detach Op = "detach"
)

// Functions of two values, which broadcast as in NumPy and may have Clip. Div has no form on codes. On integers it
// rounds toward zero, and a divisor of 0 is an error.
const (
	Add Op = "add"
	Sub Op = "sub"
	Mul Op = "mul"
	Div Op = "div"
)

// More functions of values that broadcast, which have no form on codes. Comparisons give Bool.
const (
	Pow         Op = "pow"
	Minimum     Op = "minimum"
	Maximum     Op = "maximum"
	Equal       Op = "equal"
	Less        Op = "less"
	LessOrEqual Op = "less_or_equal"
	// Remainder has the sign of the divisor, and FMod that of the dividend. Both are exact.
	Remainder Op = "remainder"
	FMod      Op = "fmod"
	// Where gives its second operand where its first is true, and elsewhere its third.
	Where Op = "where"
)

// Functions of the bits of two integers, which broadcast.
const (
	BitwiseAnd Op = "bitwise_and"
	BitwiseOr  Op = "bitwise_or"
	BitwiseXor Op = "bitwise_xor"
	ShiftLeft  Op = "shift_left"
	ShiftRight Op = "shift_right"
)

// Operations along any axes, which have no form on codes.
const (
	// The reductions leave the axes Dims with the size 1, or Drop them. ArgMax has one, and gives the first index.
	ReduceSum  Op = "reduce_sum"
	ReduceMean Op = "reduce_mean"
	ReduceMin  Op = "reduce_min"
	ReduceMax  Op = "reduce_max"
	ArgMax     Op = "arg_max"
	// CumSum gives the running sums along Axis.
	CumSum Op = "cum_sum"
	// LayerNorm is (x − mean)/√(variance + Epsilon) over the axes Dims. GroupNorm is the same over each of the Groups of
	// channels of a sample, or over each channel if that is 0. A learned scale and shift are a Mul and an Add.
	LayerNorm Op = "layer_norm"
	GroupNorm Op = "group_norm"
	// MatMul multiplies the matrices in the last two axes of its operands. The axes before them broadcast.
	MatMul Op = "matmul"
	// Take is a Gather whose indices are its second operand, and may count from the end. Their axes take the place of Axis.
	// Dims lists the indices that are padding: what they take gets no gradient.
	Take Op = "take"
	// Embedding is a Take of the rows of a matrix, as prepared and converted models have it: its operands are the indices and
	// the table, which is quantized as weights are. It gives floats.
	Embedding Op = "embedding"
	// GatherElements is torch.gather along Axis. On the other axes its indices have the shape of its first operand.
	GatherElements Op = "gather_elements"
	// GatherND has coordinates along the last axis of its indices. Both operands share their first Axis axes.
	GatherND Op = "gather_nd"
	// TopK gives the indices of the Dims[0] greatest values along Axis, in falling order, or in rising order those of the
	// least if Ascending. Of equal values the first comes first, and NaN is the greatest.
	TopK Op = "top_k"
	// NMS takes the corners of boxes (N, A, 4) and scores (N, C, A). Of each class it keeps up to Dims[0] with a score above Beta and an IoU
	// of at most Alpha with a better one. It gives their classes and indices (N, C·min(Dims[0], A), 2), and repeats the last, or gives −1 if none.
	NMS Op = "nms"
	// Choose gives the operand in slot Axis, which Sizes computes from the input shapes. Both operands have the same rank.
	Choose Op = "choose"
)

// Recurrent layers, with PyTorch's equations and order of gates. Their first operand is the product of the
// input weights with the sequence, (N, gates·H, T), and their second the state before it, (N or 1, S). They
// give the state after each step, (N, S, T). The weights, (gates·H, H), and a bias may follow.
const (
	// LSTM has four gates. Its state is h and then c, so S is 2·H.
	LSTM Op = "lstm"
	// GRU has three, and S is H.
	GRU Op = "gru"
)

// The operand slots of recurrent layers, after SlotX.
const (
	SlotState = iota + 1
	SlotRecurrentWeight
	SlotRecurrentBias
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
	// GridSample reads its first operand at the points of its second, (N, spatial..., axes), whose coordinates run from −1 to 1
	// and name the last axis first. Attrs.Resize has its sampling and alignment, and Attrs.Pad says what lies outside.
	GridSample Op = "grid_sample"
	// PixelShuffle moves channels into blocks of Block along each spatial axis. A channel index is
	// (channel, block...) as in PyTorch, or (block..., channel) if BlocksFirst.
	PixelShuffle Op = "pixel_shuffle"
	// PixelUnshuffle undoes it.
	PixelUnshuffle Op = "pixel_unshuffle"
)

// Operations that move values, and the softmaxes, which are float only.
const (
	// Concat joins its operands along Axis.
	Concat Op = "concat"
	// Slice keeps Spans.
	Slice Op = "slice"
	// Gather keeps the indices Dims of Axis, in that order. They may count from the end.
	Gather Op = "gather"
	// Pad extends as Attrs.Pad says.
	Pad Op = "pad"
	// Reshape gives the shape Dims, where 0 copies the operand's size and -1 takes what is left.
	Reshape Op = "reshape"
	// Expand broadcasts its operand with the shape Dims.
	Expand Op = "expand"
	// Flatten merges the axes from Axis on into one.
	Flatten Op = "flatten"
	// Transpose makes axis i from the operand's axis Dims[i].
	Transpose Op = "transpose"
	// Softmax and LogSoftmax normalize along Axis.
	Softmax    Op = "softmax"
	LogSoftmax Op = "log_softmax"
)
