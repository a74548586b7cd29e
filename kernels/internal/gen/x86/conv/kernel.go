package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// kernel emits one function. Registers are assigned by hand: there is none to spare.
type kernel struct {
	*build.Context
	tables
	family
	shape
}

var (
	call    = reg.RAX
	pixel   = reg.RBX
	step    = reg.RCX
	offset  = reg.RDX // of a step; after the sum, the height of the tile
	weights = reg.RSI
	ahead   = reg.RDI
	sources = []reg.GPPhysical{reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15}
	// Unpacking kernels have at most four rows, and an offset for each tap of a step.
	tapOffsets = []reg.GPPhysical{reg.RDX, reg.R13, reg.R14, reg.R15}
)

// The frame holds the ends of the two tables and room for one vector.
var (
	pixelsEnd = operand.NewStackAddr(0)
	stepsEnd  = operand.NewStackAddr(8)
	spill     = operand.NewStackAddr(16)
	// For unrolled loops, it also holds where the last whole round starts, and twice Call.AheadStep.
	lastRound = operand.NewStackAddr(48)
	aheadPair = operand.NewStackAddr(56)
)

const (
	frameSize = 64
	pixelSize = 8
)

// field addresses a field of the Call by the offset that the compiler puts into go_asm.h.
func field(name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: "Call_" + name}, Base: call}
}

func at(base reg.Register, displacement int) operand.Mem {
	return operand.Mem{Base: base, Disp: displacement}
}

func imm(v int) operand.Constant { return operand.Imm(uint64(v)) }

func label(format string, args ...any) operand.LabelRef {
	return operand.LabelRef(fmt.Sprintf(format, args...))
}

func (k kernel) mark(l operand.LabelRef) { k.Label(string(l)) }

func vector(index, size int) reg.Physical {
	return reg.Vector.Lookup(reg.Index(index), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[size])
}

func resized(r reg.Physical, size int) reg.Physical { return vector(int(r.PhysicalIndex()), size) }

func (k kernel) sum(row, v int) reg.Physical { return vector(row*k.vectors+v, k.size) }

// spare gives the registers that hold no sum.
func (k kernel) spare(i int) reg.Physical { return vector(k.rows*k.vectors+i, k.size) }

func (k kernel) symbol() string {
	return fmt.Sprintf("%sTile%dx%d", tiles.Name(string(k.kind), k.element == floats, k.name), k.pixels(), k.columns())
}

// pixels gives the number of outputs that are finished together.
func (k kernel) pixels() int {
	if k.stride() > 0 {
		return 1
	}
	return k.rows
}

func (k kernel) emit() {
	k.Function(k.symbol())
	k.Attributes(attr.NOSPLIT)
	k.SignatureExpr("func(c *struct{})")
	k.AllocLocal(frameSize)
	k.Load(k.Param("c"), call)
	k.setMasks()
	k.tableEnd("Steps", 4, stepsEnd)
	k.tableEnd("Pixels", pixelSize, pixelsEnd)
	if k.stride() > 0 {
		k.slideAlongLines()
	} else {
		k.sumTiles()
	}
	k.VZEROUPPER()
	k.RET()
}

func (k kernel) sumTiles() {
	k.MOVQ(field("Ahead"), ahead)
	if k.unrolls(k.rows) || k.takesTwoSteps() {
		k.MOVQ(stepsEnd, offset)
		k.SUBQ(imm(4*roundSteps), offset)
		k.MOVQ(offset, lastRound)
		k.MOVQ(field("AheadStep"), offset)
		k.ADDQ(offset, offset)
		k.MOVQ(offset, aheadPair)
	}
	k.Label("tile")
	k.startSums()
	k.chooseHeight()
	for height := 1; height <= k.rows; height++ {
		k.sumRows(height)
	}
	k.finish()
	k.LEAQ(at(pixel, 0).Idx(offset, pixelSize), pixel)
	k.CMPQ(pixel, pixelsEnd)
	k.JCS(label("tile"))
}

// tableEnd stores the end of a slice, and leaves its start in pixel.
func (k kernel) tableEnd(name string, elementSize uint8, end operand.Mem) {
	k.MOVQ(field(name), pixel)
	k.MOVQ(field(name).Offset(8), offset)
	k.LEAQ(at(pixel, 0).Idx(offset, elementSize), offset)
	k.MOVQ(offset, end)
}

func (k kernel) startSums() {
	k.MOVQ(field("Bias"), weights)
	for row := range k.rows {
		for v := range k.vectors {
			if sum := k.sum(row, v); k.kind == shortSums {
				k.VPXOR(sum, sum, sum)
			} else {
				k.VMOVUPS(at(weights, v*k.size), sum)
			}
		}
	}
	k.MOVQ(field("Weights"), weights)
	k.MOVQ(field("Steps"), step)
	if k.kind == guarded {
		k.MOVQ(field("Guards"), guards)
	}
}

// chooseHeight shares the last pixels evenly between two tiles, since a very low one waits for its
// weights. It falls through for the height 1.
func (k kernel) chooseHeight() {
	k.MOVQ(pixelsEnd, offset)
	k.SUBQ(pixel, offset)
	k.SHRQ(imm(3), offset)
	k.CMPQ(offset, imm(2*k.rows))
	k.JGE(label("rows%d", k.rows))
	k.CMPQ(offset, imm(k.rows))
	k.JLE(label("last"))
	k.INCQ(offset)
	k.SHRQ(imm(1), offset)
	k.Label("last")
	for height := k.rows; height > 1; height-- {
		k.CMPQ(offset, imm(height))
		k.JEQ(label("rows%d", height))
	}
}

func (k kernel) sumRows(height int) {
	k.mark(label("rows%d", height))
	for row := range height {
		k.MOVL(at(pixel, row*pixelSize), sources[row].As32())
		k.ADDQ(field("Src"), sources[row])
	}
	k.CMPQ(step, stepsEnd)
	if k.servesWinograd() {
		k.JNE(label("steps%d", height))
		k.resume(height)
	} else {
		k.JEQ(label("summed%d", height))
	}
	k.mark(label("steps%d", height))
	if k.unrolls(height) {
		k.rounds(height)
	}
	k.mark(label("step%d", height))
	entries := 1
	k.MOVL(at(step, 0), offset.As32())
	switch {
	case k.unpacks():
		entries = k.element.depth()
		k.unpackingStep(height)
	case k.kind == guarded:
		k.guardedSteps(height)
	case k.kind == shortQuads:
		entries = 2
		k.MOVL(at(step, 4), secondOffset.As32())
		k.twoSteps(height, 0, func(row, step int) operand.Mem {
			return at(sources[row], 0).Idx([]reg.Register{offset, secondOffset}[step], 1)
		})
		k.passWeights(2)
	default:
		k.step(height)
	}
	k.ADDQ(imm(4*entries), step)
	k.CMPQ(step, stepsEnd)
	k.JNE(label("step%d", height))
	k.mark(label("summed%d", height))
	k.MOVL(operand.U32(height), offset.As32())
	if height < k.rows || k.kind == guarded {
		k.JMP(label("finish"))
	}
	if k.kind == guarded {
		k.carefulSteps(height)
	}
}

func (k kernel) resume(height int) {
	k.CMPB(field("Resume"), imm(0))
	k.JEQ(label("summed%d", height))
	add := k.VPADDD
	if k.element == floats {
		add = k.VADDPS
	}
	for row := range height {
		for v := range k.vectors {
			add(at(sources[row], v*k.size), k.sum(row, v), k.sum(row, v))
		}
	}
	k.JMP(label("summed%d", height))
}

// roundSteps is the unroll factor. A step of 256-bit vectors is so short that the loop overhead is measurable.
const roundSteps = 4

// unrolls holds for the heights that most tiles have.
func (k kernel) unrolls(height int) bool {
	return !k.evex && !k.perColumn() && !k.takesTwoSteps() && k.vectors > 1 && height >= k.rows-2
}

// rounds takes as many steps as it can in an unrolled loop.
func (k kernel) rounds(height int) {
	k.CMPQ(step, lastRound)
	k.JHI(label("step%d", height))
	k.mark(label("round%d", height))
	for i := range roundSteps {
		k.MOVL(at(step, 4*i), offset.As32())
		k.loadWeights(i)
		if i%2 == 0 {
			k.prefetch(aheadPair)
		}
		k.multiplyRows(height)
	}
	k.passWeights(roundSteps)
	k.ADDQ(imm(4*roundSteps), step)
	k.CMPQ(step, lastRound)
	k.JLS(label("round%d", height))
	k.CMPQ(step, stepsEnd)
	k.JEQ(label("summed%d", height))
}

// prefetch serves dense tiles, which consume weights faster than the hardware fetches them from beyond the second-level
// cache.
func (k kernel) prefetch(advance operand.Mem) {
	for line := 0; line < k.vectors*k.size/2; line += 64 { // up to half of a step's weights
		k.PREFETCHT1(at(ahead, line))
	}
	k.ADDQ(advance, ahead)
}

func (k kernel) step(height int) {
	k.loadWeights(0)
	if !k.perColumn() && (k.vectors > 1 || !k.evex) { // which would cost a tile of one wide vector an eighth of its speed
		k.prefetch(field("AheadStep"))
	}
	k.multiplyRows(height)
	k.passWeights(1)
}

func (k kernel) loadWeights(step int) {
	for v := range k.vectors {
		k.VMOVUPS(at(weights, (step*k.vectors+v)*k.size), k.spare(v))
	}
}

func (k kernel) passWeights(steps int) { k.ADDQ(operand.U32(steps*k.vectors*k.size), weights) }

func (k kernel) multiplyRows(height int) {
	x, product := k.spare(k.vectors), k.spare(k.vectors+1)
	for row := range height {
		source := at(sources[row], 0).Idx(offset, 1)
		if !k.perColumn() {
			k.VBROADCASTSS(source, x)
		}
		if k.addsApart() && k.vectors == 2 {
			// Both multiplications first is a little faster.
			k.multiply(product, x, k.spare(0))
			k.multiply(x, x, k.spare(1))
			k.add(k.sum(row, 0), product)
			k.add(k.sum(row, 1), x)
			continue
		}
		for v := range k.vectors {
			if k.perColumn() {
				k.VMOVUPS(source.Offset(v*k.size), x)
			}
			k.multiplyAdd(k.sum(row, v), x, k.spare(v), product)
		}
	}
}

// unpackingStep interleaves the channels of several taps, so that one dot product takes them all.
func (k kernel) unpackingStep(height int) {
	depth := k.element.depth()
	for tap := 1; tap < depth; tap++ {
		k.MOVL(at(step, 4*tap), tapOffsets[tap].As32())
	}
	// Weights stay in registers if there are enough.
	keep := k.evex || k.element == words
	for v := 0; keep && v < k.vectors; v++ {
		k.VMOVUPS(at(weights, v*k.size), k.spare(depth+1+v))
	}
	for row := range height {
		var taps []reg.Physical
		for tap := range depth {
			taps = append(taps, k.spare(tap))
			k.VMOVUPS(at(sources[row], 0).Idx(tapOffsets[tap], 1), taps[tap])
		}
		for v, x := range k.interleave(taps, k.spare(depth)) {
			w := k.spare(depth + 1)
			if keep {
				w = k.spare(depth + 1 + v)
			} else {
				k.VMOVUPS(at(weights, v*k.size), w)
			}
			k.multiplyAdd(k.sum(row, v), x, w, x)
		}
	}
	k.passWeights(1)
}

// interleave gives registers whose 32-bit lanes each hold one channel of all taps.
func (k kernel) interleave(taps []reg.Physical, free reg.Physical) []reg.Physical {
	type unpack func(...operand.Op)
	zip := func(low, high unpack, a, b reg.Physical) []reg.Physical {
		result := []reg.Physical{free, a}
		low(b, a, free)
		high(b, a, a)
		free = b
		return result
	}
	if len(taps) == 2 {
		return zip(k.VPUNPCKLWD, k.VPUNPCKHWD, taps[0], taps[1])
	}
	ab, cd := zip(k.VPUNPCKLBW, k.VPUNPCKHBW, taps[0], taps[1]), zip(k.VPUNPCKLBW, k.VPUNPCKHBW, taps[2], taps[3])
	low := zip(k.VPUNPCKLWD, k.VPUNPCKHWD, ab[0], cd[0])
	return append(low, zip(k.VPUNPCKLWD, k.VPUNPCKHWD, ab[1], cd[1])...)
}

// multiplyOnto is multiplyAdd for a sum that starts from another.
func (k kernel) multiplyOnto(sum reg.Physical, start operand.Op, x reg.Physical, w operand.Op, product reg.Physical) {
	if k.addsApart() {
		k.multiply(product, x, w)
		k.addTo(sum, product, start)
		return
	}
	if start != operand.Op(sum) {
		k.VMOVUPS(start, sum)
	}
	k.multiplyAdd(sum, x, w, product)
}

// multiplyAdd adds the dot product of x and w to each lane of sum. It may overwrite product.
func (k kernel) multiplyAdd(sum, x reg.Physical, w operand.Op, product reg.Physical) {
	switch {
	case k.element == floats:
		k.VFMADD231PS(w, x, sum)
	case k.addsApart():
		k.multiply(product, x, w)
		k.add(sum, product)
	case !k.evex:
		if _, inMemory := w.(operand.Mem); inMemory {
			k.VMOVUPS(w, product)
			w = product
		}
		k.vexDotProduct(sum, x, w.(reg.Physical))
	case k.element == words:
		k.VPDPWSSD(w, x, sum)
	default:
		k.VPDPBUSD(w, x, sum)
	}
}

// addsApart holds where no instruction both multiplies and adds to a sum.
func (k kernel) addsApart() bool { return k.target == avx2 && k.element != floats }

func (k kernel) multiply(product, x reg.Physical, w operand.Op) {
	if k.element == words {
		k.VPMADDWD(w, x, product)
		return
	}
	k.VPMADDUBSW(w, x, product)
	if !k.staysShort() {
		k.VPMADDWD(k.ones, product, product)
	}
}

func (k kernel) add(sum, product reg.Physical) { k.addTo(sum, sum, product) }

func (k kernel) addTo(sum, a reg.Physical, b operand.Op) {
	if k.staysShort() {
		k.VPADDW(b, a, sum)
	} else {
		k.VPADDD(b, a, sum)
	}
}

// vexDotProduct encodes VEX.66.0F38.W0 50 or 52 /r. The assembler only knows the EVEX form, which
// faults without AVX-512.
func (k kernel) vexDotProduct(sum, x, w reg.Physical) {
	d, v, m := uint32(sum.PhysicalIndex()), uint32(x.PhysicalIndex()), uint32(w.PhysicalIndex())
	long, kind := uint32(k.size/32), map[int]string{16: "xmm", 32: "ymm"}[k.size]
	extensions := ^d>>3&1<<7 | 1<<6 | ^m>>3&1<<5 | 2
	operands := ^v&15<<3 | long<<2 | 1
	mnemonic, opcode := "vpdpbusd", uint32(0x50)
	if k.element == words {
		mnemonic, opcode = "vpdpwssd", 0x52
	}
	k.Commentf("{vex} %s %%%s%d, %%%s%d, %%%s%d", mnemonic, kind, m, kind, v, kind, d)
	k.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(0xc4 | extensions<<8 | operands<<16 | opcode<<24)}})
	k.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(0xc0 | d&7<<3 | m&7)}})
}

// widen emits the function that stages codes as words.
func widen(c *build.Context) {
	const width = 16
	c.Function("widenAVX2")
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func(dst, src *byte, count int)")
	dst, src, count := c.Load(c.Param("dst"), reg.RDI), c.Load(c.Param("src"), reg.RSI), c.Load(c.Param("count"), reg.RCX)
	i := reg.RAX
	convert := func(index reg.Register) {
		c.VPMOVZXBW(at(src, 0).Idx(index, 1), reg.Y0)
		c.VMOVUPS(reg.Y0, at(dst, 0).Idx(index, 2))
	}
	c.XORQ(i, i)
	c.CMPQ(count, imm(width))
	c.JLT(label("short"))
	c.SUBQ(imm(width), count)
	c.Label("vector")
	convert(i)
	c.ADDQ(imm(width), i)
	c.CMPQ(i, count)
	c.JLT(label("vector"))
	c.Comment("The last vector overlaps the one before.")
	convert(count)
	c.VZEROUPPER()
	c.RET()
	c.Label("short")
	c.MOVBLZX(at(src, 0).Idx(i, 1), reg.EDX)
	c.MOVW(reg.DX, at(dst, 0).Idx(i, 2))
	c.INCQ(i)
	c.CMPQ(i, count)
	c.JLT(label("short"))
	c.RET()
}
