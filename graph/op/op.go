// Package op names the traits of an operation. Each has a row of them in package graph, and no trait
// has a default: the zero value of each is none of its choices.
package op

// Traits is what passes need to know of a node, besides its shape.
type Traits struct {
	OnCodes Form
	Clip    Clipping
	Reach   Reach
	// KeepsFactors says that scaling a channel of the operand by a positive factor scales that channel
	// of the result alike.
	KeepsFactors bool
}

// Form is what an operation becomes when it is quantized.
type Form int

// The forms.
const (
	// None has no quantized form.
	None Form = iota + 1
	// Moves only copies codes, or pads with the zero point, and keeps the scale.
	Moves
	// Rounds is the same operation, and requantizes its result to a scale of its own.
	Rounds
	// Requantize, Table and Affine become a graph.Quantize, a graph.Lookup and a graph.Affine.
	Requantize
	Table
	Affine
	// Layer gets int8 weights and an int32 bias.
	Layer
)

// Clipping says whether an operation's kernel can fuse a Clip.
type Clipping int

// The choices.
const (
	// Fused clips in the operation's own kernel, at no cost.
	Fused Clipping = iota + 1
	// Apart clips in a separate pass over memory.
	Apart
)

// Reach is the receptive field of an operation: which operand values one result value depends on.
type Reach int

// The reaches.
const (
	// Source has no operands.
	Source Reach = iota + 1
	// Value reads the values at its own place, after broadcasting.
	Value
	// Channel reads them too, and parameters of its channel.
	Channel
	// Plane reads within its own channel of its own sample.
	Plane
	// Sample reads all channels of its own sample.
	Sample
	// Axes reads along the axes that its settings name.
	Axes
	// Copy is one value from elsewhere.
	Copy
)
