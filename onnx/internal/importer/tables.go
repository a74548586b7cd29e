package importer

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

func takesRows(n *graph.Node) bool { return n.Op == graph.Take && n.Axis == 0 && n.Inputs[0].Trainable }

// tieTables has a linear layer read the embedding table that its weights equal. Exporters store a tied head as a transposed copy.
func tieTables(g *graph.Graph) {
	tables := map[[2]int][]*graph.Node{}
	for _, n := range g.Nodes {
		if table := n.Input(0); takesRows(n) && len(table.Value.Shape) == 2 && !slices.Contains(tables[[2]int(table.Value.Shape)], table) {
			tables[[2]int(table.Value.Shape)] = append(tables[[2]int(table.Value.Shape)], table)
		}
	}
	for _, n := range g.Nodes {
		if n.Op != graph.AddMM || len(tables) == 0 {
			continue
		}
		w := lowering.OutputMajor(n)
		if w == nil || !w.Trainable || slices.Min(w.Value.Floats) == slices.Max(w.Value.Floats) { // as two that are yet to be trained may be
			continue
		}
		for _, table := range tables[[2]int(w.Value.Shape)] {
			if slices.Equal(table.Value.Floats, w.Value.Floats) {
				n.Inputs[graph.SlotWeight].Inputs[0] = table
			}
		}
	}
	lowering.Sort(g)
	g.RemoveDeadCode()
}

// markPaddingRows keeps the rows of an embedding that are all zeros from learning. ONNX does not record PyTorch's
// padding_idx, but training leaves no other row so. A table of nothing but zeros is yet to be trained.
func markPaddingRows(g *graph.Graph) {
	for _, n := range g.Nodes {
		if !takesRows(n) {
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
