// Package recurrent computes one time step of an LSTM or a GRU. Training and inference share it, so their bits agree.
package recurrent

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// Gates is the number of rows of Units floats that a step records for the backward pass: i, f, g and o for an LSTM.
// For a GRU they are r, z, n and the term that r multiplies, or with ResetFirst that product.
const Gates = 4

// Cell is a layer with its weights packed. Any number of goroutines may step it at once.
type Cell struct {
	Units int

	lstm, resetFirst bool
	// late holds the weights that must wait for the reset gate, and early all others.
	early, late   product
	matrices      *pass.Matrices
	add           func(x, row []float32)
	sigmoid, tanh func(dst, src []float32, alpha, beta float32)
}

// product is some rows of the weights, transposed, as floats or as codes.
type product struct {
	floats, scales, bias []float32
	codes                []int8
}

// Quantize quantizes each row of weights symmetrically, with the scale from its largest magnitude.
func Quantize(w *graph.Tensor, bits int) *graph.Tensor {
	codes, limit := &graph.Tensor{DType: graph.I8, Shape: slices.Clone(w.Shape), Bits: bits}, quant.WeightLimit(bits)
	for row := range slices.Chunk(w.Floats, w.Shape[1]) {
		scale := max(largest(row)/float32(limit), quant.MinScale)
		codes.Scales = append(codes.Scales, scale)
		for _, v := range row {
			codes.Int8s = append(codes.Int8s, quant.QuantizeWeight(v, scale, limit))
		}
	}
	return codes
}

// Dequantize undoes Quantize.
func Dequantize(codes *graph.Tensor) []float32 {
	values := make([]float32, len(codes.Int8s))
	for i, code := range codes.Int8s {
		values[i] = float32(code) * codes.Scales[i/codes.Shape[1]]
	}
	return values
}

// largest gives the largest magnitude. Those of floats have the order of their bits.
func largest(x []float32) float32 {
	var bits uint32
	for _, v := range x {
		bits = max(bits, math.Float32bits(v)&math.MaxInt32)
	}
	return math.Float32frombits(bits)
}

// Pack gives the cell of a node whose shapes have been checked, with the present values of its parameters.
func Pack(n *graph.Node, isa kernels.ISA) *Cell {
	w, functions := n.Inputs[graph.SlotRecurrentWeight].Value, pass.FunctionsFor(isa).Kernels
	if n.Bits > 0 && w.DType.IsFloat() {
		w = Quantize(w, n.Bits)
	}
	c := &Cell{
		Units: w.Shape[1], lstm: n.Op == graph.LSTM, resetFirst: n.Op == graph.GRU && n.ResetFirst,
		matrices: pass.MatricesFor(isa), add: pass.RowsFor(isa).AddRow,
		sigmoid: functions[function.Index(graph.Sigmoid)], tanh: functions[function.Index(graph.Tanh)],
	}
	bias, early := make([]float32, w.Shape[0]), w.Shape[0]
	if b := n.Input(graph.SlotRecurrentBias); b != nil {
		copy(bias, b.Value.Floats)
	}
	if c.resetFirst {
		early -= c.Units
		c.late = pack(w, bias, early, w.Shape[0])
	}
	c.early = pack(w, bias, 0, early)
	return c
}

func pack(w *graph.Tensor, bias []float32, from, to int) product {
	p, depth := product{bias: bias[from:to]}, w.Shape[1]
	matrix := kernels.Conv{Out: to - from, In: depth, Groups: 1}
	if w.DType.IsFloat() {
		p.floats = kernels.Aligned[float32]((to - from) * depth)
		kernels.ToKernelOrder(matrix, p.floats, w.Floats[from*depth:to*depth])
	} else {
		p.codes, p.scales = kernels.Aligned[int8]((to-from)*depth), slices.Clone(w.Scales[from:to])
		kernels.ToKernelOrder(matrix, p.codes, w.Int8s[from*depth:to*depth])
	}
	return p
}

// multiply rounds h to int8, at the scale of its largest value, if the weights are codes.
func (c *Cell) multiply(dst []float32, p *product, h, room []float32) {
	if dst = dst[:len(p.bias)]; p.codes == nil {
		c.matrices.MultiplyRow(dst, h, p.floats, len(h), len(dst))
	} else {
		codes, scale := rawbytes.View[int32](room[:len(h)]), max(largest(h)/math.MaxInt8, quant.MinScale)
		for i, v := range h {
			codes[i] = int32(quant.QuantizeWeight(v, scale, math.MaxInt8))
		}
		c.matrices.MultiplyCodes(dst, codes, p.codes, p.scales, scale)
	}
	c.add(dst, p.bias)
}

// Step gives the next state, from the last one and the product of the input weights with one input.
func (c *Cell) Step(next, record, state, x []float32) {
	units := c.Units
	h, gate := state[:units], func(i int) []float32 { return record[i*units:][:units] }
	c.multiply(record, &c.early, h, next)
	if c.lstm {
		c.add(record[:4*units], x[:4*units])
		in, forget, fresh, out, cell := gate(0), gate(1), gate(2), gate(3), next[units:][:units]
		c.sigmoid(record[:2*units], record[:2*units], 0, 0)
		c.tanh(fresh, fresh, 0, 0)
		c.sigmoid(out, out, 0, 0)
		for i, old := range state[units:][:units] {
			cell[i] = float32(forget[i]*old) + float32(in[i]*fresh[i])
		}
		c.tanh(next[:units], cell, 0, 0)
		for i, o := range out {
			next[i] *= o
		}
		return
	}
	c.add(record[:2*units], x[:2*units])
	c.sigmoid(record[:2*units], record[:2*units], 0, 0)
	reset, update, fresh, kept := gate(0), gate(1), gate(2), gate(3)
	if c.resetFirst {
		for i, r := range reset {
			kept[i] = r * h[i]
		}
		c.multiply(fresh, &c.late, kept, next)
	} else {
		for i, r := range reset {
			kept[i], fresh[i] = fresh[i], r*fresh[i]
		}
	}
	c.add(fresh, x[2*units:][:units])
	c.tanh(fresh, fresh, 0, 0)
	for i, n := range fresh {
		next[i] = n + float32(update[i]*(h[i]-n))
	}
}
