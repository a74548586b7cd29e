package modelfile

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
)

// upgradeToTypes is for format versions 1 and 2, which computed integers and booleans as floats, and only marked them.
// The ports get their types, and casts keep all between them in floats, and so to the bit what it was.
func upgradeToTypes(g *graph.Graph, records []nodeRecord) error {
	marked := map[*graph.Node]graph.DType{}
	for i, n := range g.Nodes {
		if n.Codes == nil {
			marked[n] = records[i].Whole
		}
		switch n.Op {
		case graph.Size:
			n.Number, n.Alpha = float64(n.Alpha), 0
		case graph.Input:
			n.Element = marked[n]
		}
	}
	if err := g.InsertCasts(); err != nil {
		return err
	}
	names := naming.Set{}
	for _, n := range g.Nodes {
		names.Claim(n.Name)
	}
	for i, out := range g.Outputs {
		if out.Node != nil && out.Node.Element != marked[out.Node] {
			cast := g.Add(graph.CastOf(out.Node, marked[out.Node]))
			cast.Name, g.Outputs[i].Node = names.Claim(cast.Name), cast
		}
	}
	return nil
}
