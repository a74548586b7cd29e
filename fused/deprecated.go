package fused

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
)

// Folding is a layer with its batch norm folded in.
//
// Deprecated: convert.Graph folds a model, and convert.ConvReLU2d and its kin give one layer's numbers.
type Folding fold.Folding

// Fold sets Gains and Offsets from the bias and the running statistics of n.
func (f *Folding) Fold(n *graph.Node, channels int) error {
	return (*fold.Folding)(f).Fold(n, channels)
}

// Quantize follows Fold and sets the other fields, for fanIn weights a channel and inputs at the scale sx.
func (f *Folding) Quantize(weights *graph.Observer, fanIn int, sx float32) error {
	return (*fold.Folding)(f).Quantize(weights, fanIn, sx)
}

// Codes follows Quantize and gives the codes of weights whose first axis is the output channel.
func (f *Folding) Codes(weights []float32) []int8 { return (*fold.Folding)(f).Codes(weights) }

// Floats follows Fold and gives W·k for weights whose first axis is the output channel.
func (f *Folding) Floats(weights []float32) []float32 { return (*fold.Folding)(f).Floats(weights) }
