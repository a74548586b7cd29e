package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// markPaddingRows keeps the rows of an embedding that are all zeros from learning. ONNX does not record PyTorch's
// padding_idx, but training leaves no other row so. A table of nothing but zeros is yet to be trained.
func markPaddingRows(g *graph.Graph) {
	for _, n := range g.Nodes {
		if n.Op != graph.Take || n.Axis != 0 || !n.Inputs[0].Trainable {
			continue
		}
		table := n.Inputs[0].Value
		width := graph.Elements(table.Shape[1:])
		var zeros []int
		for row := range table.Shape[0] {
			if !slices.ContainsFunc(table.Floats[row*width:][:width], func(v float32) bool { return v != 0 }) {
				zeros = append(zeros, row)
			}
		}
		if len(zeros) < table.Shape[0] {
			n.Dims = zeros
		}
	}
}
