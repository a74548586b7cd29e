package engine

import (
	"slices"
)

func lowerReshape(p *planner, in []value, shape []int) value {
	return p.recode(in[0].view(shape, in[0].layout))
}

func lowerTranspose(p *planner, in []value, _ []int) value {
	return p.recode(p.transpose(in[0], p.unit.node.Dims))
}

// transpose makes axis i from axis from[i]. It copies only if a reshape has cut the layout unevenly.
func (p *planner) transpose(v value, from []int) value {
	v, axes := p.split(v)
	shape, moved := make([]int, len(from)), make([][]digit, len(from))
	for i, axis := range from {
		shape[i], moved[i] = v.shape[axis], axes[axis]
	}
	return v.view(shape, join(v.layout.offset, moved...))
}

// split gives v in a layout whose digits belong to one axis each, and those digits.
func (p *planner) split(v value) (value, [][]digit) {
	axes, ok := v.layout.split(v.shape)
	if !ok {
		v = p.conform(v, rowMajor(v.shape))
		axes, _ = v.layout.split(v.shape)
	}
	return v, axes
}

func lowerPixelShuffle(p *planner, in []value, shape []int) value {
	return p.recode(p.shuffle(in[0], shape, p.unit.node.Block, p.unit.node.BlocksFirst))
}

func (p *planner) shuffle(x value, shape []int, block int, blocksFirst bool) value {
	rank := len(shape) - 2
	blocks := slices.Repeat([]int{block}, rank)
	parts, channel, firstBlock := slices.Concat(shape[:2], blocks, x.shape[2:]), 1, 2
	if blocksFirst {
		parts, channel, firstBlock = slices.Concat(shape[:1], blocks, shape[1:2], x.shape[2:]), 1+rank, 1
	}
	from := []int{0, channel}
	for axis := range rank {
		from = append(from, 2+rank+axis, firstBlock+axis)
	}
	v := p.transpose(x.view(parts, x.layout), from)
	return v.view(shape, v.layout)
}

func lowerPixelUnshuffle(p *planner, in []value, shape []int) value {
	n, x := p.unit.node, in[0]
	parts, blocks, places := slices.Clone(x.shape[:2]), []int(nil), []int(nil)
	for _, size := range shape[2:] {
		parts, places, blocks = append(parts, size, n.Block), append(places, len(parts)), append(blocks, len(parts)+1)
	}
	channel := append([]int{1}, blocks...)
	if n.BlocksFirst {
		channel = slices.Concat(blocks, []int{1})
	}
	v := p.transpose(x.view(parts, x.layout), slices.Concat([]int{0}, channel, places))
	return p.recode(v.view(shape, v.layout))
}

func lowerExpand(p *planner, in []value, shape []int) value {
	return p.expand(withRank(p.recode(in[0]), len(shape)), shape)
}

func lowerChoose(p *planner, in []value, _ []int) value { return in[p.sized.Axis] }

func lowerSlice(p *planner, in []value, shape []int) value {
	v := in[0]
	strides, ok := v.layout.strides(v.shape)
	if !ok {
		v = p.conform(v, p.orderFor(v).layout(v.shape))
		strides, _ = v.layout.strides(v.shape)
	}
	offset := v.layout.offset
	for _, span := range p.sized.Spans {
		axis := axisOf(span.Axis, shape)
		first, count := span.Resolve(v.shape[axis])
		offset += first * strides[axis]
		if count > 1 {
			strides[axis] *= span.Step
		}
	}
	return p.recode(v.view(shape, strided(offset, shape, strides)))
}

func axisOf(axis int, shape []int) int { return (axis + len(shape)) % len(shape) }

// orderFor gives the order for a result that is as easily made in one as in another.
func (p *planner) orderFor(v value) order {
	if p.unit.feedsKernel {
		return channelsLast(len(v.shape))
	}
	return v.layout.order(v.shape)
}

func lowerConcat(p *planner, in []value, shape []int) value {
	n := p.unit.node
	axis := axisOf(n.Axis, shape)
	o := p.orderFor(slices.MaxFunc(in, func(a, b value) int { return a.shape[axis] - b.shape[axis] }))
	y, strides, offset := fresh(shape, o.layout(shape), n.Type()), o.strides(shape), 0
	for _, part := range in {
		if part.layout.gapless() { // a vector transposition and long runs beat a copy element by element
			part = p.conform(part, o.layout(part.shape))
		}
		p.copy(y.view(part.shape, strided(offset, part.shape, strides)), p.recode(part))
		offset += part.shape[axis] * strides[axis]
	}
	return y
}

func lowerPad(p *planner, in []value, shape []int) value {
	x, pad := in[0], p.sized.Pad
	sources := make([][]int32, len(shape))
	for i, before := range pad.Before {
		if axis := len(shape) - len(pad.Before) + i; before != 0 || pad.After[i] != 0 {
			sources[axis] = make([]int32, shape[axis])
			for at := range sources[axis] {
				sources[axis][at] = int32(pad.Mode.Source(at-before, x.shape[axis]))
			}
		}
	}
	return p.gather("pad", p.recode(x), shape, sources, pad.Fill)
}

func lowerGather(p *planner, in []value, shape []int) value {
	n, sources := p.unit.node, make([][]int32, len(shape))
	axis := axisOf(n.Axis, shape)
	for _, index := range n.Dims {
		sources[axis] = append(sources[axis], int32((index+in[0].shape[axis])%in[0].shape[axis]))
	}
	return p.gather("gather", p.recode(in[0]), shape, sources, 0)
}
