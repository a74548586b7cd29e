package engine

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
	i8 "github.com/qatkit/qatkit/kernels/int8"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

var (
	floatFunctions = map[graph.Op]func(p *f32.Passes, dst, a, b []float32, s kernels.Shape, clip *graph.Bounds){
		graph.Add: (*f32.Passes).Add, graph.Sub: (*f32.Passes).Sub, graph.Mul: (*f32.Passes).Mul, graph.Div: (*f32.Passes).Div,
	}
	codeFunctions = map[graph.Op]func(p *i8.Passes, dst []uint8, a, b i8.Operand, s kernels.Shape, out quant.Params){
		graph.Add: (*i8.Passes).Add, graph.Sub: (*i8.Passes).Sub, graph.Mul: (*i8.Passes).Mul,
	}
)

func lowerBinary(p *planner, in []value, shape []int) value {
	n := p.unit.node
	operands := []value{withRank(in[0], len(shape)), withRank(in[1], len(shape))}
	// The lead is the operand whose layout the result takes: the larger, or else the one that varies.
	lead := 0
	if a, b := in[0].count(), in[1].count(); b > a || b == a && in[0].buffer.home != inArena && in[1].buffer.home != inModel {
		lead = 1
	}
	operands[lead] = p.compact(p.expand(operands[lead], shape))
	var batch kernels.Shape
	operands[lead], operands[1-lead], batch = p.align(operands[lead], operands[1-lead])

	a, b, y := operands[0], operands[1], fresh(shape, operands[lead].layout, n.Type())
	onFloats, onCodes := floatFunctions[n.Op], codeFunctions[n.Op]
	p.emit(p.pass(string(n.Op)), func(w *worker) {
		if y.IsFloat() {
			onFloats(w.floats, floats(y.bytes()), floats(a.bytes()), floats(b.bytes()), batch, n.Clip)
			return
		}
		first, second := i8.Operand{Codes: a.bytes(), Params: *a.Codes}, i8.Operand{Codes: b.bytes(), Params: *b.Codes}
		onCodes(w.codes, y.bytes(), first, second, batch, resultCodes(n))
	}, y, a, b)
	p.mayOverwrite(a, b)
	p.mayOverwrite(b, a)
	return y
}

func withRank(v value, rank int) value {
	return v.view(append(slices.Repeat([]int{1}, rank-len(v.shape)), v.shape...), v.layout)
}

// expand broadcasts v to a shape of the same rank, as a view with zero strides.
func (p *planner) expand(v value, shape []int) value {
	if slices.Equal(v.shape, shape) {
		return v
	}
	v, axes := p.split(v)
	for axis, size := range shape {
		if v.shape[axis] != size {
			axes[axis] = []digit{{size, 0}}
		}
	}
	return v.view(shape, join(v.layout.offset, axes...))
}

// shortSample is the length below which finding an operand's place for each sample costs more than writing it out.
const shortSample = 32

// align lays out an operand so that a kernel can walk it beside the whole one, and gives the shape
// by which that kernel repeats it. An operand that no such shape describes is written out in full.
func (p *planner) align(whole, other value) (_, _ value, _ kernels.Shape) {
	flat := kernels.Shape{Batch: 1, Pixels: whole.count(), Channels: 1}
	if other.count() == 1 {
		return whole, other, flat
	}
	if other.count() < whole.count() {
		o := whole.layout.order(whole.shape)
		if batch, ok := repetition(o, other.shape, whole.shape); ok && (batch.Batch == 1 || batch.Pixels*batch.Channels >= shortSample) {
			return p.conform(whole, o.layout(whole.shape)), p.conform(other, o.layout(other.shape)), batch
		}
	}
	return whole, p.conform(p.expand(other, whole.shape), whole.layout), flat
}

// repetition reads the axes in memory order as a batch, then pixels along which the part repeats,
// and then channels.
func repetition(o order, part, whole []int) (s kernels.Shape, ok bool) {
	s = kernels.Shape{Batch: 1, Pixels: 1, Channels: 1}
	for _, axis := range o {
		switch size := whole[axis]; {
		case part[axis] != size && s.Channels > 1:
			return s, false
		case part[axis] != size:
			s.Pixels *= size
		case s.Pixels > 1:
			s.Channels *= size
		default:
			s.Batch *= size
		}
	}
	return s, true
}

// alike has all operands written out in full, in the layout of the largest, and gives a new result in that layout too.
func (p *planner) alike(in []value, shape []int) (y value, operands []value) {
	lead := slices.MaxFunc(in, func(a, b value) int { return a.count() - b.count() })
	l := p.orderFor(p.expand(withRank(lead, len(shape)), shape)).layout(shape)
	for _, v := range in {
		operands = append(operands, p.conform(p.expand(withRank(v, len(shape)), shape), l))
	}
	return fresh(shape, l, p.unit.node.Type()), operands
}

// eachAlike adds a step that works on ranges of values that are alike.
func (p *planner) eachAlike(name string, y value, operands []value, work func(from, to int)) value {
	p.emit(name, p.spread(y.count(), operands[0].width()*(len(operands)+1), work), append(slices.Clip(operands), y)...)
	return y
}

func lowerCombination(p *planner, in []value, shape []int) value {
	n := p.unit.node
	y, x := p.alike(in, shape)
	kernel := pass.CombinationsFor(p.ISA).Kernels[function.CombinationIndex(n.Op)]
	return p.eachAlike(p.pass(string(n.Op)), y, x, func(from, to int) {
		part := func(v *value) []float32 { return floats(v.bytes())[from:to] }
		kernel(part(&y), part(&x[0]), part(&x[1]), part(&x[len(x)-1]))
	})
}

func lowerModulo(p *planner, in []value, shape []int) value {
	n, modulo := p.unit.node, math.Mod
	if n.Op == graph.Remainder {
		modulo = function.Remainder
	}
	y, x := p.alike(in, shape)
	return p.eachAlike(string(n.Op), y, x, func(from, to int) {
		dst, a, b := floats(y.bytes()), floats(x[0].bytes()), floats(x[1].bytes())
		for i := from; i < to; i++ {
			dst[i] = float32(modulo(float64(a[i]), float64(b[i])))
		}
	})
}
