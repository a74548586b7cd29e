package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// rnn is an LSTM or a GRU. Its gradient passes straight through the rounding of the weights and of the state.
type rnn struct {
	*Unit
	cell    *recurrent.Cell
	version int // the model's version when the cell was packed
	// inputWidth is the width of a step's projected input, and stateWidth that of h, or of h and c.
	batchSize, seqLen, inputWidth, stateWidth int
	// saved holds the gate activations of each step, for the backward pass.
	saved []float32
}

func newRNN(u *Unit) (operation, error) {
	s := &rnn{Unit: u, batchSize: u.Out.Shape[0], stateWidth: u.Out.Shape[1], seqLen: u.Out.Shape[2], inputWidth: u.In[0].Shape[1]}
	s.saved = make([]float32, s.batchSize*s.seqLen*recurrent.Gates*(s.inputWidth-s.stateWidth)/2) // which is the number of units
	u.savesInputs = true
	return s, nil
}

func (s *rnn) savedAt(at int) []float32 {
	return s.saved[at*recurrent.Gates*s.cell.Units:][:recurrent.Gates*s.cell.Units]
}

// previousState gives the state that enters a step: an initial state, or the result of the step before. It indexes
// their gradients in the same way.
func (s *rnn) previousState(at int, first, results []float32) []float32 {
	if at%s.seqLen == 0 {
		return first[at/s.seqLen*s.stateWidth%len(first):][:s.stateWidth]
	}
	return results[(at-1)*s.stateWidth:][:s.stateWidth]
}

func (s *rnn) forward(y []float32, x [][]float32) {
	if s.version != s.model.version {
		s.cell, s.version = recurrent.Pack(s.Node, s.isa()), s.model.version
	}
	s.model.loop.For(s.batchSize, 1, func(p pass.Part) {
		for at := p.Lo * s.seqLen; at < p.Hi*s.seqLen; at++ {
			s.cell.Step(y[at*s.stateWidth:], s.savedAt(at), s.previousState(at, x[graph.SlotState], y), x[graph.SlotX][at*s.inputWidth:])
		}
	})
}

func (s *rnn) backward(dx [][]float32, dy []float32, x [][]float32, y []float32) {
	m, count, units, weights := s.model, s.batchSize*s.seqLen, s.cell.Units, s.weights()
	// The gradients of the input, of the product of the weights with the state, and of each sample's first state.
	dInput, dProduct, dFirst := m.tempFloats(count*s.inputWidth), m.tempFloats(count*s.inputWidth), m.tempFloats(s.batchSize*s.stateWidth)
	clear(dFirst.data)
	m.loop.For(s.batchSize, 1, func(p pass.Part) {
		b := cellBackward{pass.MatricesFor(s.isa()), weights, units, make([]float32, units)}
		for at := p.Hi*s.seqLen - 1; at >= p.Lo*s.seqLen; at-- {
			di, dp := dInput.data[at*s.inputWidth:][:s.inputWidth], dProduct.data[at*s.inputWidth:][:s.inputWidth]
			state, dState, dNext := s.previousState(at, x[graph.SlotState], y), s.previousState(at, dFirst.data, dy), dy[at*s.stateWidth:]
			if s.Node.Op == graph.LSTM {
				b.lstm(dp, dState, dNext, s.savedAt(at), state, y[at*s.stateWidth:], pass.FunctionsFor(s.isa()))
				copy(di, dp)
			} else {
				b.gru(di, dp, dState, dNext, s.savedAt(at), state, s.Node.ResetFirst)
			}
		}
	})
	copy(dx[graph.SlotX], dInput.data)
	if first := dx[graph.SlotState]; first != nil {
		clear(first)
		for term := range slices.Chunk(dFirst.data, len(first)) { // one initial state may be broadcast over the batch
			m.addTo(first, term)
		}
	}
	s.parameterGradients(dProduct.data, x[graph.SlotState], y)
	dInput.release(&m.memory)
	dProduct.release(&m.memory)
	dFirst.release(&m.memory)
}

// weights gives the weights as the forward pass used them: fake-quantized, if the layer is quantized.
func (s *rnn) weights() []float32 {
	w := s.Node.Inputs[graph.SlotRecurrentWeight].Value
	if s.Node.Bits == 0 {
		return w.Floats
	}
	return recurrent.Dequantize(recurrent.Quantize(w, s.Node.Bits))
}

// parameterGradients adds to the gradients of the weights and the bias.
func (s *rnn) parameterGradients(dProduct, first, y []float32) {
	m, count, units := s.model, s.batchSize*s.seqLen, s.cell.Units
	if bias := s.param(graph.SlotRecurrentBias); bias.Trainable() {
		pass.MatricesFor(s.isa()).SumColumns(bias.Gradient(), dProduct, s.inputWidth)
	}
	weights := s.param(graph.SlotRecurrentWeight)
	if !weights.Trainable() {
		return
	}
	byGate, operands, term := m.tempFloats(len(dProduct)), m.tempFloats(count*units), m.tempFloats(s.inputWidth*units)
	m.floats.Transpose(byGate.data, dProduct, 1, count, s.inputWidth)
	for gate := range s.inputWidth / units {
		for at := range count {
			operand := s.previousState(at, first, y)
			if s.Node.Op == graph.GRU && s.Node.ResetFirst && gate == 2 {
				operand = s.savedAt(at)[3*units:]
			}
			copy(operands.data[at*units:][:units], operand)
		}
		m.loop.For(units, 16, func(p pass.Part) {
			row := gate*units + p.Lo
			pass.MatricesFor(s.isa()).Multiply(term.data[row*units:][:(p.Hi-p.Lo)*units], byGate.data[row*count:], operands.data, units)
		})
	}
	m.addTo(weights.Gradient(), term.data)
	byGate.release(&m.memory)
	operands.release(&m.memory)
	term.release(&m.memory)
}

// cellBackward backpropagates through one time step. Its methods add to dState.
type cellBackward struct {
	*pass.Matrices
	weights []float32
	units   int
	room    []float32
}

// stateGradient backpropagates through the recurrent weights of the gates in [from, to).
func (b cellBackward) stateGradient(dProduct []float32, from, to int) []float32 {
	b.MultiplyRow(b.room, dProduct[from*b.units:], b.weights[from*b.units*b.units:], (to-from)*b.units, b.units)
	return b.room
}

func sigmoidSlope(y float32) float32 { return y * (1 - y) }

func tanhSlope(y float32) float32 { return 1 - float32(y*y) }

func (b cellBackward) lstm(dGates, dState, dNext, saved, state, next []float32, functions *pass.Functions) {
	n := b.units
	functions.Kernels[function.Index(graph.Tanh)](b.room, next[n:2*n], 0, 0)
	for u, tanhCell := range b.room {
		in, forget, fresh, out := saved[u], saved[n+u], saved[2*n+u], saved[3*n+u]
		dCell := dNext[n+u] + float32(dNext[u]*out*tanhSlope(tanhCell))
		dGates[u], dGates[n+u] = dCell*fresh*sigmoidSlope(in), dCell*state[n+u]*sigmoidSlope(forget)
		dGates[2*n+u], dGates[3*n+u] = dCell*in*tanhSlope(fresh), dNext[u]*tanhCell*sigmoidSlope(out)
		dState[n+u] += float32(dCell * forget)
	}
	for u, d := range b.stateGradient(dGates, 0, 4) {
		dState[u] += d
	}
}

func (b cellBackward) gru(dInput, dProduct, dState, dNext, saved, state []float32, resetFirst bool) {
	n, gates := b.units, 3
	for u, h := range state {
		update, fresh := saved[n+u], saved[2*n+u]
		dInput[n+u], dInput[2*n+u] = dNext[u]*(h-fresh)*sigmoidSlope(update), dNext[u]*(1-update)*tanhSlope(fresh)
		dState[u] += float32(dNext[u] * update)
	}
	if copy(dProduct, dInput); resetFirst {
		gates = 2
		b.stateGradient(dProduct, 2, 3)
	}
	for u, reset := range saved[:n] {
		if resetFirst {
			dInput[u] = b.room[u] * state[u] * sigmoidSlope(reset)
			dState[u] += float32(b.room[u] * reset)
		} else {
			dInput[u] = dInput[2*n+u] * saved[3*n+u] * sigmoidSlope(reset)
			dProduct[2*n+u] *= reset
		}
		dProduct[u] = dInput[u]
	}
	for u, d := range b.stateGradient(dProduct, 0, gates) {
		dState[u] += d
	}
}
