package exporter

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// writeNMS deals the rows that ONNX selects out to their samples, and fills each up.
func writeNMS(e *exporter, n *graph.Node, in []string) string {
	op := func(name string, attribute *pb.Attribute, inputs ...string) string {
		if attribute == nil {
			return e.Helper(n.Name, name, inputs)
		}
		return e.Helper(n.Name, name, inputs, attribute)
	}
	constant := func(a *wire.Array) string { return e.Initializer(n.Name+".constant", a) }
	number := func(v int) string { return constant(wire.Scalar(wire.I64, float64(v))) }
	list := func(values ...int) string { return constant(wire.IntVector(values...)) }
	zero, one, second, shape := number(0), number(1), list(1), op("Shape", nil, in[1])
	size := func(axis int) string { return op("Gather", nil, shape, number(axis)) }

	rows := op("NonMaxSuppression", nil, in[0], in[1], list(n.Dims[0]), constant(wire.FloatVector(n.Alpha)), constant(wire.FloatVector(n.Beta)))
	samples := op("Unsqueeze", nil, op("Range", nil, zero, size(0), one), second)
	own := op("Equal", nil, samples, op("Gather", wire.IntAttribute("axis", 1), rows, zero))
	counts := op("ReduceSum", nil, op("Cast", wire.IntAttribute("to", int(wire.I64)), own), second)
	before := op("Sub", nil, op("CumSum", nil, counts, zero), counts)
	most := op("Mul", nil, size(1), op("Min", nil, size(2), number(n.Dims[0])))
	// Places count from 1, since row 0 is that of a sample without boxes.
	places := op("Min", nil, op("Add", nil, op("Range", nil, zero, most, one), one), counts)
	places = op("Mul", nil, op("Add", nil, places, before), op("Min", nil, counts, one))
	table := op("Concat", wire.IntAttribute("axis", 0), constant(wire.ArrayOf(wire.I64, []int{-1, -1}, 1, 2)), op("Slice", nil, rows, second, list(3), second))
	return e.Emit(n.Name, "Gather", []string{table, places})
}
