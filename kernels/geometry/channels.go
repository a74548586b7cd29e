package geometry

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// MoveChannels propagates a per-channel label through a data movement or a concatenation, given the shapes of its
// operands and of its result. New channels get the label blank. It gives nil if a channel of the result would mix
// several labels.
func MoveChannels[T any](n *graph.Node, operands [][]int, result []int, labels [][]T, blank T) []T {
	x, rank := operands[0], len(result)
	if rank < 2 || len(x) < 2 {
		return nil
	}
	if n.ResultAxis(0, 1, x, result) == 1 {
		if len(operands) > 1 || x[1] != result[1] {
			return nil
		}
		return labels[0]
	}
	if n.Sizes != nil {
		return nil // which channels it takes depends on the size of the input
	}
	switch n.Op {
	case graph.Concat:
		return slices.Concat(labels...)
	case graph.Slice:
		span := n.Spans[slices.IndexFunc(n.Spans, func(s graph.Span) bool { return (s.Axis+rank)%rank == 1 })]
		first, _ := span.Resolve(x[1])
		return pick(labels[0], result[1], blank, func(c int) int { return first + c*span.Step })
	case graph.Gather:
		return pick(labels[0], result[1], blank, func(c int) int { return (n.Dims[c] + x[1]) % x[1] })
	case graph.Pad:
		for axis := range rank {
			if axis != 1 && n.ResultAxis(0, axis, x, result) == graph.Mixed {
				return nil
			}
		}
		before := n.Pad.Before[len(n.Pad.Before)-rank+1]
		return pick(labels[0], result[1], blank, func(c int) int { return n.Pad.Mode.Source(c-before, x[1]) })
	default:
	}
	return nil
}

func pick[T any](labels []T, count int, blank T, source func(channel int) int) []T {
	picked := slices.Repeat([]T{blank}, count)
	for c := range picked {
		if at := source(c); at >= 0 {
			picked[c] = labels[at]
		}
	}
	return picked
}

// MovedType gives the per-channel type in which a data movement leaves the codes of its operands unchanged, or false if
// there is none.
func MovedType(n *graph.Node, operands [][]int, result []int, types []graph.Type) (graph.Type, bool) {
	labels := make([][]quant.Params, len(types))
	for i, t := range types {
		labels[i] = Channels(t, Batch(operands[i]).Channels)
	}
	// Channels of zeros get the smallest scale, so that their weights do not coarsen the quantization of the others.
	blank := quant.Params{Scale: types[0].Codes.Scale}
	for _, p := range labels[0] {
		blank.Scale = min(blank.Scale, p.Scale)
	}
	moved := MoveChannels(n, operands, result, labels, blank)
	return graph.PerChannel(moved), moved != nil
}

// Channels gives a new slice with the quantization parameters of each channel.
func Channels(t graph.Type, count int) []quant.Params {
	channels := make([]quant.Params, count)
	for c := range channels {
		channels[c] = t.At(c)
	}
	return channels
}

// GroupScales gives sx for each group of a layer: the largest scale among its input channels.
func GroupScales(channels []quant.Params, groups int) []float32 {
	scales, size := make([]float32, groups), len(channels)/groups
	for c, p := range channels {
		scales[c/size] = max(scales[c/size], p.Scale)
	}
	return scales
}

// Clipped gives the codes to which a layer's Clip narrows each channel. It gives nil for nil.
func Clipped(channels []quant.Params, clip *graph.Bounds) []quant.Params {
	channels = slices.Clone(channels)
	for c, p := range channels {
		channels[c] = p.Clip(clip.Limits())
	}
	return channels
}
