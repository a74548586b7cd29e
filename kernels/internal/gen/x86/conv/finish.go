package main

import (
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// What the general registers hold once the sums are taken.
var (
	height   = offset
	dst      = weights
	dstPixel = step
	scales   = sources[0]
	mask     = sources[1]
	bounds   = mask
	scratch  = sources[2:4]
)

// tables holds the constants of one file.
type tables struct {
	// laneOrder undoes what packing 32-bit lanes to bytes does to their order.
	laneOrder operand.Mem
	// ramp is maskLanes set lanes and as many clear ones: a window into it is a mask.
	ramp operand.Mem
	// ones is a vector of words, with which VPMADDWD adds neighbours.
	ones operand.Mem
	// lowestWords is a vector of −32768, and lowBytes one that masks the low byte of each word.
	lowestWords, lowBytes operand.Mem
}

const maskLanes = 32

func newTables(c *build.Context, t target) tables {
	order := c.StaticGlobal("laneOrder")
	c.DataAttributes(attr.RODATA | attr.NOPTR)
	for i, lanes := 0, t.width/16; i < 4*lanes; i++ {
		c.AppendDatum(operand.U32(i%lanes*4 + i/lanes))
	}
	if t.evex {
		return tables{laneOrder: order}
	}
	ramp := c.StaticGlobal("ramp")
	c.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := range maskLanes {
		c.AppendDatum(operand.I64(min(i/(maskLanes/2)-1, 0)))
	}
	if t != avx2 {
		return tables{laneOrder: order, ramp: ramp}
	}
	words := func(name string, word uint64) operand.Mem {
		table := c.StaticGlobal(name)
		c.DataAttributes(attr.RODATA | attr.NOPTR)
		for range t.width / 8 {
			c.AppendDatum(operand.U64(word * 0x0001_0001_0001_0001))
		}
		return table
	}
	return tables{laneOrder: order, ramp: ramp, ones: words("ones", 1), lowestWords: words("lowestWords", 0x8000), lowBytes: words("lowBytes", 0xff)}
}

// masks holds the valid lanes of each vector of a row. The first holds the valid bytes too.
var masks = []reg.Register{reg.K1, reg.K2, reg.K3, reg.K4}

func (k kernel) setMasks() {
	if !k.evex {
		return
	}
	k.MOVQ(field("Columns"), reg.RCX)
	k.NEGQ(reg.RCX)
	k.MOVQ(operand.I32(-1), offset)
	k.SHRQ(reg.CL, offset)
	k.KMOVQ(offset, masks[0])
	for v := 1; v < k.vectors; v++ {
		k.KSHIFTRQ(imm(v*k.size/4), masks[0], masks[v])
	}
}

// mode is the code for one tile.Mode: what it loads for a tile, and what it does with a row.
type mode struct {
	name  string
	start func()
	row   finisher
	// whole, if it is set, does faster what row does with all rows and columns of a tile.
	whole func()
}

// finisher stores a row of sums. Its labels start with the name.
type finisher func(name operand.LabelRef, sums []reg.Physical, to operand.Mem)

// modes lists the modes of a kernel. The last also serves those that are not listed.
func (k kernel) modes() []mode {
	var modes []mode
	if k.servesWinograd() {
		modes = append(modes, mode{"Sums", func() {}, k.storeWhole, nil})
	}
	if k.element == floats {
		return append(modes, mode{"Accumulate", k.startAccumulating, k.accumulate, nil}, mode{"Store", k.startFloats, k.storeFloats, nil})
	}
	if k.evex && k.kind == dense {
		modes = append(modes, mode{"PlainStore", func() {}, k.storeUnclamped, nil})
	}
	return append(modes, mode{"PlainCodes", k.startPacking, k.storeCodes(unclamped), k.storeTwoRows(unclamped)},
		mode{"ChannelCodes", k.startChannels, k.storeCodes(byColumn), k.storeTwoRows(byColumn)},
		mode{"Codes", k.startCodes, k.storeCodes(alike), k.storeTwoRows(alike)}, mode{"Store", k.startFloats, k.storeScaled, k.storeAllRows()})
}

// constant is an immediate that go_asm.h defines.
type constant struct {
	operand.U8
	name string
}

func (c constant) Asm() string { return "$const_" + c.name }

func (k kernel) finish() {
	k.Label("finish")
	if k.kind == shortSums {
		k.widenSums()
	}
	k.MOVQ(field("Dst"), dst)
	k.MOVQ(field("Scale"), scales)
	k.eachMode(label("next"), func(m mode) {
		m.start()
		if m.whole != nil {
			k.CMPQ(height, imm(k.rows))
			k.JNE(label("%sRows", m.name))
			k.CMPQ(field("Columns"), imm(k.columns()))
			k.JNE(label("%sRows", m.name))
			m.whole()
			k.JMP(label("next"))
			k.mark(label("%sRows", m.name))
			k.loopOverRows(m)
			return
		}
		for row := range k.rows {
			m.row(label("%s%d", m.name, row), k.row(row), k.output(row))
			if row < k.rows-1 {
				k.CMPQ(height, imm(row+1))
				k.JEQ(label("next"))
			}
		}
	})
}

// loopOverRows moves each row in turn to the registers of the first, which keeps the rarer path small.
func (k kernel) loopOverRows(m mode) {
	m.row(label("%sRow", m.name), k.row(0), k.output(0))
	k.ADDQ(imm(pixelSize), pixel)
	k.DECQ(height)
	k.JEQ(label("next"))
	for row := 1; row < k.rows; row++ {
		for v, sum := range k.row(row) {
			k.VMOVAPS(sum, k.sum(row-1, v))
		}
	}
	k.JMP(label("%sRows", m.name))
}

func (k kernel) row(row int) []reg.Physical {
	var sums []reg.Physical
	for v := range k.vectors {
		sums = append(sums, k.sum(row, v))
	}
	return sums
}

// eachMode emits a body for each mode, of which the call's runs. The label done follows them.
func (k kernel) eachMode(done operand.LabelRef, body func(mode)) {
	modes := k.modes()
	for i, m := range modes {
		last := i == len(modes)-1
		if !last {
			k.skipUnless(m.name, label("%sNot%s", done, m.name))
		}
		body(m)
		if !last {
			k.JMP(done)
			k.mark(label("%sNot%s", done, m.name))
		}
	}
	k.mark(done)
}

func (k kernel) skipUnless(mode string, to operand.LabelRef) {
	k.Instruction(&ir.Instruction{Opcode: "CMPQ", Operands: []operand.Op{field("Mode"), constant{name: mode}}})
	k.JNE(to)
}

// widenSums adds the two 16-bit sums of each column, and its bias.
func (k kernel) widenSums() {
	k.MOVQ(field("Bias"), weights)
	for row := range k.rows {
		for v := range k.vectors {
			k.VPMADDWD(k.ones, k.sum(row, v), k.sum(row, v))
			k.VPADDD(at(weights, v*k.size), k.sum(row, v), k.sum(row, v))
		}
	}
}

func (k kernel) scale(sums []reg.Physical) {
	for v, sum := range sums {
		k.VCVTDQ2PS(sum, sum)
		k.VMULPS(at(scales, v*k.size), sum, sum)
	}
}

func (k kernel) startPacking() {
	if (k.evex || k.vectors > 2) && !k.unpacks() {
		k.VMOVUPS(k.laneOrder, k.spare(3))
	}
}

// clamping says where codes get their bounds and their zero point.
type clamping int

const (
	unclamped clamping = iota
	alike
	byColumn
)

func (k kernel) startChannels() {
	k.MOVQ(field("Bounds"), bounds)
	k.startPacking()
}

func (k kernel) startCodes() {
	k.VBROADCASTSS(field("Hi"), k.spare(0))
	k.VPBROADCASTW(field("Zero"), k.spare(1))
	k.VPBROADCASTB(field("Lowest"), k.spare(2))
	k.startPacking()
}

// storeCodes clamps from above while in float. Below, conversion and packs saturate the right way,
// so one maximum on bytes does for a whole row.
func (k kernel) storeCodes(how clamping) finisher {
	return func(name operand.LabelRef, sums []reg.Physical, to operand.Mem) {
		codes := k.packBytes(k.toWords(sums, how))
		if how == alike {
			k.VPMAXUB(resized(k.spare(2), int(codes.Size())), codes, codes)
		}
		k.storeBytes(name, codes, to)
	}
}

// toWords requantizes a row as far as 16 bits.
func (k kernel) toWords(sums []reg.Physical, how clamping) []reg.Physical {
	k.scale(sums)
	for v, sum := range sums {
		if how == alike {
			k.VMINPS(k.spare(0), sum, sum)
		}
		if how == byColumn {
			k.VMAXPS(at(bounds, v*k.size), sum, sum)
			k.VMINPS(at(bounds, (len(sums)+v)*k.size), sum, sum)
		}
		k.VCVTPS2DQ(sum, sum)
		if how == byColumn {
			k.VPADDD(at(bounds, (2*len(sums)+v)*k.size), sum, sum)
		}
	}
	var halves []reg.Physical
	for v := 0; v < len(sums); v += 2 {
		k.VPACKSSDW(sums[min(v+1, len(sums)-1)], sums[v], sums[v])
		if how == alike {
			k.VPADDSW(k.spare(1), sums[v], sums[v])
		}
		halves = append(halves, sums[v])
	}
	return halves
}

// storeTwoRows is storeCodes for a whole tile whose rows fill half a register: two are packed at once.
func (k kernel) storeTwoRows(how clamping) func() {
	if k.evex || k.perColumn() || k.vectors != 2 {
		return nil
	}
	return func() {
		k.VMOVUPS(k.laneOrder, k.spare(3))
		for row := 0; row < k.rows; row += 2 {
			codes := k.packBytes(slices.Concat(k.toWords(k.row(row), how), k.toWords(k.row(row+1), how)))
			if how == alike {
				k.VPMAXUB(k.spare(2), codes, codes)
			}
			k.VMOVUPS(resized(codes, 16), k.output(row))
			k.VEXTRACTI128(imm(1), codes, k.output(row+1))
		}
	}
}

// output gives the address of a row's results.
func (k kernel) output(row int) operand.Mem {
	k.MOVL(at(pixel, row*pixelSize+4), dstPixel.As32())
	return at(dst, 0).Idx(dstPixel, 1)
}

// packBytes narrows one or two registers of words to bytes in order, in the smallest register that
// holds them.
func (k kernel) packBytes(halves []reg.Physical) reg.Physical {
	codes := halves[0]
	if !k.evex && len(halves) == 1 {
		low, high := resized(codes, 16), resized(k.spare(3), 16)
		k.VEXTRACTI128(imm(1), codes, high)
		k.VPACKUSWB(high, low, low)
		if !k.unpacks() {
			k.VPSHUFD(imm(0b11_01_10_00), low, low)
		}
		return low
	}
	k.VPACKUSWB(halves[len(halves)-1], codes, codes)
	if !k.unpacks() {
		k.VPERMD(codes, k.spare(3), codes)
	}
	if k.evex && k.columns() <= 32 {
		return resized(codes, k.columns())
	}
	return codes
}

func (k kernel) storeBytes(name operand.LabelRef, codes reg.Physical, to operand.Mem) {
	if k.evex {
		k.VMOVDQU8(codes, masks[0], to)
		return
	}
	k.wholeOrPart(name, func() {
		if k.columns() == 8 {
			k.VMOVQ(codes, to)
		} else {
			k.VMOVUPS(codes, to)
		}
	}, func() {
		k.VMOVUPS(codes, spill)
		k.LEAQ(to, dstPixel)
		k.MOVQ(field("Columns"), scratch[0])
		// Eight bytes at a time from the end, and then one.
		k.mark(name + "Eight")
		k.CMPQ(scratch[0], imm(8))
		k.JLT(name + "Byte")
		k.MOVQ(spill.Offset(-8).Idx(scratch[0], 1), scratch[1])
		k.MOVQ(scratch[1], at(dstPixel, -8).Idx(scratch[0], 1))
		k.SUBQ(imm(8), scratch[0])
		k.JNE(name + "Eight")
		k.JMP(name + "Stored")
		k.mark(name + "Byte")
		k.MOVBLZX(spill.Offset(-1).Idx(scratch[0], 1), scratch[1].As32())
		k.MOVB(scratch[1].As8(), at(dstPixel, -1).Idx(scratch[0], 1))
		k.DECQ(scratch[0])
		k.JNE(name + "Byte")
	})
}

// wholeOrPart emits a store of a whole row, and for CPUs without masks a slower one of its first columns.
func (k kernel) wholeOrPart(name operand.LabelRef, whole, part func()) {
	k.CMPQ(field("Columns"), imm(k.columns()))
	k.JEQ(name + "Whole")
	part()
	k.JMP(name + "Stored")
	k.mark(name + "Whole")
	whole()
	k.mark(name + "Stored")
}

func (k kernel) startFloats() {
	k.VBROADCASTSS(field("Lo"), k.spare(0))
	k.VBROADCASTSS(field("Hi"), k.spare(1))
}

func (k kernel) startAccumulating() {
	if k.startFloats(); !k.evex {
		k.MOVQ(field("Columns"), scratch[0])
		k.NEGQ(scratch[0])
		k.LEAQ(k.ramp, mask)
		k.LEAQ(at(mask, 4*maskLanes).Idx(scratch[0], 4), mask)
	}
}

func (k kernel) loadMask(v int) reg.Physical {
	k.VMOVUPS(at(mask, v*k.size), k.spare(3))
	return k.spare(3)
}

func (k kernel) storeScaled(name operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	k.storeFloats(name, k.reals(sums), to)
}

// storeAllRows is storeScaled for a whole tile. With masks, that has little to save.
func (k kernel) storeAllRows() func() {
	if k.evex {
		return nil
	}
	return func() {
		k.skipUnless("PlainStore", label("clamps"))
		for row := range k.rows {
			k.storeWhole("", k.reals(k.row(row)), k.output(row))
		}
		k.JMP(label("next"))
		k.mark(label("clamps"))
		for row := range k.rows {
			k.storeWhole("", k.clamped(k.reals(k.row(row))), k.output(row))
		}
	}
}

// reals scales a row of sums, and puts its columns in order.
func (k kernel) reals(sums []reg.Physical) []reg.Physical {
	if k.scale(sums); k.unpacks() {
		return k.sortLanes(sums)
	}
	return sums
}

// sortLanes puts the columns of an unpacking kernel in order, by taking the even and then the odd
// 128-bit lanes of a row, once for each doubling of the register.
func (k kernel) sortLanes(sums []reg.Physical) []reg.Physical {
	free := k.spare(2)
	for size := 32; size <= k.size; size *= 2 {
		var even, odd []reg.Physical
		for v := 0; v < len(sums); v += 2 {
			a, b := sums[v], sums[v+1]
			if k.evex {
				selectors := map[int][2]int{32: {0b00, 0b11}, 64: {0b10_00_10_00, 0b11_01_11_01}}[k.size]
				k.VSHUFF32X4(imm(selectors[0]), b, a, free)
				k.VSHUFF32X4(imm(selectors[1]), b, a, a)
			} else {
				k.VPERM2F128(imm(0x20), b, a, free)
				k.VPERM2F128(imm(0x31), b, a, a)
			}
			even, odd, free = append(even, free), append(odd, a), b
		}
		sums = slices.Concat(even, odd)
	}
	return sums
}

func (k kernel) accumulate(name operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	for v, sum := range sums {
		if k.evex {
			k.VADDPS(to.Offset(v*k.size), sum, masks[v], sum)
		} else {
			k.VMASKMOVPS(to.Offset(v*k.size), k.loadMask(v), k.spare(2))
			k.VADDPS(k.spare(2), sum, sum)
		}
	}
	k.storeFloats(name, sums, to)
}

func (k kernel) clamped(sums []reg.Physical) []reg.Physical {
	for _, sum := range sums {
		// With the sum in this place, NaN passes.
		k.VMAXPS(sum, k.spare(0), sum)
		k.VMINPS(sum, k.spare(1), sum)
	}
	return sums
}

func (k kernel) storeFloats(name operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	if k.clamped(sums); !k.evex {
		k.wholeOrPart(name, func() { k.storeWhole(name, sums, to) }, func() { k.storePart(name, sums, to) })
		return
	}
	k.storeMasked(sums, to)
}

func (k kernel) storeUnclamped(_ operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	k.storeMasked(k.reals(sums), to)
}

func (k kernel) storeMasked(sums []reg.Physical, to operand.Mem) {
	for v, sum := range sums {
		k.VMOVUPS(sum, masks[v], to.Offset(v*k.size))
	}
}

// storePart stores whole vectors, and then four, two and one of the next. A masked store takes AMD's cores much longer.
func (k kernel) storePart(name operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	left, rest, low := scratch[0], k.spare(3), resized(k.spare(3), 16)
	k.MOVQ(field("Columns"), left)
	k.LEAQ(to, scratch[1])
	to = at(scratch[1], 0)
	for v, sum := range sums {
		k.VMOVAPS(sum, rest)
		if v < len(sums)-1 {
			k.CMPQ(left, imm((v+1)*k.size/4))
			k.JLT(name + "Rest")
			k.VMOVUPS(sum, to)
			k.ADDQ(imm(k.size), scratch[1])
		}
	}
	k.mark(name + "Rest")
	for _, part := range []struct {
		floats       int
		store, shift func()
	}{
		{4, func() { k.VMOVUPS(low, to) }, func() { k.VEXTRACTF128(imm(1), rest, low) }},
		{2, func() { k.VMOVSD(low, to) }, func() { k.VMOVHLPS(low, low, low) }},
		{1, func() { k.VMOVSS(low, to) }, func() {}},
	} {
		if 4*part.floats == k.size {
			continue
		}
		skip := label("%sNo%d", name, part.floats)
		k.TESTQ(operand.U32(part.floats), left)
		k.JEQ(skip)
		part.store()
		part.shift()
		k.ADDQ(imm(4*part.floats), scratch[1])
		k.mark(skip)
	}
}

func (k kernel) storeWhole(_ operand.LabelRef, sums []reg.Physical, to operand.Mem) {
	for v, sum := range sums {
		k.VMOVUPS(sum, to.Offset(v*k.size))
	}
}
