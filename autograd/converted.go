package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// converted runs a frozen unit that has no weights on the inference engine, so that it cannot differ from the converted
// model. The zero value is ready.
type converted struct {
	step *engine.Step
	// node is what step was planned for. Its quantization parameters are updated in place.
	node *graph.Node
	// in, out and version are what the operands were last lowered for.
	in       []quant.Params
	out      quant.Params
	version  int
	operands [][]byte
}

// convertedOr sets the unit's value. Until the unit is frozen, inFloat does that. Afterwards the engine gives the codes, and
// inFloat runs only to save what the backward pass needs.
func (u *Unit) convertedOr(inFloat func() error) error {
	frozen := u.observe != nil && u.In[0].quantized && !u.usesBatchStatistics() && (!u.training() || u.observe.Observer.Frozen)
	if !frozen || u.Out.NeedsGradient {
		if err := inFloat(); err != nil || !frozen {
			return err
		}
	}
	out, err := u.model.Lowering.Codes(u.observe)
	if err != nil {
		return err
	}
	c := &u.converted
	if c.stale(u, out) {
		if err := c.lower(u, out); err != nil {
			c.step = nil
			return err
		}
	}
	if u.Out.codes.data == nil {
		u.Out.allocCodes(out)
	}
	for i, v := range u.In {
		c.operands[i] = v.codes.data
	}
	u.model.runStep(c.step, u.Out.codes.data, c.operands...)
	return nil
}

func (c *converted) stale(u *Unit, out quant.Params) bool {
	return c.step == nil || c.out != out || len(u.Node.Inputs) > len(u.In) && c.version != u.model.version ||
		!slices.EqualFunc(c.in, u.In, func(was quant.Params, v *Value) bool { return was == v.params })
}

func (c *converted) lower(u *Unit, out quant.Params) error {
	c.in, c.out, c.version = c.in[:0], out, u.model.version
	for _, v := range u.In {
		c.in = append(c.in, v.params)
	}
	n, err := lowering.Node(u.sized, c.in, &out)
	if err != nil {
		return err
	}
	shapes := make([][]int, len(n.Inputs))
	c.operands = make([][]byte, len(n.Inputs))
	for slot, in := range n.Inputs {
		switch {
		case slot < len(u.In):
			shapes[slot] = u.In[slot].Shape
		case in.Value.DType == graph.U8:
			shapes[slot], c.operands[slot] = in.Value.Shape, in.Value.Uint8s
		default:
			shapes[slot], c.operands[slot] = in.Value.Shape, rawbytes.View[byte](in.Value.Floats)
		}
	}
	if c.step == nil {
		c.node = n
		c.step, err = u.model.planStep(n, shapes)
		return err
	}
	*c.node.Codes = *n.Codes
	for i, params := range c.in {
		*c.node.Inputs[i].Codes = params
	}
	return nil
}
