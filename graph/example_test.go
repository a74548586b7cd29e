package graph_test

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

func Example() {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: []int{1, 1, 8}}})
	w := g.Add(&graph.Node{Name: "conv.weight", Op: graph.Param, Value: graph.Floats([]float32{1, 2, 3}, 1, 1, 3)})
	conv := g.Add(&graph.Node{Name: "conv", Op: graph.Conv, Inputs: []*graph.Node{x, w}, Attrs: graph.Attrs{
		Window: &graph.Window{Size: []int{3}, Same: graph.SameUpper}, Groups: 1, Clip: graph.ReLU(),
	}})
	g.Add(&graph.Node{Name: "unused", Op: graph.Tanh, Inputs: []*graph.Node{conv}})
	sum := g.Add(&graph.Node{Name: "add", Op: graph.Add, Inputs: []*graph.Node{conv, x}})
	g.Outputs = []graph.Output{{Name: "y", Node: sum}}

	g, err := graph.Apply(g, graph.DeadCode())
	if err != nil {
		panic(err)
	}
	fmt.Print(g)
	// Output:
	// x     Input()        1x1x8
	// conv  ConvReLU1d(x)  1x1x8
	// add   Add(conv, x)   1x1x8
	// y     Output(add)
}
