package prepare

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// spellLinear writes every linear layer as tracing does: an AddMM of its transposed weight. A matrix
// stored as (in, out) is stored the other way round, and all its users read it through a Transpose.
func spellLinear(g *graph.Graph) error {
	inputMajor := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		if w := n.Input(graph.SlotWeight); n.Op == graph.AddMM && w.Op == graph.Param && len(w.Value.Shape) == 2 {
			inputMajor[w] = true
		}
	}
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		switch {
		case inputMajor[n]:
			n.Value = lowering.Transposed(n.Value)
			return transpose(n, n.Name+".transpose"), nil
		case n.Op == graph.Linear:
			n.Op, n.Inputs[graph.SlotWeight] = graph.AddMM, transpose(n.Inputs[graph.SlotWeight], n.Name+".transpose")
		}
		return n, nil
	})
}

func transpose(matrix *graph.Node, name string) *graph.Node {
	return &graph.Node{Name: name, Op: graph.Transpose, Inputs: []*graph.Node{matrix}, Attrs: graph.Attrs{Dims: []int{1, 0}}}
}

// reorderForAddMM turns weight → transpose → observer into weight → observer → transpose, so that
// per-channel scales follow output channels and convert finds the weight. The old transpose stays
// for its other users.
func reorderForAddMM(g *graph.Graph) error {
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if n.Op != graph.Observe || !n.Observer.Weight {
			return n, nil
		}
		old := n.Inputs[0]
		if old.Op != graph.Transpose || !slices.Equal(old.Dims, []int{1, 0}) {
			return n, nil
		}
		n.Inputs[0], n.Observer.Axis = old.Inputs[0], 0
		return transpose(n, n.Name+".transpose"), nil
	})
}
