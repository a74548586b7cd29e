package importer

import (
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
)

func recurrent(op graph.Op) builder {
	return func(c *call) *value {
		return (&sequence{call: c, kind: op, order: wire.GateOrder[op]}).build()
	}
}

// sequence is an LSTM or a GRU while it is translated. Each direction is a linear layer and a recurrent one.
type sequence struct {
	*call
	kind  graph.Op
	order []int
	units int
}

// The inputs of both operators, after the sequence.
const (
	inputWeights = 1 + iota
	stateWeights
	biases
	lengths
	firstH
	firstC
	peepholes
)

func (s *sequence) build() *value {
	x, backward := s.in[0], map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[s.text("direction", "forward")]
	batchFirst := s.integer("layout", 0) != 0
	s.check(len(backward))
	x = s.transpose(x, map[bool][]int{true: {0, 2, 1}, false: {1, 2, 0}}[batchFirst]...)
	if v := s.input(lengths); v != nil && !allAre(v, x.shape[2]) {
		refusef("sequences of different lengths are not supported; export it without packing them")
	}
	// The results are gathered batch first: (N, T, directions, H), and (N, directions, H) for each part of the last state.
	var all []*value
	last := make([][]*value, len(s.order)-2)
	for direction, flipped := range backward {
		states := s.run(x, direction, flipped, batchFirst)
		final := s.slice(states, 2, -1, graph.ToEnd)
		for part := range last {
			last[part] = append(last[part], s.transpose(s.slice(final, 1, part*s.units, (part+1)*s.units), 0, 2, 1))
		}
		h := s.slice(states, 1, 0, s.units)
		if flipped {
			h = s.flip(h, 2)
		}
		all = append(all, s.op("Unsqueeze", s.transpose(h, 0, 2, 1), []int{2}))
	}
	y := s.concat(2, all...)
	for _, parts := range last {
		if s.more = append(s.more, s.concat(1, parts...)); !batchFirst {
			s.more[len(s.more)-1] = s.transpose(s.more[len(s.more)-1], 1, 0, 2)
		}
	}
	if !batchFirst {
		return s.transpose(y, 1, 2, 0, 3)
	}
	return y
}

// allAre reports whether every element of v is known to be a size.
func allAre(v *value, e size.Expr) bool {
	v = v.compact()
	for i := 0; v.isConstant() && i < v.known.Len(); i++ {
		if !v.at(i).Same(e) {
			return false
		}
	}
	return v.isConstant()
}

func (s *sequence) check(directions int) {
	w, r, gates := s.in[inputWeights].shape.Ints(), s.in[stateWeights].shape.Ints(), len(s.order)
	usual := slices.Repeat([]string{"sigmoid", "tanh", "tanh"}[:gates-1], directions)
	stated := s.attribute("activations").GetTexts()
	switch {
	case len(stated) > 0 && !slices.EqualFunc(stated, usual, func(a []byte, b string) bool { return strings.EqualFold(string(a), b) }),
		s.attribute("clip") != nil, s.integer("input_forget", 0) != 0:
		refusef("only the usual gates are supported: sigmoid and tanh, with no clip and no coupling")
	case s.in[0].rank() != 3 || len(w) != 3 || len(r) != 3 || r[2] < 1 || r[0] != directions || !slices.Equal(w[:2], r[:2]) || r[1] != gates*r[2]:
		refusef("weights of shapes %v and %v do not fit its input %v and its direction", w, r, s.in[0].shape.Ints())
	}
	if p := s.input(peepholes); p != nil {
		if number, is := p.uniform(); !is || number != 0 {
			refusef("peepholes are not supported")
		}
	}
	s.units = r[2]
}

// gates gives some rows of one direction of an input, in the graph's order of gates.
func (s *sequence) gates(slot, direction, from int) *value {
	if s.input(slot) == nil {
		return nil
	}
	own := s.op("Gather", s.in[slot], constant(wire.Scalar(wire.I64, float64(direction))))
	return s.op("Gather", own, s.rows(from))
}

func (s *sequence) rows(from int) (rows []int) {
	for _, gate := range s.order {
		rows = append(rows, wire.Sequence(from+gate*s.units, from+(gate+1)*s.units)...)
	}
	return rows
}

// run gives the states of one direction, in the order in which it meets them.
func (s *sequence) run(x *value, direction int, flipped, batchFirst bool) *value {
	layer := *s.call
	if direction > 0 {
		layer.name += ".reverse"
	}
	learned := func(slot, from int) *value {
		if v := s.gates(slot, direction, from); v != nil {
			return layer.trainable(v, "weight", nil)
		}
		return nil
	}
	if !s.notes.Spelled[s.name] { // in our own files the input weights only put the gates in ONNX's order
		weights, bias := s.gates(inputWeights, direction, 0), learned(biases, 0)
		x = layer.helper("input").linear(x, weights, true, 1, bias)
	}
	if flipped {
		x = s.flip(x, 2)
	}
	var state []*value
	for _, first := range []*value{s.input(firstH), s.input(firstC)}[:len(s.order)-2] {
		if first != nil {
			state = append(state, s.op("Gather", first, constant(wire.Scalar(wire.I64, float64(direction))), wire.IntAttribute("axis", int(wire.Truth(batchFirst)))))
		} else if state = append(state, constant(wire.ArrayOf(wire.F32, make([]float32, s.units), 1, s.units))); s.input(firstH) != s.input(firstC) {
			state[len(state)-1] = s.op("Expand", state[len(state)-1], size.Shape{x.shape[0], one})
		}
	}
	attrs := graph.Attrs{ResetFirst: s.kind == graph.GRU && s.integer("linear_before_reset", 0) == 0}
	operands := []*value{x, s.concat(1, state...), learned(stateWeights, 0), learned(biases, len(s.order)*s.units)}
	if codes := s.storedCodes(s.constants[operands[graph.SlotRecurrentWeight].node]); codes != nil {
		operands[graph.SlotRecurrentWeight].node, attrs.Bits = s.graph.Add(&graph.Node{Op: graph.Param, Value: codes}), codes.Bits
	}
	return layer.compute(s.kind, attrs, operands...)
}

// storedCodes gives the codes of state weights, if one of our own files notes their scales, and otherwise nil.
func (s *sequence) storedCodes(weights *wire.Array) *graph.Tensor {
	scales, bits := s.notes.Scales[s.name], s.notes.Bits[s.name]
	if len(scales) != weights.Shape[0] {
		return nil
	}
	codes := &graph.Tensor{DType: graph.I8, Shape: weights.Shape, Bits: bits, Scales: scales}
	for i, w := range weights.Floats() {
		codes.Int8s = append(codes.Int8s, quant.QuantizeWeight(w, scales[i/s.units], math.MaxInt8))
	}
	return codes
}
