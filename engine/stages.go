package engine

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// streamer gives the stream of the present unit but for its Clip, or nil if it must be lowered after all.
type streamer func(p *planner, in []value, shape []int) *stream

func startLayer(p *planner, in []value, _ []int) *stream {
	layer, x := p.unit.weights, in[graph.SlotX]
	if layer.integer == nil && layer.float == nil || layer.block > 0 {
		return nil
	}
	return &stream{layer: p.unit, input: p.conform(p.store(x), layer.inputLayout(x.shape))}
}

func startResize(p *planner, in []value, shape []int) *stream {
	n := p.sized
	if n.Resize.Sampling != graph.Interpolate || p.admitSamples(shape) != nil {
		return nil
	}
	x := p.channelsLast(p.store(in[0]))
	return &stream{resize: kernels.NewResize(n.Resize, shape[0], x.shape[2:], shape[1]), input: x}
}

func startDequantize(p *planner, in []value, shape []int) *stream {
	if !in[0].IsPerChannel() && !in[0].layout.matches(channelsLast(len(shape)).layout(shape)) {
		return nil
	}
	return p.dequantized(in[0])
}

func (p *planner) dequantized(v value) *stream {
	codes := &dequantized{value: p.channelsLast(v)}
	codes.Set(pass.RowsFor(p.ISA), v.Type, geometry.Batch(v.shape).Channels)
	s := p.then(stream{}, "dequantize", func(x, _ []float32, at int) { codes.Dequantize(x, codes.bytes()[at:]) }, codes.value)
	s.codes = codes
	return &s
}

// unary gives the streamer of an operation whose other operands are parameters.
func unary(extend func(p *planner, s stream, in []value) stream) streamer {
	return func(p *planner, in []value, _ []int) *stream {
		if in[0].stream == nil {
			return nil
		}
		return new(extend(p, *in[0].stream, in))
	}
}

var (
	streamClip = unary(func(p *planner, s stream, _ []value) stream {
		s.codes, s.stored = nil, nil
		return p.clipped(s)
	})
	streamFunction = unary(func(p *planner, s stream, _ []value) stream {
		n := p.unit.node
		kernel := pass.FunctionsFor(p.ISA).Kernels[function.Index(n.Op)]
		return p.then(s, string(n.Op), func(x, _ []float32, _ int) { kernel(x, x, n.Alpha, n.Beta) })
	})
	streamPReLU = unary(func(p *planner, s stream, in []value) stream {
		return p.withRow(s, "prelu", pass.RowsFor(p.ISA).PreluRow, p.rowOf(in[graph.SlotWeight], in[0].shape, false))
	})
	streamAffine = unary(func(p *planner, s stream, in []value) stream {
		s = p.withRow(s, "mul", pass.RowsFor(p.ISA).MulRow, p.rowOf(in[graph.SlotWeight], in[0].shape, false))
		return p.withRow(s, "add", pass.RowsFor(p.ISA).AddRow, p.rowOf(in[graph.SlotBias], in[0].shape, false))
	})
)

// streamBinary serves Add and Mul, whose operands may change places.
func streamBinary(p *planner, in []value, shape []int) *stream {
	leads := func(v value) bool { return v.stream != nil && slices.Equal(v.shape, shape) }
	lead, other := in[0], in[1]
	if !leads(lead) || leads(other) && !other.stream.startsItself() {
		lead, other = other, lead
	}
	if !leads(lead) {
		return nil
	}
	name, kernel := string(p.unit.node.Op), pass.RowsFor(p.ISA).AddRow
	if p.unit.node.Op == graph.Mul {
		kernel = pass.RowsFor(p.ISA).MulRow
	}
	sizes := append(slices.Repeat([]int{1}, len(shape)-len(other.shape)), other.shape...)
	switch batch := geometry.Batch(sizes); {
	case leads(other) && other.stream.startsItself() && !other.stream.borrows:
		second := p.clipped(*other.stream)
		s := p.then(*lead.stream, name, func(x, spare []float32, at int) {
			for _, stage := range second.stages {
				stage(spare[:len(x)], nil, at)
			}
			kernel(x, spare[:len(x)])
		}, second.reads...)
		if s.borrows = true; second.codes != nil && p.unit.node.Op == graph.Add {
			s.shortcut = p.addShortcut(second.codes)
		}
		return &s
	case slices.Equal(sizes, shape):
		other = p.channelsLast(withRank(p.store(other), len(shape)))
		return new(p.then(*lead.stream, name, func(x, _ []float32, at int) { kernel(x, floats(other.bytes())[at:][:len(x)]) }, other))
	case batch.Pixels == 1:
		gates := p.rowOf(other, shape, batch.Batch > 1)
		s := p.withRow(*lead.stream, name, kernel, gates)
		if codes := p.clipped(*lead.stream).codes; codes != nil && p.unit.node.Op == graph.Mul {
			s.shortcut = p.gateShortcut(codes, gates)
		}
		return &s
	}
	return nil
}

func (p *planner) addShortcut(codes *dequantized) *shortcut {
	kernel := pass.RowsFor(p.ISA).AddToCodes
	return &shortcut{1, func(dst []uint8, q *pass.Quantizer, x, _ []float32, at int) {
		pass.EachRows(len(x), len(q.Zeros), func(lo, hi, width int) {
			kernel(dst[lo:hi], x[lo:hi], codes.bytes()[at+lo:], codes.Scales, codes.Zeros, q.Inverses[:width], q.Zeros, q.Hi)
		})
	}}
}

func (p *planner) gateShortcut(codes *dequantized, gates *row) *shortcut {
	kernel := pass.RowsFor(p.ISA).GateToCodes
	return &shortcut{2, func(dst []uint8, q *pass.Quantizer, x, spare []float32, at int) {
		gates.each(len(x), spare, at, func(lo, hi int, gates []float32) {
			kernel(dst[lo:hi], codes.bytes()[at+lo:], gates, codes.Scales, codes.Zeros, q.Inverses[:len(gates)], q.Zeros, q.Hi)
		})
	}}
}

// row is a per-channel or scalar operand. It repeats every period values, and applies to span elements:
// one sample, or the whole batch.
type row struct {
	value
	period, span, width int
	// repeated is a constant that is written out to the width.
	repeated []float32
}

func (p *planner) rowOf(operand value, shape []int, bySample bool) *row {
	operand = p.store(operand)
	r := &row{p.conform(operand, rowMajor(operand.shape)), operand.count(), graph.Elements(shape), pass.RowWidth(geometry.Batch(shape).Channels), nil}
	if bySample {
		r.period, r.span = r.period/shape[0], r.span/shape[0]
	} else if r.buffer.home == inModel {
		r.repeated = kernels.Aligned[float32](r.width)
		pass.Repeat(r.repeated, floats(r.bytes()))
	}
	return r
}

// each cuts count elements, from at on, into runs of whole rows, and gives the operand for each. It may use spare for that.
func (r *row) each(count int, spare []float32, at int, run func(lo, hi int, row []float32)) {
	if r.repeated != nil {
		pass.EachRows(count, r.width, func(lo, hi, width int) { run(lo, hi, r.repeated[:width]) })
		return
	}
	for done := 0; done < count; {
		length := min(count-done, r.span-(at+done)%r.span)
		pass.Repeat(spare[:min(r.width, length)], floats(r.bytes())[(at+done)/r.span*r.period:][:r.period])
		pass.EachRows(length, r.width, func(lo, hi, width int) { run(done+lo, done+hi, spare[:width]) })
		done += length
	}
}

func (p *planner) withRow(s stream, name string, kernel func(x, row []float32), operand *row) stream {
	s = p.then(s, name, func(x, spare []float32, at int) {
		operand.each(len(x), spare, at, func(lo, hi int, row []float32) { kernel(x[lo:hi], row) })
	}, operand.value)
	s.borrows = true
	return s
}
