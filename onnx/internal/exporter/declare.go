package exporter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// freeAxes gives the shapes of all nodes with another batch, and with another size on each other axis of the inputs, if the
// model takes that.
func (e *exporter) freeAxes(g *graph.Graph) (batch map[*graph.Node][]int, others []map[*graph.Node][]int) {
	inputs := g.Inputs()
	changed := func(axisOf func(i int) int) map[*graph.Node][]int {
		for _, halves := range []int{4, 1} { // twice the size may pass the limit on elements
			shapes := map[string][]int{}
			for i, in := range inputs {
				if axis := axisOf(i); axis >= 0 && axis < len(in.Dims) {
					shapes[in.Name] = slices.Clone(in.Dims)
					shapes[in.Name][axis] = size.Narrow(float64(in.Dims[axis]) * float64(halves) / 2)
				}
			}
			if all, err := g.Shapes(shapes); err == nil && maps.EqualFunc(all, e.shapes, func(a, b []int) bool { return len(a) == len(b) }) {
				return all
			}
		}
		return nil
	}
	for axis := range graph.MaxRank {
		// All inputs together, and then each of the first few alone.
		for only := -1; only < min(len(inputs), 8); only++ {
			shapes := changed(func(i int) int {
				if axis == inputs[i].Axis || only >= 0 && only != i {
					return -1
				}
				return axis
			})
			if shapes != nil {
				others = append(others, shapes)
			}
		}
	}
	return changed(func(i int) int { return inputs[i].Axis }), others
}

// writeConditions has other runtimes refuse the sizes that the model does, where its declared shapes do not. ONNX has
// no assertion, so the first input passes a Reshape that fails.
func (e *exporter) writeConditions(g *graph.Graph, trials []map[*graph.Node][]int) {
	free := map[string]bool{}
	for i, in := range g.Inputs() {
		for axis, length := range in.Dims {
			free[fmt.Sprintf("x%d.%d", i, axis)] = slices.ContainsFunc(trials, func(s map[*graph.Node][]int) bool { return s != nil && s[in][axis] != length })
		}
	}
	for _, c := range e.notes.Requires {
		if slices.ContainsFunc(strings.Fields(c.Holds), func(word string) bool { return free[word] }) {
			first := g.Inputs()[0]
			excess := e.cast("size", e.expression(c.Holds+" 0 ="), wire.I64)
			shape := e.Helper("size", "Add", []string{e.Helper("size", "Shape", []string{e.tensors[first]}), excess})
			e.tensors[first] = e.idleReshape("unsupported_input_size", e.tensors[first], shape)
		}
	}
}

func elementOf(n *graph.Node, signed bool) wire.Element {
	if n.Type().IsCodes() {
		return codeType(signed)
	}
	return wire.ElementOf(n.Element)
}

// declare writes the inputs and outputs.
func (e *exporter) declare(g *graph.Graph, outputs []string, batch map[*graph.Node][]int, others []map[*graph.Node][]int) {
	inputs := g.Inputs()
	describe := func(name string, n *graph.Node, signed bool) *pb.Value {
		shape := new(pb.Shape)
		for axis, length := range e.shapes[n] {
			changes := func(s map[*graph.Node][]int) bool { return s != nil && s[n][axis] != length }
			dim := &pb.Dimension{Size: new(int64(length))}
			if other := slices.ContainsFunc(others, changes); other || changes(batch) {
				dim = &pb.Dimension{Symbol: new(fmt.Sprintf("%s_%d", name, axis))}
				if first := inputs[0]; !other && length == first.Dims[first.Axis] && batch[n][axis] == batch[first][first.Axis] {
					dim.Symbol = new("batch")
				}
			}
			shape.Dims = append(shape.Dims, dim)
		}
		return &pb.Value{Name: &name, Type: &pb.Type{Tensor: &pb.TensorType{Element: new(int32(elementOf(n, signed))), Shape: shape}}}
	}
	for _, in := range inputs {
		e.Model.Inputs = append(e.Model.Inputs, describe(in.Name, in, in.Signed))
	}
	for i, out := range g.Outputs {
		e.Model.Outputs = append(e.Model.Outputs, describe(outputs[i], out.Node, out.Signed))
	}
}
