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

// Form is what an operation becomes on codes.
type Form int

// The forms.
const (
	// None marks an operation that has no other form than its own.
	None Form = iota + 1
	// Moves gives its operand's own codes, or that of zero.
	Moves
	// Rounds is the same operation, with a scale of its own for the result.
	Rounds
	// Requantize, Table and Affine become a graph.Quantize, a graph.Lookup and a graph.Affine.
	Requantize
	Table
	Affine
	// Layer gets int8 weights and an int32 bias.
	Layer
)

// Clipping says who applies the Clip of a node.
type Clipping int

// The choices.
const (
	// Fused is the operation's own kernel, so a clip after it merges into it at no cost.
	Fused Clipping = iota + 1
	// Apart is a pass of its own.
	Apart
)

// Reach says which values of its operands one value of the result depends on.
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
