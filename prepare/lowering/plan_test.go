package lowering_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// chain gives a prepared graph with a node of every role, and those roles.
func chain() (*graph.Graph, map[string]lowering.Role) {
	g, roles := &graph.Graph{Stage: graph.Prepared}, map[string]lowering.Role{}
	add := func(name string, role lowering.Role, op graph.Op, attrs graph.Attrs, inputs ...*graph.Node) *graph.Node {
		roles[name] = role
		return g.Add(&graph.Node{Name: name, Op: op, Attrs: attrs, Inputs: inputs})
	}
	observe := func(x *graph.Node, role lowering.Role) *graph.Node {
		n := add(x.Name+".observer", role, graph.Observe, graph.Attrs{}, x)
		n.Observer = &graph.Observer{Bits: 8, Scales: []float32{0.5}, Zero: 100, Weight: role == lowering.Weight}
		return n
	}
	x := observe(add("x", lowering.Float, graph.Input, graph.Attrs{}), lowering.Quantizes)
	x = observe(add("sum", lowering.Computes, graph.Add, graph.Attrs{Clip: &graph.Bounds{Lo: 1, Hi: 6}}, x, x), lowering.Absorbed)
	x = add("flat", lowering.Moves, graph.Flatten, graph.Attrs{Axis: 1}, x)
	x = add("pad", lowering.Moves, graph.Pad, graph.Attrs{Pad: &graph.Padding{Before: []int{1}, After: []int{0}, Mode: graph.Constant}}, x)
	x = observe(add("softmax", lowering.Float, graph.Softmax, graph.Attrs{}, x), lowering.Quantizes)
	w := add("w", lowering.Float, graph.Param, graph.Attrs{})
	w.Value = graph.Floats([]float32{1, -3}, 1, 2)
	matrix := add("matrix", lowering.Weight, graph.Transpose, graph.Attrs{Dims: []int{1, 0}}, observe(w, lowering.Weight))
	g.Outputs = []graph.Output{{Name: "y", Node: add("fc", lowering.Accumulates, graph.AddMM, graph.Attrs{Clip: graph.ReLU()}, x, matrix)}}
	return g, roles
}

func TestRolesAndCodes(t *testing.T) {
	g, roles := chain()
	require.NoError(t, g.Verify())
	plan, err := lowering.Analyze(g)
	require.NoError(t, err)
	for _, n := range g.Nodes {
		assert.Equal(t, roles[n.Name], plan.Role(n), n.Name)
	}
	for name, lo := range map[string]uint8{"sum": 102, "flat": 102, "pad": 100} {
		assert.Same(t, g.Find("sum.observer"), plan.Grid(g.Find(name)))
		codes, err := plan.Codes(g.Find(name))
		require.NoError(t, err)
		assert.Equal(t, quant.Params{Scale: 0.5, Zero: 100, Lo: lo, Hi: 112}, codes, name)
	}

	fc, err := lowering.Node(g.Find("fc"), []quant.Params{{Scale: 1, Hi: 255}}, nil)
	require.NoError(t, err)
	assert.Equal(t, "linear_relu", fc.Kind())
	assert.Equal(t, []int8{2, -6}, fc.Inputs[graph.SlotWeight].Value.Int8s)
}

func TestSecondUserKeepsAnOperationInFloat(t *testing.T) {
	g, _ := chain()
	g.Outputs = append(g.Outputs, graph.Output{Name: "sum", Node: g.Find("sum")})
	plan, err := lowering.Analyze(g)
	require.NoError(t, err)
	assert.Equal(t, lowering.Float, plan.Role(g.Find("sum")))
	assert.Equal(t, lowering.Quantizes, plan.Role(g.Find("sum.observer")))
}

func TestHalfQuantizedLayersAreRefused(t *testing.T) {
	for message, damage := range map[string]func(*graph.Graph){
		"its input is not":      func(g *graph.Graph) { g.Find("fc").Inputs[graph.SlotX] = g.Find("softmax") },
		"only layers read":      func(g *graph.Graph) { g.Outputs[0].Node = g.Find("matrix") },
		"by output channel; pr": func(g *graph.Graph) { g.Find("w.observer").Observer.Axis = 1 },
	} {
		g, _ := chain()
		damage(g)
		_, err := lowering.Analyze(g)
		require.ErrorContains(t, err, message)
	}
}
