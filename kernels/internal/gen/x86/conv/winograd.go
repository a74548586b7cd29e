package main

import (
	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// winograd is a tile.Winograd, but for its products.
type winograd struct {
	target
	size   int
	floats bool
}

var winograds = []winograd{
	{avx2, 2, false}, {avx2, 4, false}, {avx2, 2, true}, {avx2, 4, true},
	{avx512VNNI, 4, false}, {avx512VNNI, 2, true}, {avx512VNNI, 4, true},
}

// value is a vector in a register that avo chooses.
type value = reg.Register

// lanes does arithmetic on vectors of words, int32 or float32.
type lanes struct {
	*build.Context
	target
	tiles.Transform
	add, sub, shift func(...operand.Op)
	factors         map[int]value
}

func (l lanes) fresh() value {
	if l.evex {
		return l.ZMM()
	}
	return l.YMM()
}

func (l lanes) apply(op func(...operand.Op), a value, b operand.Op) value {
	result := l.fresh()
	op(b, a, result)
	return result
}

func (l lanes) plus(a, b value) value  { return l.apply(l.add, a, b) }
func (l lanes) minus(a, b value) value { return l.apply(l.sub, a, b) }

// shifted gives a·2^bits.
func (l lanes) shifted(a value, bits int) value {
	if l.Floats {
		return l.apply(l.VMULPS, a, l.factors[bits])
	}
	return l.apply(l.shift, a, imm(bits))
}

func (l lanes) splat(bits uint32) value {
	word, low, all := l.GP32(), l.XMM(), l.fresh()
	l.MOVL(operand.U32(bits), word)
	l.VMOVD(word, low)
	l.VPBROADCASTD(low, all)
	return all
}

// divider gives the function that takes the weights' factor out of a sum.
func (l lanes) divider() func(value) value {
	if l.Size == 2 {
		return func(v value) value { return l.apply(l.VPSRAD, v, imm(2)) }
	}
	inverse := l.fresh()
	l.VPBROADCASTD(transformField(l.Load(l.Param("t"), l.GP64()), "Inverse"), inverse)
	return func(v value) value { return l.apply(l.VPSRAD, l.apply(l.VPMULLD, v, inverse), imm(6)) }
}

func emitTransform(c *build.Context, on target, t tiles.Transform) {
	c.Function(t.Symbol)
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func(t *struct{})")
	l, finish := lanes{c, on, t, c.VPADDD, c.VPSUBD, c.VPSLLD, nil}, func(v value) value { return v }
	switch {
	case t.Floats:
		const one, exponent = 0x3f800000, 1 << 23
		l.add, l.sub = c.VADDPS, c.VSUBPS
		l.factors = map[int]value{2: l.splat(one + 2*exponent), 3: l.splat(one + 3*exponent)}
	case t.Input:
		l.add, l.sub, l.shift = c.VPADDW, c.VPSUBW, c.VPSLLW
	case t.Divides:
		finish = l.divider()
	}
	l.loop(finish)
}

func transformField(t reg.Register, name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: "Transform_" + name}, Base: t}
}

func (l lanes) loop(finish func(value) value) {
	t := l.Load(l.Param("t"), l.GP64())
	load := func(name string) reg.Register {
		r := l.GP64()
		l.MOVQ(transformField(t, name), r)
		return r
	}
	src, dst, srcStep, dstStep := load("Src"), load("Dst"), load("SrcStep"), load("DstStep")
	run, lines, line := load("Run"), load("Lines"), load("Line")
	read, srcWidth := l.VMOVUPS, l.width
	if l.Widens {
		read, srcWidth = l.VPMOVZXBW, l.width/2
	}
	from, to, left, p := l.GP64(), l.GP64(), l.GP64(), l.GP64()
	// nth addresses the vectors of a line three at a time.
	nth := func(i int, base, step reg.Register) operand.Mem {
		if i == 3 {
			l.LEAQ(at(base, 0).Idx(step, 2), p)
			l.ADDQ(step, p)
		}
		if i >= 3 {
			base = p
		}
		if i%3 == 0 {
			return at(base, 0)
		}
		return at(base, 0).Idx(step, uint8(i%3))
	}
	l.Label("line")
	l.MOVQ(src, from)
	l.MOVQ(dst, to)
	l.MOVQ(run, left)
	l.Label("vector")
	operands := make([]value, l.Size+2)
	for i := range operands {
		operands[i] = l.fresh()
		read(nth(i, from, srcStep), operands[i])
	}
	for i, v := range tiles.Apply(l.Transform, operands, l.plus, l.minus, l.shifted) {
		l.VMOVUPS(finish(v), nth(i, to, dstStep))
	}
	l.ADDQ(imm(srcWidth), from)
	l.ADDQ(imm(l.width), to)
	l.SUBQ(imm(l.width), left)
	l.JGT(label("vector"))
	l.ADDQ(line, src)
	l.ADDQ(line, dst)
	l.DECQ(lines)
	l.JNE(label("line"))
	l.VZEROUPPER()
	l.RET()
}
