package vector

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// policy is one way to spend registers.
type policy struct {
	// unroll is the number of registers that a value takes in the main loop of Each. Four hide the
	// latency of a sum, and narrow into one full register of bytes.
	unroll                 int
	pinVectors, pinScalars bool
}

// longestUnrolled bounds the instructions of a pass that is unrolled four times. In a longer one, two chains keep the CPU as busy.
// One that interleaves waits for its shuffles, and is not unrolled.
const longestUnrolled = 400

// Compile builds a pass for a target, with the most generous policy that its registers allow.
func Compile(name string, pass func(*Builder), t Target) (*Func, error) {
	var err error
	trial := &Builder{target: t, policy: policy{unroll: 1}}
	pass(trial)
	for _, unroll := range []int{4, 2, 1} {
		for _, p := range []policy{{unroll, true, true}, {unroll, true, false}, {unroll, false, true}, {unroll, false, false}} {
			b := &Builder{target: t, policy: p, masks: t.Masks && !trial.interleaves, pinned: map[pinKey]Reg{}}
			pass(b)
			f := &Func{
				Name: name, Target: t, ArgBytes: b.argBytes,
				Signature: b.signature(func(p param) string { return p.goType }),
				Layout:    b.signature(func(p param) string { return p.layout }),
				Code:      foldMoves(removeDead(slices.Concat(b.prologue, b.code))),
			}
			if unroll > 1 && trial.interleaves || unroll == 4 && len(f.Code) > longestUnrolled {
				break
			}
			if err = f.allocate(); err == nil {
				return f, nil
			}
		}
	}
	return nil, fmt.Errorf("%s: %w; hold fewer at once, or split the pass", name, err)
}

func countReads(code []Instr) map[Reg]int {
	reads := map[Reg]int{}
	for i := range code {
		for _, r := range code[i].reads() {
			reads[*r]++
		}
	}
	return reads
}

// removeDead drops instructions whose result nothing reads.
func removeDead(code []Instr) []Instr {
	for {
		reads, before := countReads(code), len(code)
		code = slices.DeleteFunc(code, func(in Instr) bool { return in.Dst.Class != 0 && reads[in.Dst] == 0 })
		if len(code) == before {
			return code
		}
	}
}

// foldMoves has an instruction write straight to the variable that its result is only copied to.
func foldMoves(code []Instr) []Instr {
	reads := countReads(code)
	for i := range code {
		move := &code[i]
		if move.Op != OpMove || reads[move.Args[0]] != 1 {
			continue
		}
		for k := i - 1; k >= 0 && code[k].Op != OpLabel && !code[k].jumps(); k-- {
			if code[k].Dst == move.Args[0] {
				code[k].Dst, move.Args[0] = move.Dst, move.Dst
				break
			}
			if slices.ContainsFunc(code[k].touches(), func(r *Reg) bool { return *r == move.Dst }) {
				break
			}
		}
	}
	return code
}

func (in *Instr) jumps() bool { return in.Op == OpJumpLess || in.Op == OpJumpNotLess }

// lastUses gives the instruction after which each register is free. What a loop takes from outside
// lives until the loop's end.
func lastUses(code []Instr) map[Reg]int {
	first, last, labels := map[Reg]int{}, map[Reg]int{}, map[int]int{}
	for i := range code {
		in := &code[i]
		for _, r := range in.touches() {
			if _, seen := first[*r]; !seen {
				first[*r] = i
			}
			last[*r] = i
		}
		if in.Op == OpLabel {
			labels[in.Imm] = i
		}
		if top, backward := labels[in.Imm]; backward && in.jumps() {
			for r := range last {
				if first[r] < top && last[r] > top {
					last[r] = i
				}
			}
		}
	}
	return last
}

// allocate numbers the registers, by a linear scan.
func (f *Func) allocate() error {
	limits := map[Class]int{Scalar: f.Target.Scalars, Vector: f.Target.Vectors, Slot: math.MaxInt}
	if slices.ContainsFunc(f.Code, func(in Instr) bool { return in.Op == OpTable }) {
		limits[Vector] -= f.Target.TableVectors
	}
	last, given, busyUntil := lastUses(f.Code), map[Reg]Reg{}, map[Reg]int{}
	for i := range f.Code {
		in := &f.Code[i]
		if _, ok := given[in.Dst]; !ok && in.Dst.Class != 0 {
			r := Reg{Class: in.Dst.Class}
			for busyUntil[r] > i {
				r.N++
			}
			if r.N >= limits[r.Class] {
				return fmt.Errorf("it needs more than %d scalar or %d vector registers", limits[Scalar], limits[Vector])
			}
			given[in.Dst], busyUntil[r] = r, last[in.Dst]
			if r.Class == Slot {
				f.Slots = max(f.Slots, r.N+1)
			}
		}
		for _, r := range in.touches() {
			*r = given[*r]
		}
		for n := 0; (in.Op == OpTranspose || in.Op == OpSumFours) && n < limits[Vector]; n++ {
			if busyUntil[Reg{Vector, n}] > i {
				return errors.New("it holds a value across Transpose or SumFours")
			}
		}
	}
	f.Code = slices.DeleteFunc(f.Code, func(in Instr) bool {
		return (in.Op == OpMove || in.Op == OpAddImm && in.Imm == 0) && in.Dst == in.Args[0]
	})
	return nil
}
