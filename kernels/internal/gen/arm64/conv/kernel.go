package main

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// The general registers.
const (
	call asm.R = iota
	pixel
	pixelsEnd
	step
	stepsEnd
	weights
	tileHeight
	scratch

	mode      asm.R = 16
	zeroCode  asm.R = 23
	lowCode   asm.R = 24
	highCode  asm.R = 25
	partBytes asm.R = 26 // of a row that is narrower than the tile, or else 0
)

var (
	sources = []asm.R{8, 9, 10, 11, 12, 13, 14, 15}
	offsets = []asm.R{19, 20, 21, 22}
)

const pixelSize = 8

// kernel emits one function.
type kernel struct {
	output
	family
	shape
	// sums holds the accumulators of each row, and spare the other vectors. Those are the lowest, since
	// only they can supply a 16-bit lane to a multiplication.
	sums  [][]int
	spare []int
}

func newKernel(o output, f family, s shape) *kernel {
	k := &kernel{output: o, family: f, shape: s, spare: span(0, vectorCount-s.rows*s.vectors)}
	for row := range s.rows {
		k.sums = append(k.sums, span(len(k.spare)+row*s.vectors, s.vectors))
	}
	return k
}

func span(first, count int) []int {
	list := make([]int, count)
	for i := range list {
		list[i] = first + i
	}
	return list
}

func (k *kernel) symbol() string {
	return fmt.Sprintf("%sTile%dx%d", tiles.Name(k.kind(), k.element == floats, k.target), k.pixels(), k.columns())
}

// pixels gives the number of outputs that are finished together.
func (k *kernel) pixels() int {
	if k.stride > 0 {
		return 1
	}
	return k.rows
}

// field loads a field of the Call, at the offset that the compiler puts into go_asm.h.
func (k *kernel) field(name string, to asm.R) { k.Go("MOVD Call_%s(%s), %s", name, call, to) }

func (k *kernel) emit() {
	k.Text(k.symbol(), k.spillBytes(), 8)
	k.Go("MOVD c+0(FP), %s", call)
	k.table("Pixels", 3, pixel, pixelsEnd)
	k.table("Steps", 2, step, stepsEnd)
	k.prepareFinish()
	if k.stride > 0 {
		k.slideAlongLines()
	} else {
		k.sumTiles()
	}
	k.Go("RET")
}

func (k *kernel) sumTiles() {
	k.Label("tile")
	k.startSums()
	k.chooseHeight()
	for height := 1; height <= k.rows; height++ {
		k.sumRows(height)
	}
	k.finish()
	k.Go("ADD %s<<3, %s", tileHeight, pixel)
	k.Go("CMP %s, %s", pixelsEnd, pixel)
	k.Go("BLO tile")
}

// table loads the bounds of a slice whose elements have 2^shift bytes.
func (k *kernel) table(name string, shift int, start, end asm.R) {
	k.field(name, start)
	k.field(name+"+8", end)
	k.Go("ADD %s<<%d, %s, %s", end, shift, start, end)
}

func (k *kernel) startSums() {
	switch {
	case k.short():
		for _, sum := range slices.Concat(k.sums...) {
			k.Word("movi vD.16b, #0", sum)
		}
	case k.pairsRows():
		bias := k.loadBias()
		for row, sums := range k.sums {
			for v, sum := range sums {
				k.Lanes(zips[row%2], "2d", sum, bias[v], bias[v])
			}
		}
	default:
		k.field("Bias", scratch)
		for _, sums := range k.sums {
			k.LoadAll(sums, scratch, 0)
		}
	}
	k.field("Weights", weights)
	k.field("Steps", step)
	k.field("Src", scratch)
}

func (k *kernel) loadBias() []int {
	k.field("Bias", scratch)
	k.LoadAll(k.spare[:k.vectors], scratch, 0)
	return k.spare[:k.vectors]
}

// chooseHeight shares the last pixels evenly between two tiles, since a very low one waits for its
// weights. It falls through for the height 1.
func (k *kernel) chooseHeight() {
	k.Go("SUB %s, %s, %s", pixel, pixelsEnd, tileHeight)
	k.Go("CMP $%d, %s", 2*k.rows*pixelSize, tileHeight)
	k.Go("BGE rows%d", k.rows)
	k.Go("LSR $3, %s", tileHeight)
	k.Go("CMP $%d, %s", k.rows, tileHeight)
	k.Go("BLE last")
	k.Go("ADD $1, %s", tileHeight)
	k.Go("LSR $1, %s", tileHeight)
	k.Label("last")
	for height := k.rows; height > 1; height-- {
		k.Go("CMP $%d, %s", height, tileHeight)
		k.Go("BEQ rows%d", height)
	}
}

func (k *kernel) sumRows(height int) {
	k.Label("rows%d", height)
	k.Go("MOVD $%d, %s", height, tileHeight)
	for row, source := range sources[:height] {
		k.Go("MOVWU %d(%s), %s", row*pixelSize, pixel, source)
		k.Go("ADD %s, %s", scratch, source)
	}
	k.Go("CMP %s, %s", stepsEnd, step)
	if k.servesWinograd() {
		k.Go("BNE step%d", height)
		k.resume(height)
	} else {
		k.Go("BEQ finish")
	}
	k.Label("step%d", height)
	k.step(k, height)
	k.Go("CMP %s, %s", stepsEnd, step)
	k.Go("BNE step%d", height)
	if height < k.rows {
		k.Go("B finish")
	}
}

func (k *kernel) resume(height int) {
	k.Go("MOVBU Call_Resume(%s), %s", call, scratch)
	k.Go("CBZ %s, finish", scratch)
	for row := range height {
		k.addFrom(sources[row], k.sums[row], k.spare)
	}
	k.Go("B finish")
}

// addFrom adds a row in memory to sums.
func (k *kernel) addFrom(from asm.R, sums, free []int) {
	add := "add"
	if k.element == floats {
		add = "fadd"
	}
	k.LoadAll(free[:k.vectors], from, 0)
	for v, sum := range sums {
		k.Lanes(add, "4s", sum, sum, free[v])
	}
}
