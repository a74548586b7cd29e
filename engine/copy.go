package engine

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
)

// conform gives v in a gapless layout, by a copy only if it has another.
func (p *planner) conform(v value, l layout) value {
	if v.layout.matches(l) {
		return v
	}
	y := fresh(v.shape, l, v.Type)
	if v.buffer.home == inModel && y.buffer.size <= v.buffer.size {
		y.buffer.home, y.buffer.data = inModel, kernels.Aligned[byte](y.buffer.size)
	}
	p.copy(y, v)
	return y
}

// compact gives v with no gaps, in the order that is cheapest.
func (p *planner) compact(v value) value {
	if v.layout.gapless() {
		return v
	}
	return p.conform(v, p.orderFor(v).layout(v.shape))
}

// copy moves the elements of one view into another. A constant is filled at once, not in each run.
func (p *planner) copy(dst, src value) {
	nest, ok := loops(dst.layout, src.layout)
	if !ok {
		src = p.conform(src, rowMajor(src.shape))
		nest, _ = loops(dst.layout, src.layout)
	}
	name, run := p.pass("transpose"), transposition(dst, src, nest)
	if run == nil {
		run = p.nestedTransposition(dst, src, nest)
	}
	if run == nil {
		name, run = "copy", p.stridedCopy(dst, src, nest)
	}
	if dst.buffer.home == inModel {
		run(p.solo)
		return
	}
	p.emit(name, run, dst, src)
}

// transposition gives the vector kernel for a nest that transposes whole matrices, and nil for any other.
func transposition(dst, src value, nest []loop) func(*worker) {
	rows, cols, batch := nest[len(nest)-1].size, nest[len(nest)-2].size, dst.count()
	batch /= rows * cols
	if dst.DType() == graph.I64 || len(nest) > 3 || nest[len(nest)-1] != (loop{rows, 1, cols}) || nest[len(nest)-2] != (loop{cols, rows, 1}) ||
		len(nest) == 3 && nest[0] != (loop{batch, rows * cols, rows * cols}) {
		return nil
	}
	if !dst.IsCodes() {
		return func(w *worker) { w.floats.Transpose(floats(dst.bytes()), floats(src.bytes()), batch, rows, cols) }
	}
	return func(w *worker) { w.codes.Transpose(dst.bytes(), src.bytes(), batch, rows, cols) }
}

// nestedTransposition serves a nest in which each side is contiguous along another level, as when attention splits its heads or
// a mask is repeated for each channel. It gives nil for any other, and where those levels are too short for vectors.
func (p *planner) nestedTransposition(dst, src value, nest []loop) func(*worker) {
	const stripBytes = 64 << 8 // of rows, which keep their lines in the cache from one column to the next
	last, at := len(nest)-1, slices.IndexFunc(nest, func(l loop) bool { return l.src == 1 && l.size > 1 })
	if dst.DType() == graph.I64 || at < 0 || at == last || nest[last].dst != 1 || nest[last].src < 0 || !pass.TransposesInVectors(nest[last].size, nest[at].size, nest[at].dst, nest[last].src) {
		return nil
	}
	rows, cols, size, kernel := nest[last], nest[at], dst.width(), pass.RectangleFor(p.ISA, !dst.IsCodes())
	down, across := min(max(stripBytes/size/cols.size, 64), rows.size), min(max(stripBytes/size/rows.size, 64), cols.size)
	strips, parts := (rows.size-1)/down+1, (cols.size-1)/across+1
	outer := slices.Concat([]loop{{size: 1}}, nest[:at], nest[at+1:last], []loop{{strips, down, down * rows.src}, {parts, across * cols.dst, across}})
	return p.spread(positions(outer), 2*size*down*across, func(from, to int) {
		for i := from; i < to; i++ {
			sweep(outer, i, i+1, func(at, source, _, _ int) {
				kernel(dst.buffer.data[dst.start+size*at:], src.buffer.data[src.start+size*source:],
					min(down, rows.size-i/parts%strips*down), min(across, cols.size-i%parts*across), cols.dst, rows.src)
			})
		}
	})
}

// shortLoop is the length below which a loop costs less than finding its start.
const shortLoop = 8

func (p *planner) stridedCopy(dst, src value, nest []loop) func(*worker) {
	size := dst.width()
	run := size
	if inner := nest[len(nest)-1]; inner.dst == 1 && inner.src == 1 {
		run, nest = size*inner.size, append([]loop{{size: 1}}, nest[:len(nest)-1]...)
	}
	for i := range nest {
		nest[i].dst, nest[i].src = nest[i].dst*size, nest[i].src*size
	}
	last := len(nest) - 1
	for i := last - 1; i >= 0 && nest[last].size < shortLoop; i-- {
		if nest[i].size > nest[last].size {
			nest[i], nest[last] = nest[last], nest[i]
		}
	}
	// Levels that stay close on either side go inside, so that a large map is read once.
	sortBy(nest[:last], func(l loop) int { return -min(max(l.dst, -l.dst), max(l.src, -l.src)) })
	middle, inner, lowBytes := nest[last-1], nest[last], pass.RowsFor(p.ISA).LowBytes
	// Every other byte is taken when channels are dealt out to two branches.
	alternates := run == 1 && inner.dst == 1 && inner.src == 2 && (middle.size == 1 || middle.src > 0 && middle.src%2 == 0)
	return p.spread(positions(nest), 2*run, func(from, to int) {
		sweep(nest, from, to, func(at, source, rows, count int) {
			at, source = dst.start+at, src.start+source
			if alternates { // the last byte may have none after it, so it is left to the loop below
				words := rawbytes.View[int16](src.buffer.data[source:])
				lowBytes(dst.buffer.data[at:], words, rows-1, count, middle.dst, middle.src/2)
				at, source = at+(rows-1)*middle.dst, source+(rows-1)*middle.src
				lowBytes(dst.buffer.data[at:], words[(rows-1)*middle.src/2:], 1, count-1, 0, 0)
				at, source, rows, count = at+count-1, source+2*(count-1), 1, 1
			}
			for row := range rows {
				copyRuns(dst.buffer.data, src.buffer.data, at+row*middle.dst, source+row*middle.src, run, loop{count, inner.dst, inner.src})
			}
		})
	})
}

// copyRuns copies l.size runs of bytes, from offsets that advance by the strides of l. The common
// short lengths are single moves instead of calls.
func copyRuns(dst, src []byte, to, from, run int, l loop) {
	switch {
	case run == 1:
		moveRuns[[1]byte](dst, src, to, from, run, l)
	case run < 4:
		moveRuns[[2]byte](dst, src, to, from, run, l)
	case run < 8:
		moveRuns[[4]byte](dst, src, to, from, run, l)
	case run < 16:
		moveRuns[[8]byte](dst, src, to, from, run, l)
	case run <= 32:
		moveRuns[[16]byte](dst, src, to, from, run, l)
	case run <= 64:
		moveRuns[[32]byte](dst, src, to, from, run, l)
	default:
		for range l.size {
			copy(dst[to:to+run], src[from:])
			to, from = to+l.dst, from+l.src
		}
	}
}

// moveRuns copies each run as one word, or as two that overlap. Checking the bounds of every run would take longer.
func moveRuns[Word any](dst, src []byte, to, from, run int, l loop) {
	lastTo, lastFrom := to+(l.size-1)*l.dst, from+(l.size-1)*l.src
	_, _, _, _ = dst[to:][run-1], dst[lastTo:][run-1], src[from:][run-1], src[lastFrom:][run-1]
	d, s, rest := unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), run-int(unsafe.Sizeof(*new(Word)))
	for range l.size {
		if *(*Word)(unsafe.Add(d, to)) = *(*Word)(unsafe.Add(s, from)); rest > 0 {
			*(*Word)(unsafe.Add(d, to+rest)) = *(*Word)(unsafe.Add(s, from+rest))
		}
		to, from = to+l.dst, from+l.src
	}
}
