package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// guardSteps read one vector of inputs.
const guardSteps = 8

// A guarded kernel has at most six rows, which leaves these registers.
var (
	guards = sources[6]
	// alarms has four bits for each step that is left, and then one that marks the end.
	alarms = sources[7]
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
	k.VPCMPEQW(k.lowestWords, lowest, lowest)
	k.VPMOVMSKB(lowest, alarms.As32())
	k.TESTL(alarms.As32(), alarms.As32())
	k.JNE(label("alarmed%d", height))
	if k.unrolls(height) {
		k.unrolled(height, guardSteps, func(step int) int { return 4 * step })
	} else {
		k.MOVL(operand.U32(guardSteps), alarms.As32())
		k.mark(label("calm%d", height))
		k.step(height)
		k.ADDQ(imm(4), offset)
		k.DECL(alarms.As32())
		k.JNE(label("calm%d", height))
	}
	k.mark(label("guarded%d", height))
}

// carefulSteps is guardedSteps after an alarm. A step that raised one is taken twice, each time with one
// weight of every pair, since no single product overflows.
func (k kernel) carefulSteps(height int) {
	k.mark(label("alarmed%d", height))
	k.BTSQ(imm(4*guardSteps), alarms)
	k.mark(label("careful%d", height))
	k.loadWeights(0)
	k.TESTB(imm(0b1111), alarms.As8())
	k.JEQ(label("safe%d", height))
	k.eachWeight(func(w reg.Physical, _ operand.Mem) { k.VPAND(k.lowBytes, w, w) })
	k.multiplyRows(height, 0)
	k.eachWeight(func(w reg.Physical, whole operand.Mem) { k.VPXOR(whole, w, w) })
	k.mark(label("safe%d", height))
	k.multiplyRows(height, 0)
	k.passWeights(1)
	k.ADDQ(imm(4), offset)
	k.SHRQ(imm(4), alarms)
	k.CMPQ(alarms, imm(1))
	k.JNE(label("careful%d", height))
	k.JMP(label("guarded%d", height))
}

func (k kernel) eachWeight(visit func(loaded reg.Physical, stored operand.Mem)) {
	for v := range k.vectors {
		visit(k.spare(v), at(weights, v*k.size))
	}
}
