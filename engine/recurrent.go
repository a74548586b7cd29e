package engine

import (
	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
)

// packCell needs shapes that fit, and a model with no nominal shape has had none checked.
func (u *unit) packCell(options Options) error {
	n := u.node
	shapes := [][]int{{1, 1, 1}, {1, 1}, n.Inputs[graph.SlotRecurrentWeight].Value.Shape, nil}
	if w := shapes[graph.SlotRecurrentWeight]; len(w) == 2 {
		shapes[graph.SlotX][1], shapes[graph.SlotState][1] = w[0], w[0]-2*w[1] // 2·H of four gates, H of three
	}
	if bias := n.Input(graph.SlotRecurrentBias); bias != nil {
		shapes[graph.SlotRecurrentBias] = bias.Value.Shape
	}
	if _, err := n.Shape(shapes...); err != nil {
		return err
	}
	u.cell = recurrent.Pack(n, options.ISA)
	clear(u.operands[graph.SlotRecurrentWeight:])
	return nil
}

func lowerRecurrent(p *planner, in []value, shape []int) value {
	cell, x, first := p.unit.cell, p.channelsLast(in[graph.SlotX]), p.channelsLast(in[graph.SlotState])
	y, width, inputs, steps := fresh(shape, channelsLast(len(shape)).layout(shape), graph.Type{}), shape[1], x.shape[1], shape[2]
	p.emit(p.pass(string(p.unit.node.Op)), p.spreadWithRoom(shape[0], steps*inputs*cell.Units, recurrent.Gates*cell.Units, func(from, to int, record []float32) {
		for sample := from; sample < to; sample++ {
			state := floats(first.bytes())[sample%first.shape[0]*width:]
			for at := sample * steps; at < (sample+1)*steps; at++ {
				next := floats(y.bytes())[at*width:]
				cell.Step(next, record, state, floats(x.bytes())[at*inputs:])
				state = next
			}
		}
	}), y, x, first)
	return y
}
