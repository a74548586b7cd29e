package autograd

import (
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Frozen is the converted form of a unit that has no weights, run by the inference engine. It is
// why a frozen unit cannot differ from the converted model. The zero value is ready.
type Frozen struct {
	step *engine.Step
	// node is what step was planned for. Its parameters of codes are changed in place.
	node *graph.Node
	// in, out and version are what the operands were last lowered for.
	in       []quant.Params
	out      quant.Params
	version  int
	operands [][]byte
}

// Around sets the unit's value. While the unit is live, inFloat does that. Once it is frozen the
// engine gives the codes, and inFloat runs only to leave what the backward pass needs.
func (e *Frozen) Around(u *Unit, inFloat func() error) error {
	frozen := u.Observe != nil && u.In[0].Quantized && !u.UsesBatchStatistics() && (!u.Training() || u.Observe.Observer.Frozen)
	if !frozen || u.Out.NeedsGradient {
		if err := inFloat(); err != nil || !frozen {
			return err
		}
	}
	out, err := u.Model.Lowering.Codes(u.Observe)
	if err != nil {
		return err
	}
	if e.stale(u, out) {
		if err := e.lower(u, out); err != nil {
			e.step = nil
			return err
		}
	}
	if u.Out.Codes.Data == nil {
		u.Out.NewCodes(out)
	}
	for i, v := range u.In {
		e.operands[i] = v.Codes.Data
	}
	e.step.Run(u.Team(), u.Out.Codes.Data, e.operands...)
	return nil
}

func (e *Frozen) stale(u *Unit, out quant.Params) bool {
	if e.step == nil || e.out != out || len(u.Node.Inputs) > len(u.In) && e.version != u.Model.Version {
		return true
	}
	for i, v := range u.In {
		if e.in[i] != v.Params {
			return true
		}
	}
	return false
}

func (e *Frozen) lower(u *Unit, out quant.Params) error {
	e.in, e.out, e.version = e.in[:0], out, u.Model.Version
	for _, v := range u.In {
		e.in = append(e.in, v.Params)
	}
	n, err := lowering.Node(u.sized, e.in, &out)
	if err != nil {
		return err
	}
	shapes := make([][]int, len(n.Inputs))
	e.operands = make([][]byte, len(n.Inputs))
	for slot, in := range n.Inputs {
		switch {
		case slot < len(u.In):
			shapes[slot] = u.In[slot].Shape
		case in.Value.DType == graph.U8:
			shapes[slot], e.operands[slot] = in.Value.Shape, in.Value.Uint8s
		default:
			shapes[slot], e.operands[slot] = in.Value.Shape, rawbytes.View[byte](in.Value.Floats)
		}
	}
	if e.step == nil {
		e.node = n
		e.step, err = engine.PlanNode(n, shapes, engine.Options{ISA: u.isa(), Threads: u.Team().Threads()})
		return err
	}
	*e.node.Codes = *n.Codes
	for i, params := range e.in {
		*e.node.Inputs[i].Codes = params
	}
	return nil
}
