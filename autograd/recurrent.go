package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// sequence is an LSTM or a GRU. Its gradient passes straight through the rounding of the weights and of the state.
type sequence struct {
	*Unit
	cell    *recurrent.Cell
	version int // of the model when the cell was packed
	// samples sequences of so many steps take inputs floats a step, and have a state of width floats.
	samples, steps, inputs, width int
	// records holds what each step has left for the backward pass.
	records []float32
}

func newSequence(u *Unit) (operation, error) {
	s := &sequence{Unit: u, samples: u.Out.Shape[0], width: u.Out.Shape[1], steps: u.Out.Shape[2], inputs: u.In[0].Shape[1]}
	s.records = make([]float32, s.samples*s.steps*recurrent.Gates*(s.inputs-s.width)/2) // which is the number of units
	return s, nil
}

func (s *sequence) record(at int) []float32 {
	return s.records[at*recurrent.Gates*s.cell.Units:][:recurrent.Gates*s.cell.Units]
}

// before gives the place of the state ahead of a step, among the first states or the results, or their gradients.
func (s *sequence) before(at int, first, results []float32) []float32 {
	if at%s.steps == 0 {
		return first[at/s.steps*s.width%len(first):][:s.width]
	}
	return results[(at-1)*s.width:][:s.width]
}

func (s *sequence) forward(y []float32, x [][]float32) {
	if s.version != s.Model.Version {
		s.cell, s.version = recurrent.Pack(s.Node, s.isa()), s.Model.Version
	}
	s.Model.loop.For(s.samples, 1, func(p pass.Part) {
		for at := p.Lo * s.steps; at < p.Hi*s.steps; at++ {
			s.cell.Step(y[at*s.width:], s.record(at), s.before(at, x[graph.SlotState], y), x[graph.SlotX][at*s.inputs:])
		}
	})
}

func (s *sequence) backward(dx [][]float32, dy []float32, x [][]float32, y []float32) {
	m, count, units, weights := s.Model, s.samples*s.steps, s.cell.Units, s.weights()
	// The gradients of the input, of the product of the weights with the state, and of each sample's first state.
	dInput, dProduct, dFirst := m.BorrowFloats(count*s.inputs), m.BorrowFloats(count*s.inputs), m.BorrowFloats(s.samples*s.width)
	clear(dFirst.Data)
	m.loop.For(s.samples, 1, func(p pass.Part) {
		b := backstep{pass.MatricesFor(s.isa()), weights, units, make([]float32, units)}
		for at := p.Hi*s.steps - 1; at >= p.Lo*s.steps; at-- {
			di, dp := dInput.Data[at*s.inputs:][:s.inputs], dProduct.Data[at*s.inputs:][:s.inputs]
			state, dState, dNext := s.before(at, x[graph.SlotState], y), s.before(at, dFirst.Data, dy), dy[at*s.width:]
			if s.Node.Op == graph.LSTM {
				b.lstm(dp, dState, dNext, s.record(at), state, y[at*s.width:], pass.FunctionsFor(s.isa()))
				copy(di, dp)
			} else {
				b.gru(di, dp, dState, dNext, s.record(at), state, s.Node.ResetFirst)
			}
		}
	})
	copy(dx[graph.SlotX], dInput.Data)
	if first := dx[graph.SlotState]; first != nil {
		clear(first)
		for term := range slices.Chunk(dFirst.Data, len(first)) { // all samples may have had one
			m.AddTo(first, term)
		}
	}
	s.learn(dProduct.Data, x[graph.SlotState], y)
	dInput.Release(&m.Memory)
	dProduct.Release(&m.Memory)
	dFirst.Release(&m.Memory)
}

// weights gives those that the forward pass multiplied by.
func (s *sequence) weights() []float32 {
	w := s.Node.Inputs[graph.SlotRecurrentWeight].Value
	if s.Node.Bits == 0 {
		return w.Floats
	}
	return recurrent.Dequantize(recurrent.Quantize(w, s.Node.Bits))
}

// learn adds to the gradients of the weights and the bias.
func (s *sequence) learn(dProduct, first, y []float32) {
	m, count, units := s.Model, s.samples*s.steps, s.cell.Units
	if bias := s.Param(graph.SlotRecurrentBias); bias.Trainable() {
		pass.MatricesFor(s.isa()).SumColumns(bias.Gradient(), dProduct, s.inputs)
	}
	weights := s.Param(graph.SlotRecurrentWeight)
	if !weights.Trainable() {
		return
	}
	byGate, operands, term := m.BorrowFloats(len(dProduct)), m.BorrowFloats(count*units), m.BorrowFloats(s.inputs*units)
	m.Floats.Transpose(byGate.Data, dProduct, 1, count, s.inputs)
	for gate := range s.inputs / units {
		for at := range count {
			operand := s.before(at, first, y)
			if s.Node.Op == graph.GRU && s.Node.ResetFirst && gate == 2 {
				operand = s.record(at)[3*units:]
			}
			copy(operands.Data[at*units:][:units], operand)
		}
		m.loop.For(units, 16, func(p pass.Part) {
			row := gate*units + p.Lo
			pass.MatricesFor(s.isa()).Multiply(term.Data[row*units:][:(p.Hi-p.Lo)*units], byGate.Data[row*count:], operands.Data, units)
		})
	}
	m.AddTo(weights.Gradient(), term.Data)
	byGate.Release(&m.Memory)
	operands.Release(&m.Memory)
	term.Release(&m.Memory)
}

// backstep takes gradients back through one step. Its methods add to dState.
type backstep struct {
	*pass.Matrices
	weights []float32
	units   int
	room    []float32
}

// through gives the gradient of what some gates' weights were multiplied by.
func (b backstep) through(dProduct []float32, from, to int) []float32 {
	b.MultiplyRow(b.room, dProduct[from*b.units:], b.weights[from*b.units*b.units:], (to-from)*b.units, b.units)
	return b.room
}

func sigmoidSlope(y float32) float32 { return y * (1 - y) }

func tanhSlope(y float32) float32 { return 1 - float32(y*y) }

func (b backstep) lstm(dGates, dState, dNext, record, state, next []float32, functions *pass.Functions) {
	n := b.units
	functions.Kernels[function.Index(graph.Tanh)](b.room, next[n:2*n], 0, 0)
	for u, squashed := range b.room {
		in, forget, fresh, out := record[u], record[n+u], record[2*n+u], record[3*n+u]
		dCell := dNext[n+u] + float32(dNext[u]*out*tanhSlope(squashed))
		dGates[u], dGates[n+u] = dCell*fresh*sigmoidSlope(in), dCell*state[n+u]*sigmoidSlope(forget)
		dGates[2*n+u], dGates[3*n+u] = dCell*in*tanhSlope(fresh), dNext[u]*squashed*sigmoidSlope(out)
		dState[n+u] += float32(dCell * forget)
	}
	for u, d := range b.through(dGates, 0, 4) {
		dState[u] += d
	}
}

func (b backstep) gru(dInput, dProduct, dState, dNext, record, state []float32, resetFirst bool) {
	n, gates := b.units, 3
	for u, h := range state {
		update, fresh := record[n+u], record[2*n+u]
		dInput[n+u], dInput[2*n+u] = dNext[u]*(h-fresh)*sigmoidSlope(update), dNext[u]*(1-update)*tanhSlope(fresh)
		dState[u] += float32(dNext[u] * update)
	}
	if copy(dProduct, dInput); resetFirst {
		gates = 2
		b.through(dProduct, 2, 3)
	}
	for u, reset := range record[:n] {
		if resetFirst {
			dInput[u] = b.room[u] * state[u] * sigmoidSlope(reset)
			dState[u] += float32(b.room[u] * reset)
		} else {
			dInput[u] = dInput[2*n+u] * record[3*n+u] * sigmoidSlope(reset)
			dProduct[2*n+u] *= reset
		}
		dProduct[u] = dInput[u]
	}
	for u, d := range b.through(dProduct, 0, gates) {
		dState[u] += d
	}
}
