package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// amx emits the instructions of Intel's matrix unit, which the assembler lacks. Addresses use the first eight registers only.
type amx struct{ *build.Context }

const (
	// A tile register holds tileRows rows of tileBytes.
	tileRows, tileBytes = 16, 64
	// sumsPitch is the bytes between the rows of tile.MatrixCall.Sums.
	sumsPitch = 256
)

// The values of VEX's field pp.
const (
	noPrefix = iota
	prefix66
	prefixF3
	prefixF2
)

// encode emits VEX.128.pp.0F38.W0 with the register vvvv, and then the rest.
func (a amx) encode(text string, pp, vvvv, opcode int, rest ...int) {
	a.Comment(text)
	a.Instruction(&ir.Instruction{Opcode: "LONG", Operands: []operand.Op{operand.U32(0xe2c4 | (^vvvv&15<<3|pp)<<16 | opcode<<24)}})
	for _, b := range rest {
		a.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(b)}})
	}
}

func att(r reg.GPPhysical) string { return "%r" + strings.ToLower(r.Asm()) }

// move loads or stores a tile whose rows are stride apart, from an offset below 128.
func (a amx) move(load bool, t int, base, stride reg.GPPhysical, offset int) {
	place := fmt.Sprintf("%d(%s,%s)", offset, att(base), att(stride))
	text, pp := fmt.Sprintf("tilestored %%tmm%d, %s", t, place), prefixF3
	if load {
		text, pp = fmt.Sprintf("tileloadd %s, %%tmm%d", place, t), prefixF2
	}
	a.encode(text, pp, 0, 0x4b, 0x44|t<<3, int(stride.PhysicalIndex())<<3|int(base.PhysicalIndex()), offset)
}

func (a amx) multiply(sum, x, w int) {
	a.encode(fmt.Sprintf("tdpbusd %%tmm%d, %%tmm%d, %%tmm%d", w, x, sum), prefix66, w, 0x5e, 0xc0|sum<<3|x)
}

// configure gives all eight tiles their full size. A goroutine may change threads, so every call does that.
func (a amx) configure() {
	config := a.StaticGlobal("tileConfig")
	a.DataAttributes(attr.RODATA | attr.NOPTR)
	const palette, widths, heights = 1, tileBytes * 0x0001_0001_0001_0001, tileRows * 0x0101_0101_0101_0101
	for _, word := range []uint64{palette, 0, widths, widths, 0, 0, heights, 0} {
		a.AppendDatum(operand.U64(word))
	}
	a.LEAQ(config, reg.RAX)
	a.encode("ldtilecfg (%rax)", noPrefix, 0, 0x49, 0)
}

// emit writes the kernel of a tile.MatrixCall. Tiles 0 to 3 hold two by two of sums, 4 and 5 inputs, and 6 and 7 weights.
func (a amx) emit(name string) {
	x, stride, w, pitch, sums, sumStride := reg.RAX, reg.RDX, reg.RSI, reg.RCX, reg.RDI, reg.RBX
	c, tile, column, entry, first, half, tileSums := reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R15
	field := func(name string) operand.Mem {
		return operand.Mem{Symbol: operand.Symbol{Name: "MatrixCall_" + name}, Base: c}
	}
	offsetOf := func(table string, i, into reg.GPPhysical) {
		a.MOVQ(field(table), into)
		a.MOVL(at(into, 0).Idx(i, 4), into.As32())
	}
	next := func(i reg.GPPhysical, table, loop string) {
		a.INCQ(i)
		a.CMPQ(i, field(table).Offset(8))
		a.JLT(operand.LabelRef(loop))
	}
	a.Function(name)
	a.Attributes(attr.NOSPLIT)
	a.SignatureExpr("func(c *struct{})")
	a.Load(a.Param("c"), c)
	a.configure()
	a.MOVQ(field("Stride"), stride)
	a.IMUL3Q(imm(tileRows), stride, half)
	a.IMUL3Q(imm(4), field("Columns"), pitch)
	a.MOVQ(operand.U32(sumsPitch), sumStride)
	a.MOVQ(field("Sums"), tileSums)
	a.XORQ(tile, tile)
	a.Label("tile")
	offsetOf("Tiles", tile, first)
	a.ADDQ(field("Src"), first)
	a.XORQ(column, column) // in bytes
	a.Label("columns")
	for t := range 4 {
		a.encode(fmt.Sprintf("tilezero %%tmm%d", t), prefixF2, 0, 0x49, 0xc0|t<<3)
	}
	a.MOVQ(field("Weights"), w)
	a.ADDQ(column, w)
	a.XORQ(entry, entry)
	a.Label("step")
	offsetOf("Steps", entry, x)
	a.ADDQ(first, x)
	for row := range 2 {
		a.move(true, 4+row, x, stride, 0)
		for v := range 2 {
			if row == 0 {
				a.move(true, 6+v, w, pitch, v*tileBytes)
			}
			a.multiply(2*row+v, 4+row, 6+v)
		}
		a.ADDQ(half, x)
		a.LEAQ(at(w, 0).Idx(pitch, tileRows/2), w)
	}
	next(entry, "Steps", "step")
	for t := range 4 {
		a.LEAQ(at(tileSums, t/2*tileRows*sumsPitch).Idx(column, 1), sums)
		a.move(false, t, sums, sumStride, t%2*tileBytes)
	}
	a.ADDQ(operand.U32(2*tileBytes), column)
	a.CMPQ(column, pitch)
	a.JLT(label("columns"))
	a.ADDQ(operand.U32(2*tileRows*sumsPitch), tileSums)
	next(tile, "Tiles", "tile")
	a.encode("tilerelease", noPrefix, 0, 0x49, 0xc0)
	a.RET()
}
