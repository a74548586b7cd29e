package exporter

import (
	"errors"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

func writeCast(e *exporter, n *graph.Node, in []string) string {
	return e.Emit(n.Name, "Cast", in, wire.IntAttribute("to", int(wire.ElementOf(n.Element))))
}

// widened has an operation on integers computed in a type that every runtime has kernels for, and wrapped around afterwards.
func widened(write writer) writer {
	return func(e *exporter, n *graph.Node, in []string) string {
		element, wide := n.Inputs[len(n.Inputs)-1].Element, wire.I64
		if op, is := map[graph.Op]string{graph.Minimum: "And", graph.Maximum: "Or"}[n.Op]; is && element == graph.Bool {
			return e.Emit(n.Name, op, in)
		}
		switch {
		case n.Op == graph.ShiftLeft || n.Op == graph.ShiftRight:
			wide = wire.U64
		case element.Size() == 8 || element == graph.I32,
			element == graph.U32 && (n.Op == graph.Minimum || n.Op == graph.Maximum): // ONNX Runtime 1.24 orders such values wrongly as int64
			return write(e, n, in)
		}
		for slot, x := range n.Inputs {
			if n.Op != graph.Where || slot > 0 {
				in[slot] = e.cast(x.Name, in[slot], wide)
			}
		}
		twin := new(*n)
		twin.Element, e.shapes[twin] = wide.Integer(), e.shapes[n]
		return e.cast(n.Name, write(e, twin, in), wire.ElementOf(n.Element))
	}
}

func shift(direction string) writer {
	return func(e *exporter, n *graph.Node, in []string) string {
		if n.Element.IsSigned() {
			panics.Refuse(errors.New("ONNX shifts only unsigned integers"))
		}
		return e.Emit(n.Name, "BitShift", in, wire.TextAttribute("direction", direction))
	}
}

// writeRemainder spells that of floats, which ONNX has only with the sign of the dividend.
func writeRemainder(e *exporter, n *graph.Node, in []string) string {
	if n.Type().IsInteger() {
		return e.Emit(n.Name, "Mod", in)
	}
	op := func(name string, in ...string) string { return e.Helper(n.Name, name, in) }
	rest := e.Helper(n.Name, "Mod", in, wire.IntAttribute("fmod", 1))
	opposite := op("Less", op("Mul", op("Sign", rest), in[1]), e.Initializer(n.Name+".zero", wire.Scalar(wire.F32, 0)))
	return e.Emit(n.Name, "Where", []string{opposite, op("Add", rest, in[1]), rest})
}

// indexing writes an operation with computed indices, whose Axis is an attribute of some name.
func indexing(op, attribute string) writer {
	return func(e *exporter, n *graph.Node, in []string) string {
		if n.Inputs[1].Element != graph.I64 {
			in[1] = e.cast(n.Name, in[1], wire.I64)
		}
		return e.Emit(n.Name, op, in, wire.IntAttribute(attribute, n.Axis))
	}
}
