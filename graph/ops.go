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
	Erf         Op = "erf"
	// GELU is x·(1 + erf(x/√2))/2, and GELUTanh its approximation by a hyperbolic tangent.
	GELU     Op = "gelu"
	GELUTanh Op = "gelu_tanh"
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
	// Gather keeps the indices Dims of Axis, in that order. They may count from the end.
	Gather Op = "gather"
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
