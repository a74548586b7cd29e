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

// slidingSteps gives the taps of each step, for each column of the window. A step of four takes a whole
// column. A step of two takes its top two taps, or its last with the last of the column before.
func (f family) slidingSteps() [3][][]int {
	if f.depth() == 4 {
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
	if k.slidesShort() {
		k.lengthenRow(k.row(2))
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
		vectors := len(inputs[0])
		for v, sum := range k.row(place)[:vectors] {
			switch {
			case place > 0:
				k.VMOVUPS(k.sum(place-1, v), sum)
			case k.slidesShort():
				k.VPXOR(sum, sum, sum)
			default:
				k.VMOVUPS(at(bias, v*k.size), sum)
			}
			for s := range steps[place] {
				k.multiplyAdd(sum, inputs[s][v], at(filters, ((first+s)*vectors+v)*k.size), k.free(0))
			}
		}
	}
	k.ADDQ(lineField("SrcStep"), column)
}

// lengthenRow turns the short sums in the first half of a row into all of it, in order, and adds the bias.
func (k kernel) lengthenRow(sums []reg.Physical) {
	for v, short := range sums[:2] {
		k.VEXTRACTI128(imm(1), short, resized(sums[2+v], 16))
	}
	for v, sum := range sums {
		k.VPMOVSXWD(resized(sum, 16), sum)
		k.VPADDD(at(bias, v*k.size), sum, sum)
	}
}

// free gives the registers that hold neither sums nor what the modes need. The second outlasts a pixel.
func (k kernel) free(i int) reg.Physical {
	if k.slidesShort() {
		return k.sum(i/2, 2+i%2)
	}
	const finishing = 4
	return k.spare(finishing + i)
}

// loadColumn gives the inputs of the first count steps of a column.
func (k kernel) loadColumn(count int) [][]reg.Physical {
	rows := []operand.Mem{at(column, 0), at(column, 0).Idx(below[0], 1), at(column, 0).Idx(below[1], 1)}
	free := k.free
	if k.depth() == 4 {
		// The fourth tap has no weight, so whatever its register holds will do.
		for i, row := range rows {
			k.VMOVUPS(row, free(i))
		}
		return [][]reg.Physical{k.interleave([]reg.Physical{free(0), free(1), free(2), free(3)}, free(4))}
	}
	loaded, lastBefore := free(0), free(1)
	top, bottom := []reg.Physical{free(2), free(3)}, []reg.Physical{free(4), free(5)}
	load, low, high := k.VPMOVZXBW, k.VPUNPCKLWD, k.VPUNPCKHWD
	if k.element == bytes {
		load, low, high = k.VMOVUPS, k.VPUNPCKLBW, k.VPUNPCKHBW
	}
	load(rows[0], top[1])
	load(rows[1], loaded)
	low(loaded, top[1], top[0])
	high(loaded, top[1], top[1])
	load(rows[2], loaded)
	if count > 1 {
		low(loaded, lastBefore, bottom[0])
		high(loaded, lastBefore, bottom[1])
	}
	k.VMOVUPS(loaded, lastBefore)
	return [][]reg.Physical{top, bottom}
}
