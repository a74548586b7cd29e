package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// guardSteps read one vector of inputs.
const guardSteps = 8

// A kernel that takes two steps at once has at most six rows, which leaves these registers.
var (
	secondOffset = sources[6]
	guards       = sources[6]
	// overflows has four bits for each step that is left, and then one that marks the end.
	overflows = sources[7]
)

// guardedSteps takes the steps of one entry, as tile.Family.Guard says.
func (k kernel) guardedSteps(height int) {
	lowest, product := k.spare(0), k.spare(1)
	for row := range height {
		into := k.spare(min(row, 1))
		k.VMOVUPS(at(sources[row], 0).Idx(offset, 1), into)
		k.VPMADDUBSW(at(guards, 0), into, into)
		if row > 0 {
			k.VPMINSW(product, lowest, lowest)
		}
	}
	k.ADDQ(imm(4*guardSteps), guards)
	k.VPSHUFD(imm(0b10_11_00_01), lowest, product)
	k.VPADDSW(product, lowest, product)
	k.findOverflows(product)
	k.TESTL(overflows.As32(), overflows.As32())
	k.JNE(label("alarmed%d", height))
	for step := 0; step < guardSteps; step += 2 {
		k.twoSteps(height, step, func(row, next int) operand.Mem { return at(sources[row], 4*(step+next)).Idx(offset, 1) })
	}
	k.passWeights(guardSteps)
	k.mark(label("guarded%d", height))
}

func (k kernel) findOverflows(bounds reg.Physical) {
	k.VPCMPEQW(k.lowestWords, bounds, bounds)
	k.VPMOVMSKB(bounds, overflows.As32())
}

// twoSteps adds the products of two steps in 16 bits, and only then widens them.
func (k kernel) twoSteps(height, first int, input func(row, step int) operand.Mem) {
	const temporaries = 4
	weight := func(step, v int) reg.Physical { return k.spare(temporaries + step*k.vectors + v) }
	for step := range 2 {
		for v := range k.vectors {
			k.VMOVUPS(at(weights, ((first+step)*k.vectors+v)*k.size), weight(step, v))
		}
	}
	k.prefetch(aheadPair)
	for row := range height {
		// The last vector's products take the place of the inputs.
		product := func(step, v int) reg.Physical { return k.spare(2*(k.vectors-1-v) + step) }
		for step := range 2 {
			k.VBROADCASTSS(input(row, step), k.spare(step))
		}
		for v := range k.vectors {
			for step := range 2 {
				k.VPMADDUBSW(weight(step, v), k.spare(step), product(step, v))
			}
			k.VPADDW(product(1, v), product(0, v), product(0, v))
		}
		// Zen 3 is up to 5% slower with these in another order.
		for v := range k.vectors {
			k.VPMADDWD(k.ones, product(0, v), product(0, v))
		}
		for v := range k.vectors {
			k.VPADDD(product(0, v), k.sum(row, v), k.sum(row, v))
		}
	}
}

// carefulSteps is the slow path of guardedSteps, which sums only two products in 16 bits. A step in which even those
// could overflow is taken twice, each time with one weight of every pair.
func (k kernel) carefulSteps(height int) {
	k.mark(label("alarmed%d", height))
	k.findOverflows(k.spare(0))
	k.BTSQ(imm(4*guardSteps), overflows)
	k.mark(label("careful%d", height))
	k.loadWeights(0)
	k.TESTB(imm(0b1111), overflows.As8())
	k.JEQ(label("safe%d", height))
	k.eachWeight(func(w reg.Physical, _ operand.Mem) { k.VPAND(k.lowBytes, w, w) })
	k.multiplyRows(height)
	k.eachWeight(func(w reg.Physical, whole operand.Mem) { k.VPXOR(whole, w, w) })
	k.mark(label("safe%d", height))
	k.multiplyRows(height)
	k.passWeights(1)
	k.ADDQ(imm(4), offset)
	k.SHRQ(imm(4), overflows)
	k.CMPQ(overflows, imm(1))
	k.JNE(label("careful%d", height))
	k.JMP(label("guarded%d", height))
}

func (k kernel) eachWeight(visit func(loaded reg.Physical, stored operand.Mem)) {
	for v := range k.vectors {
		visit(k.spare(v), at(weights, v*k.size))
	}
}
