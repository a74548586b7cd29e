package graph

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/qatkit/qatkit/graph/op"
)

// Kind names the operation of n together with what is fused into it: "conv_bn_relu".
func (n *Node) Kind() string {
	activation := "clip"
	switch {
	case n.Clip == nil:
		activation = ""
	case *n.Clip == *ReLU():
		activation = "relu"
	case *n.Clip == *ReLU6():
		activation = "relu6"
	}
	if n.Op == Clip {
		return activation
	}
	kind := string(n.Op)
	if n.Op.Weighted() && n.Normalizes() {
		kind += "_bn"
	}
	if activation != "" {
		kind += "_" + activation
	}
	return kind
}

// Module names n as PyTorch would, with all that is fused into it: "ConvBnReLU2d", "QuantizedAddReLU".
func (n *Node) Module() string {
	kind, name := n.Kind(), ""
	takesCodes := len(n.Inputs) > 0 && n.Inputs[0].Type().IsCodes() && n.Op != Dequantize
	if takesCodes && n.Op != Quantize {
		name = "Quantized"
	}
	if takesCodes && n.Clip == nil && specs[n.Op].clip == op.Fused && n.Type().rectifies() {
		kind += "_relu" // which has become the range of the codes
	}
	for word := range strings.SplitSeq(kind, "_") {
		name += cmp.Or(spellings[word], strings.ToUpper(word[:min(len(word), 1)])+word[min(len(word), 1):])
	}
	rank := n.Rank
	if n.Window != nil {
		rank = len(n.Window.Size)
	}
	if rank > 0 && n.Op != AddMM && n.Op != Linear {
		name += fmt.Sprint(rank, "d")
	}
	return name
}

var spellings = map[string]string{
	"addmm": "Linear", "observe": "FakeQuantize", "relu": "ReLU", "relu6": "ReLU6", "prelu": "PReLU", "silu": "SiLU", "gelu": "GELU",
	"elu": "ELU", "lstm": "LSTM", "gru": "GRU", "matmul": "MatMul",
}

// String prints the model, a layer to a line: its module and what that reads, its nominal shape, the bits
// of its weights (w) and of its result (a), and the scale of its result.
func (g *Graph) String() string {
	shapes, _ := g.Shapes(nil) // none if an input has no nominal shape
	flows := map[*Node]bool{}
	for _, out := range g.Outputs {
		flows[out.Node] = true
	}
	for _, n := range g.Nodes {
		for _, in := range n.Activations() {
			flows[in] = flows[in] || !n.holdsWeights()
		}
	}
	var rows [][4]string
	for _, n := range g.Nodes {
		if !flows[n] && (n.Op == Param || n.holdsWeights()) {
			continue
		}
		var operands []string
		for _, in := range n.Activations() {
			operands = append(operands, in.Name)
		}
		shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(shapes[n]), "[]"), " ", "x")
		rows = append(rows, [4]string{n.Name, n.Module() + "(" + strings.Join(operands, ", ") + ")", shape, n.precision()})
	}
	for _, out := range g.Outputs {
		rows = append(rows, [4]string{out.Name, "Output(" + out.Node.Name + ")"})
	}
	var widths [4]int
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows { // by hand, since every program that infers links this
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-*s  %-*s  %-*s  %s", widths[0], row[0], widths[1], row[1], widths[2], row[2], row[3]), " ") + "\n")
	}
	return text.String()
}

// holdsWeights reports whether n only passes a parameter on to its layer.
func (n *Node) holdsWeights() bool {
	return n.Op == Observe && n.Observer.Weight || n.Op == Transpose && (n.Inputs[0].Op == Param || n.Inputs[0].holdsWeights())
}

func (n *Node) precision() (text string) {
	if n.Op.HasWeights() {
		switch w := n.Inputs[SlotWeight]; {
		case w.Op == Transpose && w.Inputs[0].Op == Observe:
			text = fmt.Sprintf("w%d ", w.Inputs[0].Observer.Bits)
		case w.Op == Observe:
			text = fmt.Sprintf("w%d ", w.Observer.Bits)
		case w.Op == Param && w.Value.DType != F32:
			text = fmt.Sprintf("w%d ", cmp.Or(w.Value.Bits, 8*w.Value.DType.Size()))
		}
	}
	switch {
	case n.Op.Recurrent() && n.Bits > 0:
		return fmt.Sprintf("w%d", n.Bits)
	case n.Op != Observe:
		return text + n.Type().String()
	case len(n.Observer.Scales) == 0:
		return fmt.Sprintf("a%d no scale yet", n.Observer.Bits)
	}
	return n.Observer.Type().String()
}
