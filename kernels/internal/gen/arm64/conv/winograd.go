package main

import (
	"fmt"
	"math"

	"github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"
	"github.com/qatkit/qatkit/kernels/internal/gen/vector/tiles"
)

// transform emits one function. Every value has a register of its own.
type transform struct {
	*asm.File
	tiles.Transform
	used int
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
	if t.Input && !t.Floats {
		return "8h"
	}
	return "4s"
}

func (t *transform) apply(mnemonic string, a, b int) int {
	if t.Floats {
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
	if t.Floats {
		return t.apply("mul", a, t.factors[n])
	}
	result := t.fresh()
	t.Word(fmt.Sprintf("shl vD.%s, vN.%[1]s, #S", t.arrangement()), result, a, n)
	return result
}

// divide takes the weights' factor out of a sum.
func (t *transform) divide(v int) {
	shift := 2
	if t.Size == 4 {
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
	srcSteps, dstSteps := []asm.R{10, 11, 12, 13, 14}[:t.Size+1], []asm.R{19, 20, 21, 22, 23}[:t.Size+1]
	t.Go("MOVD t+0(FP), %s", call)
	for i, name := range []string{"Src", "Dst", "Run", "Lines", "Line"} {
		t.Go("MOVD Transform_%s(%s), %s", name, call, src+asm.R(i))
	}
	t.multiples("SrcStep", srcSteps)
	t.multiples("DstStep", dstSteps)
	if t.Size == 4 && t.Floats {
		t.factors = map[int]int{2: t.constant(math.Float32bits(4)), 3: t.constant(math.Float32bits(8))}
	} else if t.Size == 4 && t.Divides {
		t.inverse = t.fresh()
		t.Go("MOVWU Transform_Inverse(%s), %s", call, left)
		t.Word("dup vD.4s, wN", t.inverse, int(left))
	}
	t.Label("line")
	t.Go("MOVD %s, %s", src, from)
	t.Go("MOVD %s, %s", dst, to)
	t.Go("MOVD %s, %s", run, left)
	t.Label("vector")
	t.store(tiles.Apply(t.Transform, t.load(from, srcSteps), t.plus, t.minus, t.shifted), to, dstSteps)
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
	if t.Widens {
		size /= 2
	}
	t.Load(size, values[0], from, 0)
	for i, step := range steps {
		values = append(values, t.fresh())
		t.LoadIndexed(size, values[i+1], from, step)
	}
	t.Go("ADD $%d, %s", size, from)
	for i := 0; t.Widens && i < len(values); i++ {
		t.Word("uxtl vD.8h, vN.8b", values[i], values[i])
	}
	return values
}

// store writes the results of one transform, and moves on.
func (t *transform) store(values []int, to asm.R, steps []asm.R) {
	for i := 0; t.Divides && i < len(values); i++ {
		t.divide(values[i])
	}
	t.Store(vectorBytes, values[0], to, 0)
	for i, v := range values[1:] {
		t.Word("str qD, [xN, xM]", v, int(to), int(steps[i]))
	}
	t.Go("ADD $%d, %s", vectorBytes, to)
}
