package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The general registers of a sliding kernel, beside those that finish a row.
var (
	bias    = offset
	left    = ahead
	column  = sources[4]   // the top of the next column of inputs
	below   = sources[5:7] // the offsets of the other two rows from it
	filters = sources[7]
)

// slidingSteps gives the taps of each step, for each column of the window. A step of bytes takes a whole
// column. A step of words takes its top two taps, or its last with the last of the column before.
func (f family) slidingSteps() [3][][]int {
	if f.element == bytes {
		return [3][][]int{{{0, 3, 6, -1}}, {{1, 4, 7, -1}}, {{2, 5, 8, -1}}}
	}
	return [3][][]int{{{0, 3}, {-1, 6}}, {{1, 4}}, {{2, 5}, {7, 8}}}
}

func (f family) slidingTaps() []int {
	steps := f.slidingSteps()
	return slices.Concat(slices.Concat(steps[:]...)...)
}

func (k kernel) slideAlongLines() {
	k.MOVQ(field("Weights"), filters)
	k.MOVQ(field("Bias"), bias)
	k.MOVQ(field("Steps"), step)
	for i, row := range below {
		k.MOVL(at(step, 4*(i+1)), row.As32())
	}
	k.eachMode(label("done"), func(m mode) {
		k.mark(label("%sLine", m.name))
		k.slide(m)
		k.ADDQ(imm(pixelSize), pixel)
		k.CMPQ(pixel, pixelsEnd)
		k.JCS(label("%sLine", m.name))
	})
}

func lineField(name string) operand.Mem { return field("Line+Line_" + name) }

// slide computes one line. Row i of the sums is the output that has had i+1 columns of its window.
func (k kernel) slide(m mode) {
	k.MOVL(at(pixel, 0), column.As32())
	k.ADDQ(field("Src"), column)
	k.MOVL(at(pixel, 4), dst.As32())
	k.ADDQ(field("Dst"), dst)
	k.MOVQ(lineField("Count"), left)
	k.takeColumn(0)
	if k.stride() == 1 {
		k.takeColumn(1, 0)
	}
	k.mark(label("%sPixel", m.name))
	if k.stride() == 1 {
		k.takeColumn(2, 1, 0)
	} else {
		k.takeColumn(1)
		k.takeColumn(2, 0)
	}
	m.row(label("%sRow", m.name), k.row(2), at(dst, 0))
	k.ADDQ(lineField("DstStep"), dst)
	k.DECQ(left)
	k.JNE(label("%sPixel", m.name))
}

// takeColumn loads a column of inputs, and adds it to the outputs in whose windows it has those places.
func (k kernel) takeColumn(places ...int) {
	steps, count := k.slidingSteps(), 0
	for _, place := range places {
		count = max(count, len(steps[place]))
	}
	inputs := k.loadColumn(count)
	for _, place := range places {
		first := len(slices.Concat(steps[:place]...))
		for v, sum := range k.row(place) {
			if place == 0 {
				k.VMOVUPS(at(bias, v*k.size), sum)
			} else {
				k.VMOVUPS(k.sum(place-1, v), sum)
			}
			for s := range steps[place] {
				k.multiplyAdd(sum, inputs[s][v], at(filters, ((first+s)*k.vectors+v)*k.size), k.spare(finishing))
			}
		}
	}
	k.ADDQ(lineField("SrcStep"), column)
}

// finishing is the number of spare registers that the modes use.
const finishing = 4

// loadColumn gives the inputs of the first count steps of a column.
func (k kernel) loadColumn(count int) [][]reg.Physical {
	rows := []operand.Mem{at(column, 0), at(column, 0).Idx(below[0], 1), at(column, 0).Idx(below[1], 1)}
	free := func(i int) reg.Physical { return k.spare(finishing + i) }
	if k.element == bytes {
		// The fourth tap has no weight, so whatever its register holds will do.
		for i, row := range rows {
			k.VMOVUPS(row, free(i))
		}
		return [][]reg.Physical{k.interleave([]reg.Physical{free(0), free(1), free(2), free(3)}, free(4))}
	}
	loaded, lastBefore := free(0), free(1)
	top, bottom := []reg.Physical{free(2), free(3)}, []reg.Physical{free(4), free(5)}
	k.VPMOVZXBW(rows[0], top[1])
	k.VPMOVZXBW(rows[1], loaded)
	k.VPUNPCKLWD(loaded, top[1], top[0])
	k.VPUNPCKHWD(loaded, top[1], top[1])
	k.VPMOVZXBW(rows[2], loaded)
	if count > 1 {
		k.VPUNPCKLWD(loaded, lastBefore, bottom[0])
		k.VPUNPCKHWD(loaded, lastBefore, bottom[1])
	}
	k.VMOVUPS(loaded, lastBefore)
	return [][]reg.Physical{top, bottom}
}
