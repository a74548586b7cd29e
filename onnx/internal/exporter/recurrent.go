package exporter

import (
	"errors"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// writeRecurrent gives ONNX's operator input weights that only put the gates in its order, since the product with
// the real ones is a layer of its own.
func writeRecurrent(e *exporter, n *graph.Node, in []string) string {
	w := n.Inputs[graph.SlotRecurrentWeight].Value
	rows, units := w.Shape[0], w.Shape[1]
	if n.Op == graph.LSTM && slices.ContainsFunc(e.users[n], func(user *graph.Node) bool { return readsCells(user, units) }) {
		panics.Refuse(errors.New("ONNX gives the cell of an LSTM only after the last step"))
	}
	// order has the graph's row for each of ONNX's.
	var order []int
	for _, gate := range wire.Inverse(wire.GateOrder[n.Op]) {
		order = append(order, wire.Sequence(gate*units, (gate+1)*units)...)
	}
	picks, bias := make([]float32, rows*rows), make([]float32, 2*rows)
	for i, row := range order {
		if picks[i*rows+row] = 1; n.Input(graph.SlotRecurrentBias) != nil {
			bias[rows+i] = n.Inputs[graph.SlotRecurrentBias].Value.Floats[row]
		}
	}
	inputs := []string{
		e.transposed(n.Name, in[graph.SlotX], 2, 0, 1), e.Initializer(n.Name+".gates", wire.ArrayOf(wire.F32, picks, 1, rows, rows)),
		e.stateWeights(n, order), e.Initializer(n.Name+".bias", wire.ArrayOf(wire.F32, bias, 1, 2*rows)), "",
	}
	one := e.integers(n.Name+".one", 1)
	samples := e.Helper(n.Name, "Concat", []string{one, e.sizesOf(n.Name, in[graph.SlotX], 0, 1), one}, wire.IntAttribute("axis", 0))
	for first := 0; first < e.shapes[n][1]; first += units {
		part := e.Helper(n.Name, "Slice", []string{in[graph.SlotState], e.integers(n.Name+".start", first), e.integers(n.Name+".end", first+units), one})
		inputs = append(inputs, e.Helper(n.Name, "Expand", []string{part, samples}))
	}
	attributes := []*pb.Attribute{wire.IntAttribute("hidden_size", units)}
	if n.Op == graph.GRU {
		attributes = append(attributes, wire.IntAttribute("linear_before_reset", int(wire.Truth(!n.ResetFirst))))
	}
	e.notes.Spelled[n.Name] = true
	y := e.Emit(n.Name, strings.ToUpper(string(n.Op)), inputs, attributes...)
	layer := e.Model.Nodes[len(e.Model.Nodes)-1]
	h := e.transposed(n.Name, e.Helper(n.Name, "Squeeze", []string{y, one}), 1, 2, 0)
	if n.Op == graph.GRU {
		return h
	}
	layer.Outputs = append(layer.Outputs, e.TensorNames.Claim(n.Name+".h"), e.TensorNames.Claim(n.Name+".c"))
	cells := e.Helper(n.Name, "Expand", []string{e.transposed(n.Name, layer.Outputs[2], 1, 2, 0), e.Helper(n.Name, "Shape", []string{h})})
	return e.Helper(n.Name, "Concat", []string{h, cells}, wire.IntAttribute("axis", 1))
}

// readsCells reports whether a user of an LSTM may read its cell before the last step.
func readsCells(user *graph.Node, units int) bool {
	return user == nil || user.Op != graph.Slice || user.Sizes != nil || !slices.ContainsFunc(user.Spans, func(s graph.Span) bool {
		return s.Step == 1 && (s.Axis == 1 && s.End >= 0 && s.End <= units || s.Axis == 2 && s.Start == -1)
	})
}

func (e *exporter) stateWeights(n *graph.Node, order []int) string {
	param := n.Inputs[graph.SlotRecurrentWeight]
	w := param.Value
	if n.Bits > 0 && w.DType.IsFloat() {
		w = recurrent.Quantize(w, n.Bits)
	}
	values, units := w.Floats, w.Shape[1]
	if !w.DType.IsFloat() { // OpenVINO takes only a constant here
		e.notes.Scales[n.Name], e.notes.Bits[n.Name] = w.Scales, w.Bits
		values = recurrent.Dequantize(w)
	}
	rows := wire.Permuted(slices.Collect(slices.Chunk(values, units)), order)
	return e.Initializer(param.Name, wire.ArrayOf(wire.F32, slices.Concat(rows...), 1, len(rows), units))
}
