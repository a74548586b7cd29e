// Package wire is what reading and writing ONNX share: its types and constants, a graph in the making,
// our notes in a file, and how ONNX spells the operations that it lacks.
package wire

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Truth gives 1 or 0.
func Truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// PadModes goes by ONNX's names.
var PadModes = map[string]graph.PadMode{
	"constant": graph.Constant, "reflect": graph.Reflect, "edge": graph.Replicate, "wrap": graph.Circular,
}

// SplitPadding parts the negative amounts from the positive ones, if their order matters.
func SplitPadding(p graph.Padding) (crop, grow *graph.Padding) {
	if p.Mode == graph.Constant || slices.Min(slices.Concat(p.Before, p.After, []int{0})) == 0 {
		return nil, nil
	}
	crop, grow = &graph.Padding{Mode: graph.Constant}, &graph.Padding{Mode: p.Mode}
	for i := range p.Before {
		crop.Before, crop.After = append(crop.Before, min(p.Before[i], 0)), append(crop.After, min(p.After[i], 0))
		grow.Before, grow.After = append(grow.Before, max(p.Before[i], 0)), append(grow.After, max(p.After[i], 0))
	}
	return crop, grow
}

// ShuffleSteps gives the reshape and the transpose that begin a pixel shuffle of a shape.
func ShuffleSteps(shape []int, block int, blocksFirst bool) (split, order []int) {
	rank := len(shape) - 2
	blocks := slices.Repeat([]int{block}, rank)
	channels := []int{shape[1] / max(graph.Elements(blocks), 1)}
	split, order = slices.Concat(shape[:1], channels, blocks, shape[2:]), []int{0, 1}
	firstBlock := 2
	if blocksFirst {
		split, order[1], firstBlock = slices.Concat(shape[:1], blocks, channels, shape[2:]), 1+rank, 1
	}
	for axis := range rank {
		order = append(order, 2+rank+axis, firstBlock+axis)
	}
	return split, order
}

// GateOrder gives the place in ONNX's weights of each of the graph's gates.
var GateOrder = map[graph.Op][]int{graph.LSTM: {0, 2, 3, 1}, graph.GRU: {1, 0, 2}}
