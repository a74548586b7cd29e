package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/qatkit/qatkit/internal/gen/arm64/asm"
)

// winograd is a tile.Winograd, but for its products.
type winograd struct {
	size   int
	floats bool
}

var winograds = []winograd{{2, false}, {4, false}, {2, true}, {4, true}}

func (w winograd) emit(o output) {
	identifier := fmt.Sprintf("winograd%d%s", w.size, neon)
	products := "dense" + neon
	if w.floats {
		identifier, products = fmt.Sprintf("winograd%dF32%s", w.size, neon), "denseF32"+neon
	}
	names := []string{"InputDown", "InputAlong", "OutputDown", "OutputAlong"}
	o.declare("\nvar %s = Winograd{\nSize: %d,\nProducts: &%s,\n", identifier, w.size, products)
	for _, name := range names {
		o.declare("%s: %s%[1]s,\n", name, identifier)
	}
	o.declare("}\n")
	for _, name := range names {
		o.function(identifier+name, 0, "t *Transform")
		t := &transform{
			File: o.File, winograd: w, isInput: strings.HasPrefix(name, "Input"),
			widens: name == "InputDown" && !w.floats, divides: name == "OutputAlong" && !w.floats,
		}
		t.emit()
	}
}

// transform emits one function. Every value has a register of its own.
type transform struct {
	*asm.File
	winograd
	isInput, widens, divides bool
	used                     int
	// factors holds the floats 2^n by n, and inverse the integer that undoes a multiplication by 9.
	factors map[int]int
	inverse int
}

func (t *transform) fresh() int {
	t.used++
	return t.used - 1
}

func (t *transform) constant(bits uint32) int {
	v := t.fresh()
	t.Splat(v, bits, scratch)
	return v
}

// arrangement is that of words for the inputs of an integer layer.
func (t *transform) arrangement() string {
	if t.isInput && !t.floats {
		return "8h"
	}
	return "4s"
}

func (t *transform) apply(mnemonic string, a, b int) int {
	if t.floats {
		mnemonic = "f" + mnemonic
	}
	result := t.fresh()
	t.Lanes(mnemonic, t.arrangement(), result, a, b)
	return result
}

func (t *transform) plus(a, b int) int  { return t.apply("add", a, b) }
func (t *transform) minus(a, b int) int { return t.apply("sub", a, b) }

// shifted gives a·2^n.
func (t *transform) shifted(a, n int) int {
	if n == 1 {
		return t.plus(a, a)
	}
	if t.floats {
		return t.apply("mul", a, t.factors[n])
	}
	result := t.fresh()
	t.Word(fmt.Sprintf("shl vD.%s, vN.%[1]s, #S", t.arrangement()), result, a, n)
	return result
}

// input multiplies by Bᵀ.
func (t *transform) input(d []int) []int {
	if t.size == 2 {
		return []int{t.minus(d[0], d[2]), t.plus(d[1], d[2]), t.minus(d[2], d[1]), t.minus(d[1], d[3])}
	}
	even, odd := t.minus(d[4], d[2]), t.minus(d[3], d[1])
	farEven, farOdd, twiceOdd := t.minus(d[4], t.shifted(d[2], 2)), t.minus(d[3], t.shifted(d[1], 2)), t.shifted(odd, 1)
	return []int{
		t.plus(t.shifted(t.minus(d[0], d[2]), 2), even),
		t.plus(farEven, farOdd), t.minus(farEven, farOdd),
		t.plus(even, twiceOdd), t.minus(even, twiceOdd),
		t.minus(t.minus(d[5], d[3]), t.shifted(odd, 2)),
	}
}

// output multiplies by Aᵀ, and doubles the last product of F(4, 3), whose weights are halved to fit words.
func (t *transform) output(m []int) []int {
	even, odd := t.plus(m[1], m[2]), t.minus(m[1], m[2])
	if t.size == 2 {
		return []int{t.plus(m[0], even), t.minus(odd, m[3])}
	}
	farEven, farOdd := t.plus(m[3], m[4]), t.minus(m[3], m[4])
	return []int{
		t.plus(t.plus(m[0], even), farEven),
		t.plus(odd, t.shifted(farOdd, 1)),
		t.plus(even, t.shifted(farEven, 2)),
		t.plus(t.plus(odd, t.shifted(farOdd, 3)), t.shifted(m[5], 1)),
	}
}

// divide takes the weights' factor out of a sum.
func (t *transform) divide(v int) {
	shift := 2
	if t.size == 4 {
		t.Lanes("mul", "4s", v, v, t.inverse)
		shift = 6
	}
	t.Word("sshr vD.4s, vN.4s, #R", v, v, shift)
}

// multiples loads a field of the Transform into the first register, twice it into the next, and so on.
func (t *transform) multiples(name string, into []asm.R) {
	t.Go("MOVD Transform_%s(%s), %s", name, call, into[0])
	for i := 1; i < len(into); i++ {
		t.Go("ADD %s, %s, %s", into[0], into[i-1], into[i])
	}
}

func (t *transform) emit() {
	const src, dst, run, lines, line, from, to, left asm.R = 1, 2, 3, 4, 5, 6, 8, 9
	srcSteps, dstSteps := []asm.R{10, 11, 12, 13, 14}[:t.size+1], []asm.R{19, 20, 21, 22, 23}[:t.size+1]
	t.Go("MOVD t+0(FP), %s", call)
	for i, name := range []string{"Src", "Dst", "Run", "Lines", "Line"} {
		t.Go("MOVD Transform_%s(%s), %s", name, call, src+asm.R(i))
	}
	t.multiples("SrcStep", srcSteps)
	t.multiples("DstStep", dstSteps)
	if t.size == 4 && t.floats {
		t.factors = map[int]int{2: t.constant(math.Float32bits(4)), 3: t.constant(math.Float32bits(8))}
	} else if t.size == 4 && t.divides {
		t.inverse = t.fresh()
		t.Go("MOVWU Transform_Inverse(%s), %s", call, left)
		t.Word("dup vD.4s, wN", t.inverse, int(left))
	}
	t.Label("line")
	t.Go("MOVD %s, %s", src, from)
	t.Go("MOVD %s, %s", dst, to)
	t.Go("MOVD %s, %s", run, left)
	t.Label("vector")
	values, multiply := t.load(from, srcSteps), t.output
	if t.isInput {
		multiply = t.input
	}
	t.store(multiply(values), to, dstSteps)
	t.Go("SUBS $%d, %s", vectorBytes, left)
	t.Go("BGT vector")
	t.Go("ADD %s, %s", line, src)
	t.Go("ADD %s, %s", line, dst)
	t.Go("SUBS $1, %s", lines)
	t.Go("BNE line")
	t.Go("RET")
}

// load reads the operands of one transform, and moves on.
func (t *transform) load(from asm.R, steps []asm.R) []int {
	size, values := vectorBytes, []int{t.fresh()}
	if t.widens {
		size /= 2
	}
	t.Load(size, values[0], from, 0)
	for i, step := range steps {
		values = append(values, t.fresh())
		t.LoadIndexed(size, values[i+1], from, step)
	}
	t.Go("ADD $%d, %s", size, from)
	for i := 0; t.widens && i < len(values); i++ {
		t.Word("uxtl vD.8h, vN.8b", values[i], values[i])
	}
	return values
}

// store writes the results of one transform, and moves on.
func (t *transform) store(values []int, to asm.R, steps []asm.R) {
	for i := 0; t.divides && i < len(values); i++ {
		t.divide(values[i])
	}
	t.Store(vectorBytes, values[0], to, 0)
	for i, v := range values[1:] {
		t.Word("str qD, [xN, xM]", v, int(to), int(steps[i]))
	}
	t.Go("ADD $%d, %s", vectorBytes, to)
}
