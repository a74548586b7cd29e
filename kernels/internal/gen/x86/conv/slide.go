package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The general registers of a sliding kernel, beside those that finish a row.
var (
	bias   = offset
	left   = ahead
	column = sources[4] // the top of the next column of inputs
	// The rows of a window are evenly spaced.
	oneDown, threeDown = sources[5], sources[6]
	filters            = sources[7]
)

// window gives the size of a sliding window along both axes.
func (f family) window() int { return f.shapes[0].rows }

// slidingSteps gives the taps of each step, for each column of the window. Steps go down a column. A step of two
// takes the last, odd tap with that of the column before, which every other column then does without.
func (f family) slidingSteps() [][][]int {
	size, depth := f.window(), f.depth()
	columns := make([][][]int, size)
	for place := range columns {
		for top := 0; top < size; top += depth {
			taps := slices.Repeat([]int{-1}, depth)
			for i := range min(depth, size-top) {
				taps[i] = (top+i)*size + place
			}
			if depth == 2 && top == size-1 {
				if place%2 == 1 {
					continue
				}
				if taps[0], taps[1] = taps[0]-1, taps[0]; place == 0 {
					taps[0] = -1
				}
			}
			columns[place] = append(columns[place], taps)
		}
	}
	return columns
}

func (f family) slidingTaps() []int { return slices.Concat(slices.Concat(f.slidingSteps()...)...) }

func (k kernel) slideAlongLines() {
	k.MOVQ(field("Weights"), filters)
	k.MOVQ(field("Bias"), bias)
	k.MOVQ(field("Steps"), step)
	k.MOVL(at(step, 4), oneDown.As32())
	k.LEAQ(at(oneDown, 0).Idx(oneDown, 2), threeDown)
	// The modes share the loop, which is long, and part only to finish a pixel.
	k.MOVQ(field("Scale"), scales)
	k.eachMode("started", func(m mode) { m.start() })
	k.Label("line")
	k.slide()
	k.ADDQ(imm(pixelSize), pixel)
	k.CMPQ(pixel, pixelsEnd)
	k.JCS(label("line"))
}

func lineField(name string) operand.Mem { return field("Line+Line_" + name) }

// slide computes one line. Row i of the sums is the output that has had i+1 columns of its window.
func (k kernel) slide() {
	size, stride := k.window(), k.stride()
	k.MOVL(at(pixel, 0), column.As32())
	k.ADDQ(field("Src"), column)
	k.MOVL(at(pixel, 4), dst.As32())
	k.ADDQ(field("Dst"), dst)
	k.MOVQ(lineField("Count"), left)
	for place := range size - stride {
		k.takeColumn(place, size)
	}
	// The last columns of a line serve fewer outputs, which saves much on a small map.
	ending := func(outputs int) operand.LabelRef { return label("left%d", outputs) }
	take := func(outputs int) {
		k.mark(ending(outputs))
		for place := size - stride; place < size; place++ {
			k.takeColumn(place, outputs)
		}
	}
	most, summed := (size+stride-1)/stride, label("summed")
	k.CMPQ(left, imm(most))
	k.JGE(ending(most))
	k.mark(label("ending"))
	for outputs := most - 1; outputs > 0; outputs-- {
		if outputs > 1 {
			k.CMPQ(left, imm(outputs))
			k.JLT(label("fewer%d", outputs))
		}
		take(outputs)
		k.JMP(summed)
		k.mark(label("fewer%d", outputs))
	}
	take(most)
	k.mark(summed)
	if k.slidesShort() {
		k.widenRow(k.row(size - 1))
	}
	k.eachMode("stored", func(m mode) {
		if k.sharesSpares() {
			m.start()
		}
		m.row(label("%sRow", m.name), k.row(size-1), at(dst, 0))
	})
	k.ADDQ(lineField("DstStep"), dst)
	k.DECQ(left)
	k.CMPQ(left, imm(most))
	k.JGE(ending(most))
	k.TESTQ(left, left)
	k.JNE(label("ending"))
}

// takeColumn loads a column of inputs. next is its place in the window of the next output, and outputs is the
// most outputs that it is added to.
func (k kernel) takeColumn(next, outputs int) {
	steps := k.slidingSteps()
	for s := range steps[0] {
		var inputs []reg.Physical
		for i, place := 0, next; i < outputs && place >= 0; i, place = i+1, place-k.stride() {
			if s >= len(steps[place]) {
				continue
			}
			if inputs == nil {
				inputs = k.loadStep(s)
			}
			first := len(slices.Concat(steps[:place]...)) + s
			for v, x := range inputs {
				sum, w := k.sum(place, v), at(filters, (first*len(inputs)+v)*k.size)
				switch {
				case s > 0:
					k.multiplyAdd(sum, x, w, k.free(0))
				case place > 0:
					k.multiplyOnto(sum, k.sum(place-1, v), x, w, k.free(0))
				case k.slidesShort():
					k.multiply(sum, x, w)
				default:
					k.multiplyOnto(sum, at(bias, v*k.size), x, w, k.free(0))
				}
			}
		}
		if inputs == nil { // the last tap waits for the next column
			k.loadTap(k.window()-1, k.free(1))
		}
	}
	k.ADDQ(lineField("SrcStep"), column)
}

// widenRow turns the short sums in the first half of a row into all of it, in order, and adds the bias.
func (k kernel) widenRow(sums []reg.Physical) {
	for v, short := range sums[:2] {
		k.VEXTRACTI128(imm(1), short, resized(sums[2+v], 16))
	}
	for v, sum := range sums {
		k.VPMOVSXWD(resized(sum, 16), sum)
		k.VPADDD(at(bias, v*k.size), sum, sum)
	}
}

// finishing is the number of spare registers that the modes need.
const finishing = 4

// sharesSpares reports that the registers are too few for the modes to keep theirs from one pixel to the next.
func (k kernel) sharesSpares() bool { return !k.evex && k.window() > 3 }

// free gives the registers in which a column is taken. The second outlasts a pixel.
func (k kernel) free(i int) reg.Physical {
	switch {
	case k.slidesShort():
		return k.sum(i/2, 2+i%2)
	case k.sharesSpares() && i != 1:
		return k.spare(i)
	}
	return k.spare(finishing + i)
}

func (k kernel) loadTap(row int, into reg.Physical) {
	top := at(column, 0)
	from := []operand.Mem{top, top.Idx(oneDown, 1), top.Idx(oneDown, 2), top.Idx(threeDown, 1), top.Idx(oneDown, 4)}[row]
	if k.element == words {
		k.VPMOVZXBW(from, into)
	} else {
		k.VMOVUPS(from, into)
	}
}

// loadStep gives the inputs of a step of the present column.
func (k kernel) loadStep(s int) []reg.Physical {
	free, top := k.free, s*k.depth()
	if k.depth() == 4 {
		// A tap past the window has no weight, so whatever its register holds will do.
		for i := range min(4, k.window()-top) {
			k.loadTap(top+i, free(i))
		}
		return k.interleave([]reg.Physical{free(0), free(1), free(2), free(3)}, free(4))
	}
	first, second, inputs := free(1), free(0), []reg.Physical{free(2), free(3)}
	low, high := k.VPUNPCKLWD, k.VPUNPCKHWD
	if k.element == bytes {
		low, high = k.VPUNPCKLBW, k.VPUNPCKHBW
	}
	last := top == k.window()-1
	if !last {
		first = inputs[1]
		k.loadTap(top, first)
		top++
	}
	k.loadTap(top, second)
	low(second, first, inputs[0])
	high(second, first, inputs[1])
	if last {
		k.VMOVUPS(second, first)
	}
	return inputs
}
