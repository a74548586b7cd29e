package engine

import (
	"cmp"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
)

func lowerLayerNorm(p *planner, in []value, shape []int) value {
	axes, _ := graph.ResolveAxes(p.unit.node.Dims, shape)
	o, length := in[0].layout.order(shape), 1
	for _, axis := range axes {
		o, length = o.endingIn(axis), length*shape[axis]
	}
	return p.normalize(p.conform(in[0], o.layout(shape)), length)
}

func lowerGroupNorm(p *planner, in []value, shape []int) value {
	groups := cmp.Or(p.unit.node.Groups, shape[1])
	return p.normalize(p.conform(in[0], rowMajor(shape)), graph.Elements(shape[1:])/groups)
}

// normalize standardizes each run of a length in the memory of x.
func (p *planner) normalize(x value, length int) value {
	y, standardize := fresh(x.shape, x.layout, graph.Type{}), p.standardizer(length)
	p.emit(p.pass(string(p.unit.node.Op)), p.spreadWithRoom(x.count()/length, 8*length, pass.Accumulators, func(from, to int, room []float32) {
		standardize(floats(y.bytes())[from*length:to*length], floats(x.bytes())[from*length:], room)
	}), y, x)
	p.mayOverwrite(x)
	return y
}

func (p *planner) standardizer(length int) func(dst, src, room []float32) {
	m, epsilon := pass.MatricesFor(p.ISA), p.unit.node.Epsilon
	return func(dst, src, room []float32) {
		for at := 0; at < len(dst); at += length {
			mean, scale := m.Moments(src[at:][:length], epsilon, room)
			m.Standardize(dst[at:][:length], src[at:][:length], mean, scale)
		}
	}
}

// streamLayerNorm serves a norm over the channels, which lie side by side in a stream.
func streamLayerNorm(p *planner, in []value, shape []int) *stream {
	if dims := p.unit.node.Dims; len(dims) > 1 || axisOf(dims[0], shape) != 1 {
		return nil
	}
	var s stream
	if standardize := p.standardizer(shape[1]); in[0].stream != nil {
		s = p.then(*in[0].stream, "layer_norm", func(x, spare []float32, _ int) { standardize(x, x, spare) })
	} else {
		stored := p.channelsLast(in[0])
		s = p.then(s, "layer_norm", func(x, spare []float32, at int) { standardize(x, floats(stored.bytes())[at:], spare) }, stored)
	}
	s.borrows = true
	return &s
}
