package runner

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
)

// Encode gives an array in the form that a port takes. To a port of raw codes, integers are codes
// already, and floats are real values, which it quantizes. The result may share the array's memory.
func Encode(port engine.Port, a data.Array) (engine.Tensor, error) {
	t, values := engine.Tensor{Shape: a.Shape}, a.AsFloats()
	if port.Codes == nil {
		t.Floats = values
		return t, nil
	}
	var lowest float32
	if port.Type == graph.I8 {
		lowest = math.MinInt8
	}
	codes := make([]uint8, len(values))
	for i, v := range values {
		switch {
		case v != v:
			return t, fmt.Errorf("input %q holds NaN at index %d", port.Name, i)
		case !a.Integer && a.Floats != nil:
			codes[i] = port.Codes.Quantize(v)
		case v < lowest || v > lowest+math.MaxUint8:
			return t, fmt.Errorf("input %q takes %s codes, but is given the integer %v; real values must be floats", port.Name, port.Type, v)
		default:
			codes[i] = uint8(v - lowest)
		}
	}
	if port.Type == graph.U8 {
		t.Uint8s = codes
		return t, nil
	}
	t.Int8s = make([]int8, len(codes))
	for i, code := range codes {
		t.Int8s[i] = int8(code ^ 0x80)
	}
	return t, nil
}
