package engine

import (
	"math"

	"github.com/qatkit/qatkit/graph"
)

// canonicalNaN is the one NaN that an exact model gives. CPUs differ in the sign and payload of those that they make.
const canonicalNaN = 0x7fc00000

// canonicalizeNaNs rewrites the NaNs in the outputs of a run.
func (e *Engine) canonicalizeNaNs(w *worker, outputs []Tensor) {
	for i := range outputs {
		if values := outputs[i].Floats; mayGiveNaN(e.graph.Outputs[i].Node) && w.floats.HasNaN(values) {
			for j, v := range values {
				if math.IsNaN(float64(v)) {
					values[j] = math.Float32frombits(canonicalNaN)
				}
			}
		}
	}
}

// mayGiveNaN spares the usual outputs a search: floats that come from codes and are only moved are never NaN.
func mayGiveNaN(n *graph.Node) bool {
	for n.Op == graph.Reshape || n.Op == graph.Flatten || n.Op == graph.Transpose || n.Op == graph.PixelShuffle {
		n = n.Inputs[0]
	}
	fromCodes := (n.Op == graph.Dequantize || n.Op.Weighted()) && n.Inputs[0].Type().IsCodes()
	return n.Type().IsFloat() && !fromCodes
}
