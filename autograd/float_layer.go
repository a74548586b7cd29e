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
	// may overwrite dy. It gets the x and y of forward only if its constructor has set Unit.savesInputs.
	backward(dx [][]float32, dy []float32, x [][]float32, y []float32)
}

// floatLayer makes a layer of an operation that is written in float alone.
type floatLayer struct {
	*epilogue
	op       operation
	moveStep *engine.Step
	// y is the raw result, kept for the backward pass unless it is the value itself.
	y     buffer[float32]
	x, dx [][]float32
	// temps holds the dequantized inputs.
	temps, inputGradients []buffer[float32]
}

// inFloat gives the constructor of a layer from that of its operation.
func inFloat(construct func(*Unit) (operation, error)) constructor {
	return func(u *Unit) (layer, error) {
		op, err := construct(u)
		count := len(u.In)
		return &floatLayer{
			epilogue: newEpilogue(u, 1), op: op, x: make([][]float32, count), dx: make([][]float32, count),
			temps: make([]buffer[float32], count), inputGradients: make([]buffer[float32], count),
		}, err
	}
}

func (g *floatLayer) Forward() (err error) {
	if g.role != lowering.Moves || g.Node.Op == graph.Dropout || g.model.Lowering.PerChannel(g.Node) {
		return g.convertedOr(g.inFloat)
	}
	// Codes are copied unchanged, since the input and the output of the engine's step share their parameters.
	if g.moveStep == nil {
		x := &graph.Node{Op: graph.Input, Codes: &g.Out.params}
		n := &graph.Node{Name: g.Node.Name, Op: g.Node.Op, Attrs: g.sized.Attrs, Codes: x.Codes, Inputs: []*graph.Node{x}}
		if g.moveStep, err = g.model.planStep(n, [][]int{g.In[0].Shape}); err != nil {
			return err
		}
	}
	g.model.runStep(g.moveStep, g.Out.allocCodes(g.movedParams()), g.In[0].codes.data)
	return nil
}

func (g *floatLayer) inFloat() error {
	m, keep := g.model, g.savesInputs && g.Out.NeedsGradient
	g.y = m.tempFloats(words(g.Out.Shape, g.Out.integer))
	g.readOperands()
	g.op.forward(g.y.data, g.x)
	g.releaseOperands()
	if !keep {
		defer g.y.release(&m.memory)
	}
	switch {
	case g.role == lowering.Moves && m.Lowering.PerChannel(g.Node):
		return g.moveChannels()
	case g.role == lowering.Moves:
		g.Out.allocCodes(g.movedParams())
		g.Out.quantize(g.y.data)
	case g.hasEpilogue() && keep:
		return g.finish(g.y.data, &buffer[float32]{})
	case g.hasEpilogue():
		return g.finish(g.y.data, &g.y)
	default:
		if g.Out.floats = g.y.take(); keep {
			g.Out.refs++
		}
	}
	return nil
}

// movedParams gives quantization parameters that represent every result of a data movement exactly.
func (g *floatLayer) movedParams() quant.Params {
	p := g.In[0].params
	dropping := g.Node.Op == graph.Dropout && g.training()
	if dropping {
		p.Scale /= 1 - g.Node.Alpha
	}
	if dropping || g.Node.Op == graph.Pad {
		p.Lo, p.Hi = min(p.Lo, p.Zero), max(p.Hi, p.Zero)
	}
	return p
}

// moveChannels requantizes the result of a data movement, with the scale that each channel had before.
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
	for c := 0; g.Node.Op == graph.Dropout && g.training() && c < len(t.Channels); c++ {
		t.Channels[c].Scale /= 1 - g.Node.Alpha
	}
	g.Out.allocCodesOf(graph.PerChannel(t.Channels))
	g.Out.quantize(g.y.data)
	return nil
}

func (g *floatLayer) readOperands() {
	for i, v := range g.In {
		g.x[i], g.temps[i] = v.asFloats()
	}
}

func (g *floatLayer) releaseOperands() {
	for i := range g.In {
		g.x[i] = nil
		g.temps[i].release(&g.model.memory)
	}
}

func (g *floatLayer) Backward(gradient *buffer[float32]) {
	m, y := g.model, g.y.data
	if g.hasEpilogue() {
		g.mask(gradient.data, false)
	}
	if g.savesInputs {
		g.readOperands()
		if y == nil {
			y = g.Out.floats.data
			defer g.Out.unref()
		}
	}
	for i, v := range g.In {
		if v.NeedsGradient {
			g.inputGradients[i] = m.tempFloats(v.Size())
		}
		g.dx[i] = g.inputGradients[i].data
	}
	g.op.backward(g.dx, gradient.data, g.x, y)
	g.releaseOperands()
	g.y.release(&m.memory)
	for i, v := range g.In {
		v.giveGradient(&g.inputGradients[i])
	}
}
