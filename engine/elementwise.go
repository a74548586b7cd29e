package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant/function"
)

// each adds a step that maps the elements of x one by one, in whatever order they lie. It may read
// parameters besides.
func (p *planner) each(name string, x value, t graph.Type, f func(w *worker, dst, src []byte), params ...value) value {
	x = p.compact(x)
	y := fresh(x.shape, x.layout, t)
	p.emit(p.pass(name), func(w *worker) { f(w, y.bytes(), x.bytes()) }, append(params, y, x)...)
	p.mayOverwrite(x, params...)
	return y
}

// clip applies the Clip of the present node.
func (p *planner) clip(v value) value {
	n := p.unit.node
	switch {
	case v.IsFloat():
		return p.each("clip", v, graph.Type{}, func(w *worker, dst, src []byte) { w.floats.Clip(floats(dst), floats(src), n.Clip) })
	case p.changing || resultCodes(n) != *n.Codes:
		return p.requantize(v)
	default:
		return v
	}
}

func lowerClip(p *planner, in []value, _ []int) value { return p.clip(in[0]) }

func lowerFunction(p *planner, in []value, _ []int) value {
	n, x := p.unit.node, p.compact(in[0])
	kernel, y := pass.FunctionsFor(p.ISA).Kernels[function.Index(n.Op)], fresh(x.shape, x.layout, x.Type)
	task := func(t pass.Part) { kernel(floats(y.bytes())[t.Lo:t.Hi], floats(x.bytes())[t.Lo:t.Hi], n.Alpha, n.Beta) }
	p.emit(p.pass(string(n.Op)), func(w *worker) { w.loop.For(x.count(), pass.Grain, task) }, y, x)
	p.mayOverwrite(x)
	return y
}

func lowerLookup(p *planner, in []value, _ []int) value {
	table := in[1]
	return p.each("lookup", in[0], p.unit.node.Type(), func(w *worker, dst, src []byte) { w.codes.Lookup(dst, src, table.bytes()) })
}

func (p *planner) channelsLast(v value) value {
	return p.conform(v, channelsLast(len(v.shape)).layout(v.shape))
}

func lowerAffine(p *planner, in []value, _ []int) value {
	n, x := p.unit.node, p.channelsLast(in[graph.SlotX])
	a, b := p.channelsLast(in[graph.SlotWeight]), p.channelsLast(in[graph.SlotBias])
	return p.each("affine", x, n.Type(), func(w *worker, dst, src []byte) {
		if x.IsFloat() {
			w.floats.Affine(floats(dst), floats(src), floats(a.bytes()), floats(b.bytes()), n.Clip)
		} else {
			w.codes.Affine(dst, src, floats(a.bytes()), floats(b.bytes()), *x.Codes, resultCodes(n))
		}
	}, a, b)
}

func lowerPReLU(p *planner, in []value, _ []int) value {
	n, x, slopes := p.unit.node, in[graph.SlotX], p.channelsLast(in[graph.SlotWeight])
	if slopes.count() > 1 {
		x = p.channelsLast(x)
	}
	return p.each("prelu", x, n.Type(), func(w *worker, dst, src []byte) {
		if x.IsFloat() {
			w.floats.PReLU(floats(dst), floats(src), floats(slopes.bytes()))
		} else {
			w.codes.PReLU(dst, src, floats(slopes.bytes()), *x.Codes, *n.Codes)
		}
	}, slopes)
}

func lowerSoftmax(p *planner, in []value, shape []int) value {
	n, normalize := p.unit.node, (*f32.Passes).Softmax
	if n.Op == graph.LogSoftmax {
		normalize = (*f32.Passes).LogSoftmax
	}
	axis := axisOf(n.Axis, shape)
	x := p.conform(in[0], in[0].layout.order(shape).endingIn(axis).layout(shape))
	return p.each(string(n.Op), x, graph.Type{}, func(w *worker, dst, src []byte) {
		normalize(w.floats, floats(dst), floats(src), shape[axis])
	})
}
