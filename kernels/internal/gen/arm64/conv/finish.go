package main

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
)

// What the general registers hold once the sums are taken.
var (
	dst, dstPixels, dstRow = sources[0], sources[1], sources[2]
	spill, spillRow, left  = sources[3], sources[4], sources[5]
	carried                = sources[6:8]
)

// NEON has no masks. A tile that is wider than its Columns is finished into the frame, by a table of
// pixels that points there, and the first bytes of each row are then copied out.
const spillPitch = 4 * vectorBytes

func (k *kernel) spillBytes() int { return k.rows * spillPitch }

func (o output) spillTable() {
	o.WriteString("\n")
	for row := range sources {
		fmt.Fprintf(o, "DATA spillPixels<>+%d(SB)/4, $%d\n", row*pixelSize+4, row*spillPitch)
	}
	fmt.Fprintf(o, "GLOBL spillPixels<>(SB), RODATA|NOPTR, $%d\n", len(sources)*pixelSize)
}

// epilogue is the code for one tile.Mode: what it loads for a tile, and what it does with a row.
type epilogue struct {
	mode  string
	start func()
	row   func(sums []int)
}

// epilogues lists the modes of a kernel. The last also serves those that are not listed.
func (k *kernel) epilogues() []epilogue {
	var list []epilogue
	if k.servesWinograd() {
		list = append(list, epilogue{"Sums", func() {}, k.storeWhole})
	}
	if k.element == floats {
		return append(list, epilogue{"Accumulate", k.startAccumulating, k.accumulate}, epilogue{"Store", k.loadBounds, k.storeFloats})
	}
	return append(list,
		epilogue{"PlainCodes", k.loadScales, func(sums []int) { k.storeCodes(sums, true) }},
		epilogue{"ChannelCodes", k.loadScales, k.storeChannelCodes},
		epilogue{"Store", func() { k.loadScales(); k.loadBounds() }, k.storeScaled},
		epilogue{"Codes", k.startCodes, func(sums []int) { k.storeCodes(sums, false) }})
}

// prepareFinish sets the registers that are the same for every tile.
func (k *kernel) prepareFinish() {
	k.field("Mode", mode)
	if k.element != floats {
		k.Go("MOVD $const_Store, %s", scratch)
		k.Go("CMP $const_PlainStore, %s", mode)
		k.Go("CSEL EQ, %s, %s, %[2]s", scratch, mode)
	}
	k.field("Columns", scratch)
	k.Go("LSL $2, %s, %s", scratch, partBytes)
	if k.element != floats {
		k.Go("CMP $const_Store, %s", mode)
		k.Go("CSEL EQ, %s, %s, %[1]s", partBytes, scratch)
		k.Go("MOVH Call_Zero(%s), %s", call, zeroCode)
		k.Go("MOVBU Call_Lowest(%s), %s", call, lowCode)
		k.Go("FMOVS Call_Hi(%s), F0", call)
		k.Go("FCVTZSS F0, %s", highCode)
		k.Go("ADD %s, %s", zeroCode, highCode)
	}
	k.Go("CMP $%d, %s", k.columns(), scratch)
	k.Go("CSEL EQ, ZR, %s, %[1]s", partBytes)
	if k.servesWinograd() {
		k.Go("CMP $const_Sums, %s", mode)
		k.Go("CSEL EQ, ZR, %s, %[1]s", partBytes)
	}
}

func (k *kernel) finish() {
	k.Label("finish")
	if k.pairsRows() {
		k.unzipRows()
	} else if k.short() {
		k.widenSums()
	}
	k.field("Dst", dst)
	k.Go("MOVD %s, %s", pixel, dstPixels)
	k.Go("CBZ %s, aimed", partBytes)
	k.Go("MOVD $spill-%d(SP), %s", k.spillBytes(), dst)
	k.Go("MOVD $spillPixels<>(SB), %s", dstPixels)
	k.Label("aimed")
	k.eachEpilogue("stored", func(e epilogue) {
		for row, sums := range k.sums {
			if row > 0 {
				k.Go("CMP $%d, %s", row, tileHeight)
				k.Go("BEQ stored")
			}
			k.Go("MOVWU %d(%s), %s", row*pixelSize+4, dstPixels, dstRow)
			k.Go("ADD %s, %s", dst, dstRow)
			e.row(sums)
		}
	})
	k.copyParts(true)
}

// eachEpilogue emits a body for each mode, of which the call's runs. The label done follows them.
func (k *kernel) eachEpilogue(done string, body func(epilogue)) {
	epilogues := k.epilogues()
	for i, e := range epilogues {
		last := i == len(epilogues)-1
		if !last {
			k.Go("CMP $const_%s, %s", e.mode, mode)
			k.Go("BNE not%s", e.mode)
		}
		e.start()
		body(e)
		if !last {
			k.Go("B %s", done)
			k.Label("not%s", e.mode)
		}
	}
	k.Label("%s", done)
}

// copyParts copies the rows of a narrow tile out of the frame, or into it.
func (k *kernel) copyParts(out bool) {
	name, from, to := "copyIn", dstRow, spillRow
	if out {
		name, from, to = "copyOut", spillRow, dstRow
	}
	k.Go("CBZ %s, %sDone", partBytes, name)
	k.Go("MOVD %s, %s", tileHeight, left)
	k.Go("MOVD $spill-%d(SP), %s", k.spillBytes(), spill)
	k.Label("%s", name)
	k.Go("SUB $1, %s", left)
	k.Go("ADD %s<<3, %s, %s", left, pixel, dstRow)
	k.Go("MOVWU 4(%s), %[1]s", dstRow)
	k.field("Dst", scratch)
	k.Go("ADD %s, %s", scratch, dstRow)
	k.Go("ADD %s<<%d, %s, %s", left, bits.TrailingZeros(spillPitch), spill, spillRow)
	k.copyPart(name, from, to)
	k.Go("CBNZ %s, %s", left, name)
	k.Label("%sDone", name)
}

// copyPart copies partBytes, by the bits of that number.
func (k *kernel) copyPart(name string, from, to asm.R) {
	for bit := bits.Len(uint(4*k.columns()-1)) - 1; bit >= 0 && (bit >= 2 || k.element != floats); bit-- {
		k.Go("TBZ $%d, %s, %s%[1]d", bit, partBytes, name)
		for range 1 << bit / 16 {
			k.Go("LDP.P 16(%s), (%s, %s)", from, carried[0], carried[1])
			k.Go("STP.P (%s, %s), 16(%s)", carried[0], carried[1], to)
		}
		if moves := []string{"MOVB", "MOVH", "MOVW", "MOVD"}; bit < len(moves) {
			k.Go("%s.P %d(%s), %s", moves[bit], 1<<bit, from, carried[0])
			k.Go("%s.P %s, %d(%s)", moves[bit], carried[0], 1<<bit, to)
		}
		k.Label("%s%d", name, bit)
	}
}

// The spare vectors hold these while a tile is finished.
func (k *kernel) low() int      { return k.spare[0] }
func (k *kernel) high() int     { return k.spare[1] }
func (k *kernel) zero() int     { return k.spare[2] }
func (k *kernel) mask() int     { return k.spare[3] }
func (k *kernel) scales() []int { return k.spare[4:][:k.vectors] }

func (k *kernel) loadScales() {
	k.field("Scale", scratch)
	k.LoadAll(k.scales(), scratch, 0)
}

func (k *kernel) scale(sums []int) {
	for _, sum := range sums {
		k.Lanes("scvtf", "4s", sum, sum)
	}
	for v, sum := range sums {
		k.Lanes("fmul", "4s", sum, sum, k.scales()[v])
	}
}

func (k *kernel) startCodes() {
	k.loadScales()
	k.Word("dup vD.8h, wN", k.zero(), int(zeroCode))
	k.Word("dup vD.16b, wN", k.low(), int(lowCode))
	k.Word("dup vD.16b, wN", k.high(), int(highCode))
}

// storeCodes clamps once, on bytes: the conversion and every step after it saturate.
func (k *kernel) storeCodes(sums []int, plain bool) {
	k.scale(sums)
	for _, sum := range sums {
		k.Lanes("fcvtns", "4s", sum, sum)
	}
	k.storeNarrowed(sums, plain)
}

func (k *kernel) storeChannelCodes(sums []int) {
	k.scale(sums)
	k.field("Bounds", scratch)
	for v, sum := range sums {
		for row, bound := range []int{k.low(), k.high(), k.zero()} {
			k.Load(vectorBytes, bound, scratch, (row*len(sums)+v)*vectorBytes)
		}
		k.Lanes("fmax", "4s", sum, sum, k.low())
		k.Lanes("fmin", "4s", sum, sum, k.high())
		k.Lanes("fcvtns", "4s", sum, sum)
		k.Lanes("add", "4s", sum, sum, k.zero())
	}
	k.storeNarrowed(sums, true)
}

func (k *kernel) storeNarrowed(sums []int, plain bool) {
	halves := k.narrow(sums, "sqxtn vD.4h, vN.4s", "sqxtn2 vD.8h, vN.4s")
	if !plain {
		for _, half := range halves {
			k.Lanes("sqadd", "8h", half, half, k.zero())
		}
	}
	codes := k.narrow(halves, "sqxtun vD.8b, vN.8h", "sqxtun2 vD.16b, vN.8h")[0]
	if !plain {
		k.Lanes("umax", "16b", codes, codes, k.low())
		k.Lanes("umin", "16b", codes, codes, k.high())
	}
	k.Store(k.columns()&^4, codes, dstRow, 0)
	if k.columns() == 12 {
		k.Go("ADD $8, %s", dstRow)
		k.Word("st1 {vD.s}[2], [xN]", codes, int(dstRow))
	}
}

// narrow packs each two vectors into the first of them.
func (k *kernel) narrow(vectors []int, forms ...string) []int {
	var packed []int
	for pair := range slices.Chunk(vectors, 2) {
		for half, v := range pair {
			k.Word(forms[half], pair[0], v)
		}
		packed = append(packed, pair[0])
	}
	return packed
}

func (k *kernel) loadBounds() {
	for i, name := range []string{"Lo", "Hi"} {
		k.Go("ADD $Call_%s, %s, %s", name, call, scratch)
		k.Word("ld1r {vD.4s}, [xN]", []int{k.low(), k.high()}[i], int(scratch))
	}
}

// storeScaled clamps by comparing, because FMAX would turn −0 into a bound of +0, and the results of
// integer layers are the same bits on every CPU.
func (k *kernel) storeScaled(sums []int) {
	k.scale(sums)
	for _, sum := range sums {
		k.Lanes("fcmgt", "4s", k.mask(), k.low(), sum)
		k.Lanes("bit", "16b", sum, k.low(), k.mask())
		k.Lanes("fcmgt", "4s", k.mask(), sum, k.high())
		k.Lanes("bit", "16b", sum, k.high(), k.mask())
	}
	k.storeWhole(sums)
}

func (k *kernel) startAccumulating() {
	k.copyParts(false)
	k.loadBounds()
}

func (k *kernel) accumulate(sums []int) {
	k.addFrom(dstRow, sums, k.scales())
	k.storeFloats(sums)
}

func (k *kernel) storeFloats(sums []int) {
	for _, sum := range sums {
		k.Lanes("fmax", "4s", sum, sum, k.low())
	}
	for _, sum := range sums {
		k.Lanes("fmin", "4s", sum, sum, k.high())
	}
	k.storeWhole(sums)
}

func (k *kernel) storeWhole(sums []int) { k.StoreAll(sums, dstRow, 0) }
