package reference

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
)

func reshape(c call, at []int) float64 { return c.y.moved(c.in[0].Data[flat(c.shape, at)], c.x) }

func transpose(c call, at []int) float64 {
	from := make([]int, len(at))
	for i, axis := range c.Dims {
		from[axis] = at[i]
	}
	return c.y.moved(c.in[0].at(from), c.x)
}

func slice(c call, at []int) float64 {
	from := slices.Clone(at)
	for _, span := range c.Spans {
		axis := (span.Axis + len(at)) % len(at)
		first, _ := span.Resolve(c.in[0].Shape[axis])
		from[axis] = first + at[axis]*span.Step
	}
	return c.y.moved(c.in[0].at(from), c.x)
}

func gather(c call, at []int) float64 {
	axis := c.axis(c.shape)
	from := slices.Clone(at)
	if from[axis] = c.Dims[at[axis]]; from[axis] < 0 {
		from[axis] += c.in[0].Shape[axis]
	}
	return c.y.moved(c.in[0].at(from), c.x)
}

func concat(c call, at []int) float64 {
	axis := c.axis(c.shape)
	from, part := slices.Clone(at), 0
	for ; from[axis] >= c.in[part].Shape[axis]; part++ {
		from[axis] -= c.in[part].Shape[axis]
	}
	return c.y.moved(c.in[part].at(from), gridOf(c.Inputs[part].Codes))
}

func pad(c call, at []int) float64 {
	fill := float64(c.Pad.Fill)
	if c.y != nil {
		fill = c.y.quantize(fill)
	}
	from := slices.Clone(at)
	for i, before := range c.Pad.Before {
		axis := len(at) - len(c.Pad.Before) + i
		if from[axis] = c.Pad.Mode.Source(at[axis]-before, c.in[0].Shape[axis]); from[axis] < 0 {
			return fill
		}
	}
	return c.y.moved(c.in[0].at(from), c.x)
}

func pixelShuffle(c call, at []int) float64 {
	blocks := slices.Repeat([]int{c.Block}, len(c.shape)-2)
	from, block := slices.Clone(at), 0
	for axis := 2; axis < len(at); axis++ {
		from[axis], block = at[axis]/c.Block, block*c.Block+at[axis]%c.Block
	}
	from[1] = at[1]*graph.Elements(blocks) + block
	if c.BlocksFirst {
		from[1] = block*c.shape[1] + at[1]
	}
	return c.y.moved(c.in[0].at(from), c.x)
}

func pixelUnshuffle(c call, at []int) float64 {
	x := c.in[0]
	from, places := slices.Clone(at), c.shape[1]/x.Shape[1]
	block := at[1] % places
	if from[1] = at[1] / places; c.BlocksFirst {
		from[1], block = at[1]%x.Shape[1], at[1]/x.Shape[1]
	}
	for axis := len(at) - 1; axis >= 2; axis-- {
		from[axis], block = at[axis]*c.Block+block%c.Block, block/c.Block
	}
	return c.y.moved(x.at(from), c.x)
}

func expand(c call, at []int) float64 { return c.y.moved(c.in[0].at(at), c.x) }

func choose(c call, at []int) float64 {
	return c.in[c.Axis].at(at)
}

func embedding(c call, at []int) float64 {
	indices, table, scales := c.in[0], c.in[1], c.Inputs[graph.SlotWeight].Value.Scales
	row := (int(indices.at(at[:len(at)-1])) + table.Shape[0]) % table.Shape[0]
	return table.at([]int{row, at[len(at)-1]}) * float64(scales[row])
}

func take(c call, at []int) float64 {
	table, indices := c.in[0], c.in[1]
	axis := c.axis(table.Shape)
	end := axis + len(indices.Shape)
	index := (int(indices.at(at[axis:end])) + table.Shape[axis]) % table.Shape[axis]
	return table.at(slices.Concat(at[:axis], []int{index}, at[end:]))
}
