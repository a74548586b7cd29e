package importer

import (
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// evaluate folds an operator that has no folder: it builds its nodes, and has the engine run them. Layers stay, since they train.
func (c *call) evaluate(build builder) *value {
	v := build(c)
	results := append([]*value{v}, c.more...)
	for i, result := range results {
		if !result.isComputed() || result.isCodes() {
			continue
		}
		if t := c.constantOf(result.node, map[*graph.Node]*graph.Node{}); t != nil {
			results[i] = constant(wire.FromTensor(result.element, t.Value, result.shape.Ints()))
		}
	}
	c.more = results[1:]
	return results[0]
}

// constantOf gives a Param with the value of n, or nil if that may change.
func (c *call) constantOf(n *graph.Node, done map[*graph.Node]*graph.Node) *graph.Node {
	if done[n] != nil || n.Trainable || n.Sizes != nil || n.Op == graph.Input || n.Type().IsCodes() {
		return done[n]
	}
	twin := *n
	if a := c.constants[n]; a != nil {
		c.Spend(int64(n.Value.DType.Size()) * int64(a.Len()))
		twin.Value, done[n] = a.Tensor(), &twin
		return &twin
	}
	twin.Inputs = make([]*graph.Node, len(n.Inputs))
	shapes := make([][]int, len(n.Inputs))
	for i, in := range n.Inputs {
		if in == nil {
			continue
		}
		if twin.Inputs[i] = c.constantOf(in, done); twin.Inputs[i] == nil {
			return nil
		}
		shapes[i] = twin.Inputs[i].Value.Shape
	}
	cost := 8 * int64(graph.Elements(must(twin.Shape(shapes...))))
	if n.Op == graph.MatMul { // whose time is in its sums
		cost += cost / 8 * int64(shapes[0][len(shapes[0])-1]) / 4
	}
	c.Spend(cost)
	done[n] = &twin
	check(engine.Fold(&twin, engine.Options{Threads: 1, Exact: true}))
	return &twin
}
