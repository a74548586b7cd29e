package nn

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// product is a MatMul of a value with a parameter.
type product struct {
	slot   int // of the value
	weight *graph.Node
	// rank is that of the value, and axis the one of its axes that is summed over.
	rank, axis int
	// outputsFirst says that the weight is (out, in), as that of a linear layer is.
	outputsFirst bool
}

// spellProducts makes a linear layer of each product with a parameter, so that it is quantized as one.
func (t *tracer) spellProducts() error {
	products, outputsFirst := t.products(), map[*graph.Node]bool{}
	for _, n := range t.graph.Nodes {
		for _, in := range n.Inputs[len(n.Activations()):] {
			weight, _ := untransposed(in)
			outputsFirst[weight] = true
		}
		if p := products[n]; p.outputsFirst {
			outputsFirst[p.weight] = true
		}
	}
	err := t.graph.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		// Quantized layers can share a weight only if they read it the same way round.
		if p, is := products[n]; is && p.outputsFirst == outputsFirst[p.weight] {
			return p.spell(n), nil
		}
		return n, nil
	})
	t.graph.RemoveDeadCode()
	return err
}

func (t *tracer) products() map[*graph.Node]product {
	matrices, products := map[*graph.Node]bool{}, map[*graph.Node]product{}
	for _, parameter := range t.parameters {
		matrices[t.nodes[parameter]] = len(parameter.value.Shape) == 2
	}
	for _, v := range t.symbols {
		n := t.nodes[v]
		if v.node.Op != graph.MatMul || v.rank() < 2 || v.guessed || !n.Type().IsFloat() {
			continue
		}
		for slot, in := range n.Inputs {
			if weight, transposed := untransposed(in); matrices[weight] {
				products[n] = product{1 - slot, weight, v.rank(), v.rank() - 2 + slot, transposed == (slot == 1)}
			}
		}
	}
	return products
}

func untransposed(n *graph.Node) (_ *graph.Node, transposed bool) {
	if n != nil && n.Op == graph.Transpose && slices.Equal(n.Dims, []int{1, 0}) {
		return n.Inputs[0], true
	}
	return n, false
}

// spell turns n into a layer, which reads axis 1, and gives the node of its result.
func (p product) spell(n *graph.Node) *graph.Node {
	moved := func(x *graph.Node, role string, rank, from, to int) *graph.Node {
		if from == to {
			return x
		}
		order := make([]int, rank)
		for i := range order {
			order[i] = i
		}
		order = slices.Insert(slices.Delete(order, from, from+1), to, from)
		return &graph.Node{Name: join(n.Name, role), Op: graph.Transpose, Inputs: []*graph.Node{x}, Attrs: graph.Attrs{Dims: order}}
	}
	matrix := p.weight
	if p.outputsFirst {
		matrix = moved(matrix, "transpose", 2, 1, 0)
	}
	n.Op, n.Rank = graph.AddMM, p.rank-2
	n.Inputs = []*graph.Node{moved(n.Inputs[p.slot], "channels_first", p.rank, p.axis, 1), matrix}
	return moved(n, "channels_last", p.rank, 1, p.axis)
}
