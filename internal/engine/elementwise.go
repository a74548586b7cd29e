package engine

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/quant"
)

// each adds a step that maps the elements of x one by one, in whatever order they lie. It may read
// parameters besides.
func (p *planner) each(name string, x value, codes *quant.Params, f func(w *worker, dst, src []byte), params ...value) value {
	x = p.compact(x)
	y := fresh(x.shape, x.layout, codes)
	p.emit(p.pass(name), func(w *worker) { f(w, y.bytes(), x.bytes()) }, append(params, y, x)...)
	p.mayOverwrite(x, params...)
	return y
}

// clipsItself reports whether the kernel of a node applies its Clip.
func clipsItself(n *graph.Node) bool {
	switch n.Op {
	case graph.Clip, graph.Affine, graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Input, graph.Param:
		return true
	default:
		return n.Op.Weighted()
	}
}

// clip applies the Clip of the present node.
func (p *planner) clip(v value) value {
	n := p.unit.node
	switch {
	case v.codes == nil:
		return p.each("clip", v, nil, func(w *worker, dst, src []byte) { w.floats.Clip(floats(dst), floats(src), n.Clip) })
	case p.changing || resultCodes(n) != *n.Codes:
		return p.requantize(v)
	default:
		return v
	}
}

func lowerClip(p *planner, in []value, _ []int) value { return p.clip(in[0]) }

func lowerActivation(p *planner, in []value, _ []int) value {
	n := p.unit.node
	return p.each(string(n.Op), in[0], nil, func(w *worker, to, from []byte) {
		switch dst, src := floats(to), floats(from); n.Op {
		case graph.LeakyReLU:
			w.floats.LeakyReLU(dst, src, n.Alpha)
		case graph.HardSigmoid:
			w.floats.HardSigmoid(dst, src, n.Alpha, n.Beta)
		case graph.HardSwish:
			w.floats.HardSwish(dst, src)
		case graph.Sigmoid:
			w.floats.Sigmoid(dst, src)
		case graph.SiLU:
			w.floats.SiLU(dst, src)
		case graph.Tanh:
			w.floats.Tanh(dst, src)
		default:
			w.floats.Exp(dst, src)
		}
	})
}

func lowerLookup(p *planner, in []value, _ []int) value {
	table := in[1]
	return p.each("lookup", in[0], p.unit.node.Codes, func(w *worker, dst, src []byte) { w.codes.Lookup(dst, src, table.bytes()) })
}

func (p *planner) channelsLast(v value) value {
	return p.conform(v, channelsLast(len(v.shape)).layout(v.shape))
}

func lowerAffine(p *planner, in []value, _ []int) value {
	n, x := p.unit.node, p.channelsLast(in[graph.SlotX])
	a, b := p.channelsLast(in[graph.SlotWeight]), p.channelsLast(in[graph.SlotBias])
	return p.each("affine", x, n.Codes, func(w *worker, dst, src []byte) {
		if x.codes == nil {
			w.floats.Affine(floats(dst), floats(src), floats(a.bytes()), floats(b.bytes()), n.Clip)
		} else {
			w.codes.Affine(dst, src, floats(a.bytes()), floats(b.bytes()), *x.codes, resultCodes(n))
		}
	}, a, b)
}

func lowerPReLU(p *planner, in []value, _ []int) value {
	n, x, slopes := p.unit.node, in[graph.SlotX], p.channelsLast(in[graph.SlotWeight])
	if slopes.count() > 1 {
		x = p.channelsLast(x)
	}
	return p.each("prelu", x, n.Codes, func(w *worker, dst, src []byte) {
		if x.codes == nil {
			w.floats.PReLU(floats(dst), floats(src), floats(slopes.bytes()))
		} else {
			w.codes.PReLU(dst, src, floats(slopes.bytes()), *x.codes, *n.Codes)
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
	return p.each(string(n.Op), x, nil, func(w *worker, dst, src []byte) {
		normalize(w.floats, floats(dst), floats(src), shape[axis])
	})
}
