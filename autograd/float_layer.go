package autograd

import (
	"errors"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// operation is the float arithmetic of a node, channels-last, with one x for each of Unit.In.
//
// It knows nothing of quantization: the unit dequantizes its operands, applies the node's Clip and
// observer to y, takes the gradient back through both, and gets frozen codes from the engine.
type operation interface {
	// forward overwrites y.
	forward(y []float32, x [][]float32)
	// backward overwrites each dx that is not nil, and adds to the gradients of its parameters. It
	// is given the x and y of forward again, and may overwrite dy.
	backward(dx [][]float32, dy []float32, x [][]float32, y []float32)
}

// linear is implemented by an operation whose backward pass reads neither x nor y. They are not
// kept for it, and it gets nil in their place.
type linear interface{ linear() }

// floatLayer makes a layer of an operation that is written in float alone.
type floatLayer struct {
	*Epilogue
	op    operation
	exact Frozen
	mover *engine.Step
	// y is the raw result, kept for the backward pass unless it is the value itself.
	y     Buffer[float32]
	x, dx [][]float32
	// loans holds the dequantized operands, and terms their gradients.
	loans, terms []Buffer[float32]
}

// inFloat gives the constructor of a layer from that of its operation.
func inFloat(construct func(*Unit) (operation, error)) func(*Unit) (Layer, error) {
	return func(u *Unit) (Layer, error) {
		op, err := construct(u)
		_, isLinear := op.(linear)
		u.Rereads = !isLinear
		count := len(u.In)
		return &floatLayer{
			Epilogue: NewEpilogue(u, 1), op: op, x: make([][]float32, count), dx: make([][]float32, count),
			loans: make([]Buffer[float32], count), terms: make([]Buffer[float32], count),
		}, err
	}
}

func (g *floatLayer) Forward() (err error) {
	if g.role != lowering.Moves || g.Node.Op == graph.Dropout || g.Model.Lowering.PerChannel(g.Node) {
		return g.exact.Around(g.Unit, g.inFloat)
	}
	// Codes move as they are: the operand of the engine's step has the very parameters of its result.
	if g.mover == nil {
		x := &graph.Node{Op: graph.Input, Codes: &g.Out.Params}
		n := &graph.Node{Name: g.Node.Name, Op: g.Node.Op, Attrs: g.sized.Attrs, Codes: x.Codes, Inputs: []*graph.Node{x}}
		if g.mover, err = engine.PlanNode(n, [][]int{g.In[0].Shape}, engine.Options{ISA: g.isa(), Threads: g.Team().Threads()}); err != nil {
			return err
		}
	}
	g.mover.Run(g.Team(), g.Out.NewCodes(g.movedParams()), g.In[0].Codes.Data)
	return nil
}

func (g *floatLayer) inFloat() error {
	m, keep := g.Model, g.Rereads && g.Out.NeedsGradient
	g.y = m.BorrowFloats(g.Out.Size())
	g.readOperands()
	g.op.forward(g.y.Data, g.x)
	g.releaseOperands()
	if !keep {
		defer g.y.Release(&m.Memory)
	}
	switch {
	case g.role == lowering.Moves && m.Lowering.PerChannel(g.Node):
		return g.moveChannels()
	case g.role == lowering.Moves:
		g.Out.NewCodes(g.movedParams())
		g.Out.quantize(g.y.Data)
	case g.hasEpilogue() && keep:
		return g.Finish(g.y.Data, &Buffer[float32]{})
	case g.hasEpilogue():
		return g.Finish(g.y.Data, &g.y)
	default:
		if g.Out.Floats = g.y.take(); keep {
			g.Out.holds++
		}
	}
	return nil
}

// movedParams gives the parameters on which every result of an operation that moves codes has a code.
func (g *floatLayer) movedParams() quant.Params {
	p := g.In[0].Params
	dropping := g.Node.Op == graph.Dropout && g.Training()
	if dropping {
		p.Scale /= 1 - g.Node.Alpha
	}
	if dropping || g.Node.Op == graph.Pad {
		p.Lo, p.Hi = min(p.Lo, p.Zero), max(p.Hi, p.Zero)
	}
	return p
}

// moveChannels gives the moved values their codes back.
func (g *floatLayer) moveChannels() error {
	var shapes [][]int
	var types []graph.Type
	for _, v := range g.In {
		shapes, types = append(shapes, v.Shape), append(types, v.Type())
	}
	t, kept := geometry.MovedType(g.Node, shapes, g.Out.Shape, types)
	if !kept {
		return errors.New("at this size its channels do not keep their scales; train on inputs of the size that it was calibrated on")
	}
	for c := 0; g.Node.Op == graph.Dropout && g.Training() && c < len(t.Channels); c++ {
		t.Channels[c].Scale /= 1 - g.Node.Alpha
	}
	g.Out.NewCodesOf(graph.PerChannel(t.Channels))
	g.Out.quantize(g.y.Data)
	return nil
}

func (g *floatLayer) readOperands() {
	for i, v := range g.In {
		g.x[i], g.loans[i] = v.Real()
	}
}

func (g *floatLayer) releaseOperands() {
	for i := range g.In {
		g.x[i] = nil
		g.loans[i].Release(&g.Model.Memory)
	}
}

func (g *floatLayer) Backward(gradient *Buffer[float32]) {
	m, y := g.Model, g.y.Data
	if g.hasEpilogue() {
		g.Mask(gradient.Data, false)
	}
	if g.Rereads {
		g.readOperands()
		if y == nil {
			y = g.Out.Floats.Data
			defer g.Out.drop()
		}
	}
	for i, v := range g.In {
		if v.NeedsGradient {
			g.terms[i] = m.BorrowFloats(v.Size())
		}
		g.dx[i] = g.terms[i].Data
	}
	g.op.backward(g.dx, gradient.Data, g.x, y)
	g.releaseOperands()
	g.y.Release(&m.Memory)
	for i, v := range g.In {
		v.GiveGradient(&g.terms[i])
	}
}
