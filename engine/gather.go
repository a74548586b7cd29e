package engine

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/pass"
)

// stretch is a range of an axis with evenly spaced sources. A negative first means padding.
type stretch struct{ first, step, count int }

func stretches(sources []int32) []stretch {
	var list []stretch
	for _, source := range sources {
		at := int(source)
		if len(list) > 0 {
			last := &list[len(list)-1]
			if last.count == 1 {
				last.step = at - last.first
			}
			if (at < 0) == (last.first < 0) && at == last.first+last.count*last.step {
				last.count++
				continue
			}
		}
		list = append(list, stretch{first: at, count: 1})
	}
	return list
}

// gather gives the value whose index i along an axis shows index sources[axis][i] of x, or fill if
// that is negative. An axis with no sources stays as it is.
func (p *planner) gather(name string, x value, shape []int, sources [][]int32, fill float32) value {
	o := p.orderFor(x)
	if x.IsPerChannel() {
		o = channelsLast(len(shape))
	}
	inner := len(o) - 1
	for inner >= 0 && sources[o[inner]] == nil {
		inner--
	}
	if inner < 0 {
		return x
	}
	x = p.conform(x, o.layout(x.shape))
	y := fresh(shape, o.layout(shape), x.Type)
	size, strides, outer := x.width(), o.strides(x.shape), o[:inner]
	run, parts := strides[o[inner]]*size, stretches(sources[o[inner]])
	rowBytes, picks := shape[o[inner]]*run, sources[o[inner]]
	scattered := run == size && len(parts)*shortLoop > len(picks) && slices.Min(picks) >= 0
	// Short rows that follow each other, as when channels are padded, are taken a stretch at a time.
	byColumns := rowBytes <= shortRow && !slices.ContainsFunc(outer, func(axis int) bool { return sources[axis] != nil }) &&
		!slices.ContainsFunc(parts, func(s stretch) bool { return s.first >= 0 && s.count > 1 && s.step != 1 })
	// rowStart gives the offset in bytes of the row of x that a row of y shows, or -1.
	rowStart := func(row int) (start int) {
		for _, axis := range slices.Backward(outer) {
			at := row % shape[axis]
			if row /= shape[axis]; sources[axis] != nil {
				if at = int(sources[axis][at]); at < 0 {
					return -1
				}
			}
			start += at * strides[axis] * size
		}
		return start
	}
	blank := binary.NativeEndian.AppendUint32(nil, math.Float32bits(fill))
	if y.DType() == graph.I64 {
		blank = binary.NativeEndian.AppendUint64(nil, uint64(y.Element.FromFloat(float64(fill))))
	}
	if y.IsPerChannel() && sources[1] == nil {
		blank = blank[:0]
		for _, codes := range y.Channels {
			blank = append(blank, codes.Zero)
		}
	}
	p.emit(name, p.spread(y.buffer.size/rowBytes, 2*rowBytes, func(from, to int) {
		blank := blank
		if y.IsCodes() && !y.IsPerChannel() { // whose scale a trainer may change
			blank = []byte{y.Codes.Quantize(fill)}
		}
		dst, src, previous := y.bytes(), x.bytes(), -1
		if byColumns {
			gatherColumns(dst[from*rowBytes:to*rowBytes], src[rowStart(from):], parts, run, loop{to - from, rowBytes, x.shape[o[inner]] * run}, blank)
			return
		}
		for row := from; row < to; row++ {
			out, start := dst[row*rowBytes:][:rowBytes], rowStart(row)
			switch {
			case start < 0:
				pass.Repeat(out, blank)
			case start == previous:
				copy(out, dst[(row-1)*rowBytes:])
			case scattered && size == 1:
				pickEach(out, src[start:], picks)
			case scattered && size == 4:
				pickEach(floats(out), floats(src[start:]), picks)
			default:
				gatherRow(out, src[start:], parts, run, blank)
			}
			previous = start
		}
	}), y, x)
	return y
}

func pickEach[T any](dst, src []T, sources []int32) {
	for i, at := range sources[:len(dst)] {
		dst[i] = src[at]
	}
}

func gatherRow(dst, src []byte, parts []stretch, run int, blank []byte) {
	for _, s := range parts {
		switch part := dst[:s.count*run]; {
		case s.first < 0:
			pass.Repeat(part, blank)
		case s.step == 1:
			copy(part, src[s.first*run:])
		default:
			copyRuns(part, src, 0, s.first*run, run, loop{s.count, run, s.step * run})
		}
		dst = dst[s.count*run:]
	}
}

// shortRow is the most bytes for which a row costs less to copy than to find.
const shortRow = 512

// gatherColumns is gatherRow for evenly spaced rows, whose stretches are all contiguous or blank.
func gatherColumns(dst, src []byte, parts []stretch, run int, rows loop, blank []byte) {
	const cachedRows = 64
	for row := 0; row < rows.size; row += cachedRows {
		count, at := min(cachedRows, rows.size-row), row*rows.dst
		for _, s := range parts {
			if s.first >= 0 {
				copyRuns(dst, src, at, row*rows.src+s.first*run, s.count*run, loop{count, rows.dst, rows.src})
			} else {
				first := at - row*rows.dst
				if row == 0 {
					pass.Repeat(dst[first:][:s.count*run], blank)
				}
				copyRuns(dst, dst, at, first, s.count*run, loop{count, rows.dst, 0})
			}
			at += s.count * run
		}
	}
}

func lowerIndexing(p *planner, in []value, shape []int) value {
	table, indices := p.conform(in[0], rowMajor(in[0].shape)), p.conform(in[1], rowMajor(in[1].shape))
	n, plan, y := p.unit.node, p.plan, fresh(shape, rowMajor(shape), table.Type)
	indexing, size := geometry.IndexingOf(n, table.shape, indices.shape), y.width()
	p.emit(string(n.Op), func(*worker) {
		dst, src := y.bytes(), table.bytes()
		if err := indexing.Each(integers(indices.bytes()), func(source int) { dst = dst[copy(dst, src[size*source:][:size*indexing.Width]):] }); err != nil {
			plan.fail(n.Wrap(err))
		}
	}, y, table, indices)
	return p.recode(y)
}

func lowerEmbedding(p *planner, in []value, shape []int) value {
	indices, n, plan := p.conform(in[graph.SlotX], rowMajor(in[graph.SlotX].shape)), p.unit.node, p.plan
	table, y := n.Inputs[graph.SlotWeight].Value, fresh(shape, rowMajor(shape), graph.Type{})
	indexing := geometry.IndexingOf(n, table.Shape, indices.shape)
	p.emit(string(n.Op), func(*worker) {
		dst, width := floats(y.bytes()), indexing.Width
		if err := indexing.Each(integers(indices.bytes()), func(source int) {
			row, scale := dst[:width], table.Scales[source/width]
			for i, code := range table.Int8s[source:][:width] {
				row[i] = float32(code) * scale
			}
			dst = dst[width:]
		}); err != nil {
			plan.fail(n.Wrap(err))
		}
	}, y, indices)
	return y
}
