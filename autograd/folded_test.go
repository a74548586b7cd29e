package autograd_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/testkit"
)

// withAnObserver gives a copy of a float graph in which every layer is a float one among codes, and computes what it did.
func withAnObserver(g *graph.Graph) *graph.Graph {
	g = g.Clone()
	g.Stage = graph.Prepared
	observe := &graph.Node{Name: "observe", Op: graph.Observe, Inputs: g.Inputs(), Observer: &graph.Observer{Kind: observers.MinMax, Bits: 8}}
	g.Outputs = append(g.Outputs, graph.Output{Name: "codes", Node: g.Add(observe)})
	return g
}

func TestFoldedFloatLayersHaveTheGradientsOfUnfoldedOnes(t *testing.T) {
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			g := traced(t, model.build(), model.shape...)
			for _, n := range g.Nodes {
				if n.Normalizes() {
					n.Inputs[graph.SlotGamma].Value.Floats[0] = 0
				}
			}
			unfolded, folded := open(t, g, model.shape...), open(t, withAnObserver(g), model.shape...)
			require.False(t, unfolded.Exact())
			require.True(t, folded.Exact())
			for step, frozen := range []bool{false, true, false} {
				x, dy := folded.randomBatch(uint64(step))
				for _, s := range []*session{unfolded, folded} {
					for _, n := range s.graph.Nodes {
						n.Frozen = frozen && n.Normalizes()
					}
					s.step(x, dy)
				}
				for _, p := range unfolded.Params() {
					want := p.StoredGradient()
					testkit.Close(t, want, folded.gradient(p.Node.Name), tolerance("d", want), "%s, frozen %v", p.Node.Name, frozen)
				}
			}
		})
	}
}
