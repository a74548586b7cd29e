package main

import "fmt"

// A sliding kernel takes a column of a 3×3 window in one dot product. Its rows are the three outputs
// that a column of inputs reaches. Without dot products there is nothing to unpack, and so nothing to gain.
const slidingDepth = 4

var (
	slidingShapes = []shape{{3, 4}}
	slidingTaps   = []int{0, 3, 6, -1, 1, 4, 7, -1, 2, 5, 8, -1}
)

// The general registers of a sliding kernel, beside those that finish a row.
var (
	column, bias     = step, stepsEnd
	below            = offsets[:2] // the offsets of the other two rows from the top of a column
	srcStep, dstStep = offsets[2], offsets[3]
)

func (k *kernel) slideAlongLines() {
	k.Go("LDPW 4(%s), (%s, %s)", step, below[0], below[1])
	k.field("Weights", weights)
	k.field("Bias", bias)
	k.field("Line+Line_SrcStep", srcStep)
	k.field("Line+Line_DstStep", dstStep)
	k.eachEpilogue("done", func(e epilogue) {
		k.Label("%sLine", e.mode)
		k.slide(e)
		k.Label("%sEnd", e.mode)
		k.Go("ADD $%d, %s", pixelSize, pixel)
		k.Go("CMP %s, %s", pixelsEnd, pixel)
		k.Go("BLO %sLine", e.mode)
	})
}

// slide computes one line. Its loop is unrolled until the rows of sums are back in their roles.
func (k *kernel) slide(e epilogue) {
	k.Go("LDPW (%s), (%s, %s)", pixel, column, dst)
	k.field("Src", scratch)
	k.Go("ADD %s, %s", scratch, column)
	k.field("Dst", scratch)
	k.Go("ADD %s, %s", scratch, dst)
	k.field("Line+Line_Count", left)
	at := 0 // the next column of the line
	take := func(count int) {
		for range count {
			k.takeColumn(at)
			at++
		}
	}
	take(k.rows - k.stride)
	k.Label("%sPixels", e.mode)
	for row, sums := range k.sums {
		take(k.stride)
		k.storePixel(fmt.Sprint(e.mode, "Pixel", row), e, sums)
		k.Go("SUBS $1, %s", left)
		k.Go("BEQ %sEnd", e.mode)
	}
	k.Go("B %sPixels", e.mode)
}

// takeColumn loads a column of inputs, and adds it to every output whose window has it.
func (k *kernel) takeColumn(at int) {
	free := k.spare[4+k.vectors:] // the epilogues have the others
	taps, w := free[:slidingDepth], free[slidingDepth+1:][:k.vectors]
	// The fourth tap has no weight, so whatever its register holds will do.
	k.Load(vectorBytes, taps[0], column, 0)
	for i, offset := range below {
		k.LoadIndexed(vectorBytes, taps[1+i], column, offset)
	}
	k.Go("ADD %s, %s", srcStep, column)
	inputs := k.interleave(taps, free[slidingDepth])
	for place := min(at, k.rows-1); place >= 0; place-- {
		if (at-place)%k.stride != 0 {
			continue
		}
		sums := k.sums[(at-place)/k.stride%k.rows]
		if place == 0 {
			k.LoadAll(sums, bias, 0)
		}
		k.LoadAll(w, weights, place*k.vectors*vectorBytes)
		for v, sum := range sums {
			k.Word(k.product[0], sum, inputs[v], w[v])
		}
	}
}

// storePixel finishes one output, by way of the frame if it is narrower than the tile.
func (k *kernel) storePixel(name string, e epilogue, sums []int) {
	k.Go("MOVD $spill-%d(SP), %s", k.spillBytes(), spillRow)
	k.Go("CMP $0, %s", partBytes)
	k.Go("CSEL EQ, %s, %s, %s", dst, spillRow, dstRow)
	e.row(sums)
	k.Go("CBZ %s, %sDone", partBytes, name)
	k.Go("MOVD %s, %s", dst, dstRow)
	k.copyPart(name+"Bit", spillRow, dstRow)
	k.Label("%sDone", name)
	k.Go("ADD %s, %s", dstStep, dst)
}
