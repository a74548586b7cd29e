package eval

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// Encode gives an array in the form that a port takes. To a port of raw codes, integers are codes
// already, and floats are real values, which it quantizes. The result may share the array's memory.
func Encode(port engine.Port, a data.Array) (engine.Tensor, error) {
	values, integers := a.AsFloats(), a.Integer || a.Floats == nil
	lowest := map[graph.DType]float32{graph.I8: math.MinInt8}[port.Type]
	for i := 0; port.Codes != nil && i < len(values); i++ {
		if v := values[i]; v != v {
			return engine.Tensor{}, fmt.Errorf("input %q holds NaN at index %d", port.Name, i)
		} else if integers && (v < lowest || v > lowest+math.MaxUint8) {
			return engine.Tensor{}, fmt.Errorf("input %q takes %s codes, but is given the integer %v; real values must be floats", port.Name, port.Type, v)
		}
	}
	if integers {
		port.Codes = &quant.Params{Scale: 1, Zero: uint8(-lowest), Hi: math.MaxUint8}
	}
	return port.Encode(a.Shape, values), nil
}
