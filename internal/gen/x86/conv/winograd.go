package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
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

var transforms = []string{"InputDown", "InputAlong", "OutputDown", "OutputAlong"}

func (w winograd) identifier() string {
	if w.floats {
		return fmt.Sprintf("winograd%dF32%s", w.size, w.name)
	}
	return fmt.Sprintf("winograd%d%s", w.size, w.name)
}

func (w winograd) declare(source *strings.Builder) {
	fmt.Fprintf(source, "\nvar %s = Winograd{\nSize: %d,\n", w.identifier(), w.size)
	for _, name := range transforms {
		fmt.Fprintf(source, "%s: %s%s,\n", name, w.identifier(), name)
	}
	source.WriteString("}\n")
	for _, name := range transforms {
		fmt.Fprintf(source, "\n//go:noescape\nfunc %s%s(t *Transform)\n", w.identifier(), name)
	}
}

// value is a vector in a register that avo chooses.
type value = reg.Register

// lanes does arithmetic on vectors of words, int32 or float32.
type lanes struct {
	*build.Context
	winograd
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
	switch {
	case bits == 1:
		return l.plus(a, a)
	case l.floats:
		return l.apply(l.VMULPS, a, l.factors[bits])
	default:
		return l.apply(l.shift, a, imm(bits))
	}
}

func (l lanes) splat(bits uint32) value {
	word, low, all := l.GP32(), l.XMM(), l.fresh()
	l.MOVL(operand.U32(bits), word)
	l.VMOVD(word, low)
	l.VPBROADCASTD(low, all)
	return all
}

// input multiplies by Bᵀ. Its rows sum to at most 10 in magnitude, so two passes over codes fit words.
func (l lanes) input(d []value) []value {
	if l.size == 2 {
		return []value{l.minus(d[0], d[2]), l.plus(d[1], d[2]), l.minus(d[2], d[1]), l.minus(d[1], d[3])}
	}
	a, b := l.minus(d[4], l.shifted(d[2], 2)), l.minus(d[3], l.shifted(d[1], 2))
	c, e := l.minus(d[4], d[2]), l.minus(d[3], d[1])
	twice := l.shifted(e, 1)
	return []value{
		l.plus(l.shifted(l.minus(d[0], d[2]), 2), c), l.plus(a, b), l.minus(a, b),
		l.plus(c, twice), l.minus(c, twice), l.minus(l.minus(d[5], d[3]), l.shifted(e, 2)),
	}
}

// output multiplies by Aᵀ. The last product of F(4, 3) is doubled here, since weights that carried
// that factor too would not fit words.
func (l lanes) output(m []value) []value {
	sum, difference := l.plus(m[1], m[2]), l.minus(m[1], m[2])
	if l.size == 2 {
		return []value{l.plus(m[0], sum), l.minus(difference, m[3])}
	}
	outerSum, outerDifference := l.plus(m[3], m[4]), l.minus(m[3], m[4])
	return []value{
		l.plus(l.plus(m[0], sum), outerSum),
		l.plus(difference, l.shifted(outerDifference, 1)),
		l.plus(sum, l.shifted(outerSum, 2)),
		l.plus(l.plus(difference, l.shifted(outerDifference, 3)), l.shifted(m[5], 1)),
	}
}

// divider gives the function that takes the weights' factor out of a sum.
func (l lanes) divider() func(value) value {
	if l.size == 2 {
		return func(v value) value { return l.apply(l.VPSRAD, v, imm(2)) }
	}
	inverse := l.fresh()
	l.VPBROADCASTD(transformField(l.Load(l.Param("t"), l.GP64()), "Inverse"), inverse)
	return func(v value) value { return l.apply(l.VPSRAD, l.apply(l.VPMULLD, v, inverse), imm(6)) }
}

func (w winograd) emit(c *build.Context) {
	for _, name := range transforms {
		c.Function(w.identifier() + name)
		c.Attributes(attr.NOSPLIT)
		c.SignatureExpr("func(t *struct{})")
		l, isInput := lanes{c, w, c.VPADDD, c.VPSUBD, c.VPSLLD, nil}, strings.HasPrefix(name, "Input")
		if w.floats {
			const one, exponent = 0x3f800000, 1 << 23
			l.add, l.sub = c.VADDPS, c.VSUBPS
			l.factors = map[int]value{2: l.splat(one + 2*exponent), 3: l.splat(one + 3*exponent)}
		} else if isInput {
			l.add, l.sub, l.shift = c.VPADDW, c.VPSUBW, c.VPSLLW
		}
		transform, finish := l.output, func(v value) value { return v }
		if isInput {
			transform = l.input
		}
		if name == "OutputAlong" && !w.floats {
			finish = l.divider()
		}
		l.loop(name == "InputDown" && !w.floats, transform, finish)
	}
}

func transformField(t reg.Register, name string) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: "Transform_" + name}, Base: t}
}

func (l lanes) loop(widens bool, transform func([]value) []value, finish func(value) value) {
	t := l.Load(l.Param("t"), l.GP64())
	load := func(name string) reg.Register {
		r := l.GP64()
		l.MOVQ(transformField(t, name), r)
		return r
	}
	src, dst, srcStep, dstStep := load("Src"), load("Dst"), load("SrcStep"), load("DstStep")
	run, lines, line := load("Run"), load("Lines"), load("Line")
	read, srcWidth := l.VMOVUPS, l.width
	if widens {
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
	operands := make([]value, l.size+2)
	for i := range operands {
		operands[i] = l.fresh()
		read(nth(i, from, srcStep), operands[i])
	}
	for i, v := range transform(operands) {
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
