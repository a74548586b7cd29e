package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant/function"
)

// gates are the functions that exporters spell out as arithmetic.
var gates = []graph.Node{
	{Op: graph.SiLU}, {Op: graph.HardSwish}, {Op: graph.HardSigmoid, Attrs: graph.Attrs{Alpha: 1.0 / 6, Beta: 0.5}},
	{Op: graph.GELU}, {Op: graph.GELUTanh},
}

// gateDepth is the most operations, one after another, in which a gate is spelled.
const gateDepth = 9

// matchGate knows a gate by its values, since every exporter orders its factors in another way.
func matchGate(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Mul && n.Op != graph.Div {
		return nil
	}
	if gate := n.Inputs[1]; r.notes.Gates[n.Name] && gate.Op == graph.Dequantize && gate.Inputs[0].Op == graph.Quantize {
		n = r.on(n, n.Inputs[0], gate.Inputs[0].Inputs[0])
	}
	for x, depth := n, 0; depth < gateDepth && len(x.Inputs) > 0; depth++ {
		slot := slices.IndexFunc(x.Inputs, func(in *graph.Node) bool { return r.constants[in] == nil })
		if x = x.Input(max(slot, 0)); !slices.Equal(r.shapes[x], r.shapes[n]) {
			break
		}
		for _, gate := range gates {
			// Our own files spell out only what ONNX has no operator for.
			if f := function.All[function.Index(gate.Op)]; (r.notes.Version == 0 || f.ONNX.Name == "") && r.computes(n, x, f, gate.Attrs) {
				gate.Name, gate.Inputs = n.Name, []*graph.Node{x}
				return r.add(&gate)
			}
		}
	}
	return nil
}

// computes reports whether n is f(x), but for the rounding of its constants, from 2⁻⁶ to 2³² either side of 0.
func (r *rewriter) computes(n, x *graph.Node, f function.Function, attrs graph.Attrs) bool {
	for v := 0x1p-6; math.Abs(v) < 0x1p32; v *= -1.05 {
		want := f.At(v, float64(attrs.Alpha), float64(attrs.Beta))
		if !(math.Abs(r.valueAt(n, x, v, gateDepth)-want) <= 0x1p-20*max(math.Abs(want), 1)) {
			return false
		}
	}
	return true
}

// valueAt gives the value of n where x is v, or NaN if that does not decide it.
func (r *rewriter) valueAt(n, x *graph.Node, v float64, depth int) (y float64) {
	operand := func(slot int) float64 { return r.valueAt(n.Inputs[slot], x, v, depth-1) }
	switch f := function.Index(n.Op); {
	case n == x:
		return v
	case r.constants[n] != nil && r.constants[n].Len() == 1:
		return float64(r.constants[n].Floats()[0])
	case depth == 0 || f < 0 && n.Op != graph.Clip && !isArithmetic(n):
		return math.NaN()
	case f >= 0:
		y = function.All[f].At(operand(0), float64(n.Alpha), float64(n.Beta))
	case n.Op == graph.Clip:
		y = operand(0)
	default:
		a, b := operand(0), operand(1)
		y = map[graph.Op]float64{graph.Add: a + b, graph.Sub: a - b, graph.Mul: a * b, graph.Div: a / b}[n.Op]
	}
	lo, hi := n.Clip.Limits()
	return min(max(y, float64(lo)), float64(hi))
}
