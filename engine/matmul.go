package engine

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/f32"
	"github.com/qatkit/qatkit/kernels/pass"
)

const (
	// A block of rows of a product has about blockFloats, and a multiple of blockUnit rows, which fill tiles of any height.
	blockFloats, blockUnit = 4096, 24
	lineFloats             = 16
)

// matrices is a batch of them in a value, which need not be gapless.
type matrices struct {
	value
	f32.Strides
	// batch has a stride for each leading axis of the result.
	batch []int
}

// matricesOf copies v only if no strides describe it, or if its rows and columns both lie apart.
func (p *planner) matricesOf(v value, rank int) matrices {
	v = withRank(v, rank)
	strides, ok := v.layout.strides(v.shape)
	if !ok || slices.Min(strides) < 0 || strides[rank-1] != 1 && strides[rank-2] != 1 || v.buffer.size > math.MaxInt32 {
		v = p.conform(v, rowMajor(v.shape))
		strides, _ = v.layout.strides(v.shape)
	}
	if v.shape[rank-1] == 1 {
		strides[rank-1] = 1
	}
	return matrices{v, f32.Strides{Row: strides[rank-2], Column: strides[rank-1]}, strides[:rank-2]}
}

// from gives the memory of one matrix of a result of that shape, from a row on.
func (m *matrices) from(shape []int, matrix, row int) []float32 {
	at := row * m.Row
	for axis, stride := range slices.Backward(m.batch) {
		at, matrix = at+matrix%shape[axis]*stride, matrix/shape[axis]
	}
	return floats(m.buffer.data)[m.layout.offset+at:]
}

func (p *planner) scoresOf(left, right value, shape []int) *scores {
	rank := len(shape)
	block := min(max(blockFloats/shape[rank-1]/blockUnit, 1)*blockUnit, shape[rank-2])
	return &scores{unit: p.unit, left: p.matricesOf(left, rank), right: p.matricesOf(right, rank), shape: shape, block: block}
}

func lowerMatMul(p *planner, in []value, shape []int) value {
	s, rank := in[0].scores, len(shape)
	if s == nil || len(s.shape) != rank || !slices.Equal(s.shape[:rank-2], shape[:rank-2]) {
		return p.multiply(p.scoresOf(p.store(in[0]), in[1], shape), nil, shape)
	}
	return p.multiply(s, new(p.matricesOf(in[1], rank)), shape)
}

// multiply computes scores, and their product with the next matrices if there are any.
func (p *planner) multiply(s *scores, next *matrices, shape []int) value {
	rank, o := len(shape), channelsFirst(len(shape))
	if next != nil || s.stages == nil { // with its heads where the query has them, the result goes to the next layer without a copy
		o = s.left.layout.order(s.left.shape).endingIn(rank - 1)
	}
	y := p.matricesOf(fresh(shape, o.layout(shape), graph.Type{}), rank)
	rows, depth, width, room := shape[rank-2], s.left.shape[rank-1], s.shape[rank-1], 0
	take := func(count int) (at int) {
		at, room = room, room+(count+lineFloats-1)/lineFloats*lineFloats
		return at
	}
	name, scoresRow, touched := "matmul", y.Row, append([]value{y.value, s.left.value, s.right.value}, s.reads...)
	var second *f32.Product
	var block, packedNext int
	if next != nil {
		second = f32.NewProduct(p.ISA, s.block, width, shape[rank-1], f32.Strides{Row: width, Column: 1}, next.Strides, y.Row)
		name, scoresRow, touched, block, packedNext = "attention", width, append(touched, next.value), take(s.block*width), take(second.Packed)
	}
	first := f32.NewProduct(p.ISA, s.block, depth, width, s.left.Strides, s.right.Strides, scoresRow)
	packed, scratch := take(first.Packed), take(s.block*pass.SoftmaxScratch)
	count, blocks := graph.Elements(shape[:rank-2]), (rows-1)/s.block+1
	parts := min((2*p.Threads-2)/count+1, blocks) // of a matrix, each of which packs for itself
	var on *worker
	task := func(t pass.Part) {
		room, call := on.rooms[t.Thread()], &on.products[t.Thread()]
		for i := t.Lo; i < t.Hi; i++ {
			matrix, part := i/parts, i%parts
			if first.Pack(room[packed:], s.right.from(shape, matrix, 0)); second != nil {
				second.Pack(room[packedNext:], next.from(shape, matrix, 0))
			}
			for row := part * blocks / parts * s.block; row < (part+1)*blocks/parts*s.block; row += s.block {
				dst, height := y.from(shape, matrix, row), min(s.block, rows-row)
				x := dst
				if second != nil {
					x = room[block:]
				}
				first.Multiply(call, x, s.left.from(shape, matrix, row), room[packed:], height)
				for _, stage := range s.stages {
					stage(x[:height*width], room[scratch:], matrix, row)
				}
				if second != nil {
					second.Multiply(call, dst, x, room[packedNext:], height)
				}
			}
		}
	}
	grain := p.grain(count*parts, int(min(int64(rows/parts)*int64(width)*int64(depth)/4, math.MaxInt32)))
	p.emit(p.pass(name), func(w *worker) {
		on = w.withRooms(room)
		w.loop.For(count*parts, grain, task)
	}, touched...)
	if s.unit != p.unit {
		p.plan.feeders[p.unit] = s.unit
	}
	return y.value
}
