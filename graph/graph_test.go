package graph_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// residual gives relu(conv(x)) + x, and a Tanh that nothing uses.
func residual() *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 1, 8}}})
	w := g.Add(&graph.Node{Name: "conv.weight", Op: graph.Param, Value: graph.Floats([]float32{1, 2, 3}, 1, 1, 3)})
	window := &graph.Window{Size: []int{3}, Same: graph.SameUpper}
	conv := g.Add(&graph.Node{Name: "conv", Op: graph.Conv, Inputs: []*graph.Node{x, w}, Attrs: graph.Attrs{Window: window, Groups: 1, Clip: graph.ReLU()}})
	g.Add(&graph.Node{Name: "unused", Op: graph.Tanh, Inputs: []*graph.Node{conv}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "add", Op: graph.Add, Inputs: []*graph.Node{conv, x}})}}
	return g
}

func TestVerifyNamesTheNodeAndTheCause(t *testing.T) {
	for message, spoil := range map[string]func(*graph.Graph){
		`node "conv" (conv): its operand "conv.weight" does not come before it`: func(g *graph.Graph) { g.Nodes[1], g.Nodes[2] = g.Nodes[2], g.Nodes[1] },
		`node "conv" (tanh): it needs a name of its own`:                        func(g *graph.Graph) { g.Find("unused").Name = "conv" },
		`node "unused" (tan): the operation is unknown`:                         func(g *graph.Graph) { g.Find("unused").Op = "tan" },
		`node "add" (add): it needs 2 operands`:                                 func(g *graph.Graph) { g.Find("add").Inputs[1] = nil },
		`node "unused" (observe): a float model cannot hold`:                    func(g *graph.Graph) { g.Find("unused").Op = graph.Observe },
		`node "add" (add): it cannot turn floats into codes`:                    func(g *graph.Graph) { g.Find("add").Codes = &quant.Params{Scale: 1} },
		`node "conv" (conv): wants an input of shape (N, C, L)`:                 func(g *graph.Graph) { g.Find("x").Dims = []int{1, 1, 8, 8} },
		`shape [1 1 3] needs 3 values`:                                          func(g *graph.Graph) { g.Find("conv.weight").Value.Floats = nil },
		`output "y" is not a node of the model`:                                 func(g *graph.Graph) { g.Nodes = g.Nodes[:4] },
	} {
		g := residual()
		require.NoError(t, g.Verify())
		spoil(g)
		assert.ErrorContains(t, g.Verify(), message)
	}
}

func TestApplyLeavesItsInputAndNamesABrokenPass(t *testing.T) {
	g := residual()
	_, err := graph.Apply(g, graph.Pass{Name: "careless", Run: func(g *graph.Graph) error {
		g.Find("conv.weight").Value.Floats[0] = 9
		g.Find("conv").Window.Size[0] = 5
		return nil
	}})
	require.ErrorContains(t, err, `after the pass "careless"`)
	assert.Equal(t, residual(), g)
}

func TestRewritePlacesAndNamesNewNodes(t *testing.T) {
	g := residual()
	require.NoError(t, g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if n.Op == graph.Conv {
			return &graph.Node{Name: "add", Op: graph.Sigmoid, Inputs: []*graph.Node{n}}, nil
		}
		return n, nil
	}))
	require.NoError(t, g.Verify())
	assert.Equal(t, graph.Add, g.Find("add").Op)
	assert.Same(t, g.Find("add@2"), g.Find("add").Inputs[0])
	assert.Len(t, g.Users()[g.Find("add@2")], 2)
}

func TestWindowSizes(t *testing.T) {
	one := func(v int) []int { return []int{v} }
	for _, c := range []struct {
		window                 graph.Window
		transposed             bool
		in, out, before, after int
	}{
		{graph.Window{Size: one(3), Stride: one(2), Dilation: one(2)}, false, 10, 3, 0, 0},
		{graph.Window{Size: one(2), Same: graph.SameUpper}, false, 4, 4, 0, 1},
		{graph.Window{Size: one(2), Same: graph.SameLower}, false, 4, 4, 1, 0},
		{graph.Window{Size: one(2), Stride: one(2), Before: one(1), After: one(1), Ceil: true}, false, 5, 3, 1, 1},
		{graph.Window{Size: one(3), Stride: one(2), Before: one(1), After: one(1), Extra: one(1)}, true, 4, 8, 1, 1},
	} {
		axes, err := c.window.Axes(one(c.in), c.transposed)
		require.NoError(t, err)
		assert.Equal(t, [3]int{c.out, c.before, c.after}, [3]int{axes[0].Out, axes[0].Before, axes[0].After}, "%+v", c.window)
	}
	_, err := (&graph.Window{Size: one(5)}).Axes(one(4), false)
	assert.ErrorContains(t, err, "give a larger input")
}
