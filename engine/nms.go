package engine

import (
	"math"

	"github.com/qatkit/qatkit/graph"
)

func lowerNMS(p *planner, in []value, shape []int) value {
	n, o := p.unit.node, channelsFirst(3)
	boxes, scores := p.conform(in[0], o.layout(in[0].shape)), p.conform(in[1], o.layout(in[1].shape))
	y := fresh(shape, o.layout(shape), n.Type())
	classes, count, size := scores.shape[1], scores.shape[2], 2*shape[1]
	p.emit("nms", p.spreadWithRoom(shape[0], 4*classes*count, count, func(from, to int, room []float32) {
		for sample := from; sample < to; sample++ {
			corners, rows, at := floats(boxes.bytes())[sample*count*4:], integers(y.bytes())[sample*size:][:size], 0
			rows[0], rows[1] = -1, -1
			for class := range classes {
				left := room[:count]
				copy(left, floats(scores.bytes())[(sample*classes+class)*count:])
				for kept, best := 0, suppress(left, corners, -1, n.Alpha, n.Beta); best >= 0 && kept < n.Dims[0]; kept, at = kept+1, at+2 {
					rows[at], rows[at+1] = int64(class), int64(best)
					best = suppress(left, corners, best, n.Alpha, n.Beta)
				}
			}
			for at = max(at, 2); at < size; at++ {
				rows[at] = rows[at-2]
			}
		}
	}), y, boxes, scores)
	return y
}

// givesSelection reports whether u is the result of ONNX's NonMaxSuppression: the rows of an NMS, each behind the number of its
// sample. Nothing else may read them, since what is gathered by the rows must keep in step.
func (u *unit) givesSelection() bool {
	if u.node.Op != graph.Reshape || u.readers > 0 {
		return false
	}
	rows := u.operands[0]
	return rows.node.Op == graph.Concat && rows.readers == 1 && len(rows.operands) == 2 && rows.operands[1].node.Op == graph.NMS && rows.operands[1].readers == 1
}

// trimSelection drops the rows that only fill such a result up.
func (t *Tensor) trimSelection() {
	const width = 3
	kept := 0
	for at := 0; at < len(t.Int64s); at += width {
		if row := [width]int64(t.Int64s[at:]); row[1] >= 0 && (kept == 0 || row != [width]int64(t.Int64s[kept-width:])) {
			copy(t.Int64s[kept:], row[:])
			kept += copy(t.Floats[kept:], t.Floats[at:][:width])
		}
	}
	t.Shape, t.Int64s, t.Floats = []int{kept / width, width}, t.Int64s[:kept], t.Floats[:kept]
}

// suppress clears the scores of a box, unless that is negative, and of those that overlap it. It gives the best that is left, or −1.
func suppress(scores, corners []float32, kept int, overlap, least float32) int {
	best := -1
	for i, score := range scores {
		switch {
		case !(score > least):
		case i == kept || kept >= 0 && iou(corners[4*i:][:4], corners[4*kept:][:4]) > overlap:
			scores[i] = float32(math.Inf(-1))
		case best < 0 || score > scores[best]:
			best = i
		}
	}
	return best
}

// iou takes any two opposite corners of each box. It is NaN for two that have no area.
func iou(a, b []float32) float32 {
	shared, first, second := float32(1), float32(1), float32(1)
	for axis := range 2 {
		aLo, aHi, bLo, bHi := min(a[axis], a[axis+2]), max(a[axis], a[axis+2]), min(b[axis], b[axis+2]), max(b[axis], b[axis+2])
		shared, first, second = float32(shared*max(min(aHi, bHi)-max(aLo, bLo), 0)), float32(first*(aHi-aLo)), float32(second*(bHi-bLo))
	}
	return shared / (first + second - shared)
}
