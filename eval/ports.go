package eval

import (
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/quant"
)

// Encode converts an array to the type of a model's input. For a quantized input, integers are taken as codes and floats
// are quantized. The result may share the array's memory.
func Encode(port engine.Port, a data.Array) (engine.Tensor, error) {
	if port.IsInteger() && len(a.Int64s) > 0 {
		if at := slices.IndexFunc(a.Int64s, func(v int64) bool { return v < 0 }); at >= 0 && (a.Type == graph.U64) != (port.Type == graph.U64) {
			return engine.Tensor{}, fmt.Errorf("input %q is of %s, which cannot hold the value at index %d", port.Name, port.Type, at)
		}
		return engine.Tensor{Shape: a.Shape, Int64s: a.Int64s}, nil
	}
	converted := int64(len(a.Uint8s) + len(a.Int8s) + len(a.Int64s))
	bytes := 4 * converted
	if port.Codes != nil {
		bytes += converted + int64(len(a.Floats))
	}
	if err := memory.Check("an input", bytes); err != nil {
		return engine.Tensor{}, err
	}
	values, integers := a.AsFloats(), a.Integer || a.Floats == nil
	lowest := map[graph.DType]float32{graph.I8: math.MinInt8}[port.Type]
	for i := 0; port.Codes != nil && i < len(values); i++ {
		if v := values[i]; v != v {
			return engine.Tensor{}, fmt.Errorf("input %q holds NaN at index %d", port.Name, i)
		} else if integers && (v < lowest || v > lowest+math.MaxUint8) {
			return engine.Tensor{}, fmt.Errorf("input %q takes %s codes, but is given the integer %v; real values must be floats", port.Name, port.Type, v)
		}
	}
	if integers && port.Codes != nil {
		port.Codes = &quant.Params{Scale: 1, Zero: uint8(-lowest), Hi: math.MaxUint8}
	}
	return port.Encode(a.Shape, values), nil
}
