// Package tape has gorgonia run the stages of a training step.
package tape

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"runtime"
	"slices"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/internal/panics"
)

// Tape runs a training step forward and backward, in the order that gorgonia gives its stages.
//
// The stages own their memory, in which a value may be codes and a gradient is summed in place, so
// what passes between gorgonia's nodes is a scalar token. Its stock Add, which joins the gradients of
// a value with several users, thus only orders them.
type Tape struct {
	stages  []autograd.Stage
	machine gorgonia.VM
	token   *gorgonia.F32
	// dryRun, if it is not nil, collects the calls of a run instead of making them.
	dryRun  []call
	failure error
}

type call struct {
	stage    int
	backward bool
}

// salts bounds the attempts at a graph without a collision of hashes. With ten thousand nodes, one
// attempt in a hundred fails.
const salts = 8

var errCollision = errors.New("gorgonia took two operations for one")

// New compiles stages, each of which comes after those it reads and leads to the last.
func New(stages []autograd.Stage) (*Tape, error) {
	t := &Tape{stages: stages, token: gorgonia.NewF32(0)}
	for salt := range uint32(salts) {
		if err := t.compile(salt); !errors.Is(err, errCollision) {
			return t, err
		}
	}
	return nil, errCollision
}

func (t *Tape) compile(salt uint32) (err error) {
	defer panics.Catch(&err)
	g := gorgonia.NewGraph()
	source := func(kind string, i int) *gorgonia.Node {
		name := fmt.Sprintf("%s %d/%d", kind, i, salt) // inputs of one name would merge
		return gorgonia.NewScalar(g, tensor.Float32, gorgonia.WithName(name), gorgonia.WithValue(t.token))
	}
	nodes := make(gorgonia.Nodes, len(t.stages))
	var parameters gorgonia.Nodes
	for i, s := range t.stages {
		var operands gorgonia.Nodes
		for _, earlier := range s.Reads {
			operands = append(operands, nodes[earlier])
		}
		if s.Learns {
			parameters = append(parameters, source("parameters", i))
			operands = append(operands, parameters[len(parameters)-1])
		} else if len(operands) == 0 {
			operands = append(operands, source("data", i))
		}
		if nodes[i], err = gorgonia.ApplyOp(&tapeOp{t, call{stage: i}, salt, len(operands)}, operands...); err != nil {
			return err
		}
	}
	if _, err := gorgonia.Grad(nodes[len(nodes)-1], parameters...); err != nil {
		return err
	}
	// The compiler trusts a 32-bit hash alone to tell nodes apart.
	hashes := map[uint32]bool{}
	for _, n := range g.AllNodes() {
		if hashes[n.Hashcode()] {
			return errCollision
		}
		hashes[n.Hashcode()] = true
	}
	t.machine = gorgonia.NewTapeMachine(g)
	runtime.SetFinalizer(t.machine, nil) // it does nothing without CUDA, and in a cycle would keep the whole model forever
	return t.checkOrder()
}

// checkOrder makes a dry run, which catches what distinct hashes cannot: nodes that had merged before they were compared.
func (t *Tape) checkOrder() error {
	t.dryRun = []call{}
	defer func() { t.dryRun = nil }()
	if err := t.Run(); err != nil {
		return err
	}
	if !inOrder(t.stages, t.dryRun) {
		return errCollision
	}
	return nil
}

// inOrder reports whether calls run every stage forward after those it reads, and every stage that
// depends on a parameter backward before them.
func inOrder(stages []autograd.Stage, calls []call) bool {
	turn := map[call]int{}
	for i, c := range calls {
		turn[c] = i + 1
	}
	needsGradient := make([]bool, len(stages))
	for i, s := range stages {
		needsGradient[i] = s.Learns
		forward, backward := turn[call{i, false}], turn[call{i, true}]
		for _, earlier := range s.Reads {
			if turn[call{earlier, false}] > forward || needsGradient[earlier] && turn[call{earlier, true}] < backward {
				return false
			}
			needsGradient[i] = needsGradient[i] || needsGradient[earlier]
		}
		if forward == 0 || needsGradient[i] && backward < turn[call{len(stages) - 1, false}] {
			return false
		}
	}
	return len(turn) == len(calls)
}

// Run takes every stage forward and then backward. It follows Plan.Begin.
func (t *Tape) Run() error {
	t.failure = nil
	t.machine.Reset() // without which it would run nothing, and report success
	if err := t.machine.RunAll(); t.failure == nil {
		return err
	}
	return t.failure // as the stage gave it, without the machine's registers
}

func (t *Tape) invoke(c call) (err error) {
	defer panics.Catch(&err) // the machine calls on a goroutine of its own, where a panic ends the process
	switch {
	case t.dryRun != nil:
		t.dryRun = append(t.dryRun, c)
		return nil
	case c.backward:
		return t.stages[c.stage].Backward()
	default:
		return t.stages[c.stage].Forward()
	}
}

// tapeOp is one direction of a stage, as a gorgonia.SDOp.
type tapeOp struct {
	tape *Tape
	call
	salt  uint32
	arity int
}

func (op *tapeOp) Arity() int           { return op.arity }
func (op *tapeOp) ReturnsPtr() bool     { return false }
func (op *tapeOp) CallsExtern() bool    { return false }
func (op *tapeOp) OverwritesInput() int { return -1 }

func (op *tapeOp) Type() hm.Type {
	return hm.NewFnType(slices.Repeat([]hm.Type{tensor.Float32}, op.arity+1)...)
}

func (op *tapeOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return tensor.ScalarShape(), nil
}

func (op *tapeOp) String() string {
	if op.backward {
		return "∇" + op.tape.stages[op.stage].Name
	}
	return op.tape.stages[op.stage].Name
}

// WriteHash is unique to the operation, because two with one hash and the same operands merge.
func (op *tapeOp) WriteHash(h hash.Hash) {
	id := uint64(op.salt)<<32 | uint64(op.stage)<<1
	if op.backward {
		id++
	}
	h.Write(binary.LittleEndian.AppendUint64(nil, id))
}

func (op *tapeOp) Hashcode() uint32 {
	h := fnv.New32a()
	op.WriteHash(h)
	return h.Sum32()
}

func (op *tapeOp) Do(...gorgonia.Value) (gorgonia.Value, error) {
	op.tape.failure = op.tape.invoke(op.call)
	return op.tape.token, op.tape.failure
}

func (op *tapeOp) DiffWRT(inputs int) []bool { return slices.Repeat([]bool{true}, inputs) }

// SymDiff gives one node that computes the gradients of all the operands.
func (op *tapeOp) SymDiff(inputs gorgonia.Nodes, output, gradient *gorgonia.Node) (gorgonia.Nodes, error) {
	backward, err := gorgonia.ApplyOp(&tapeOp{op.tape, call{op.stage, true}, op.salt, 2}, output, gradient)
	return slices.Repeat(gorgonia.Nodes{backward}, len(inputs)), err
}
