package layers

import (
	"errors"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
	"github.com/qatkit/qatkit/quant"
)

// linear is implemented by an operation whose backward pass reads neither x nor y. They are not
// kept for it, and it gets nil in their place.
type linear interface{ linear() }

// general makes a layer of an operation that is written in float alone.
type general struct {
	*ending
	op    operation
	exact exactStep
	// y is the raw result, kept for the backward pass unless it is the value itself.
	y     buffer[float32]
	x, dx [][]float32
	// loans holds the dequantized operands, and terms their gradients.
	loans, terms []buffer[float32]
}

func newGeneral(u *Unit) (layer, error) {
	construct := operations[u.Node.Op]
	if construct == nil {
		return nil, errors.New("this operation cannot be trained; start from the float model")
	}
	op, err := construct(u)
	_, isLinear := op.(linear)
	u.rereads = !isLinear
	count := len(u.In)
	return &general{
		ending: newEnding(u, 1), op: op, x: make([][]float32, count), dx: make([][]float32, count),
		loans: make([]buffer[float32], count), terms: make([]buffer[float32], count),
	}, err
}

func (g *general) forward() error { return g.exact.around(g.Unit, g.inFloat) }

func (g *general) inFloat() error {
	m, keep := g.model, g.rereads && g.Out.NeedsGradient
	g.y = m.borrowFloats(g.Out.size())
	g.readOperands()
	g.op.forward(g.y.data, g.x)
	g.releaseOperands()
	if !keep {
		defer g.y.release(&m.memory)
	}
	switch {
	case g.role == lowering.Moves:
		params := g.movedParams()
		m.codes.Quantize(g.Out.newCodes(params), g.y.data, params)
	case g.hasEnding() && keep:
		return g.finish(g.y.data, &buffer[float32]{})
	case g.hasEnding():
		return g.finish(g.y.data, &g.y)
	default:
		if g.Out.floats = g.y.take(); keep {
			g.Out.holds++
		}
	}
	return nil
}

// movedParams gives the parameters on which every result of an operation that moves codes has a code.
func (g *general) movedParams() quant.Params {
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

func (g *general) readOperands() {
	for i, v := range g.In {
		g.x[i], g.loans[i] = v.real()
	}
}

func (g *general) releaseOperands() {
	for i := range g.In {
		g.x[i] = nil
		g.loans[i].release(&g.model.memory)
	}
}

func (g *general) backward(gradient *buffer[float32]) {
	m, y := g.model, g.y.data
	if g.hasEnding() {
		g.mask(gradient.data, false)
	}
	if g.rereads {
		g.readOperands()
		if y == nil {
			y = g.Out.floats.data
			defer g.Out.drop()
		}
	}
	for i, v := range g.In {
		if v.NeedsGradient {
			g.terms[i] = m.borrowFloats(v.size())
		}
		g.dx[i] = g.terms[i].data
	}
	g.op.backward(g.dx, gradient.data, g.x, y)
	g.releaseOperands()
	g.y.release(&m.memory)
	for i, v := range g.In {
		v.giveGradient(&g.terms[i])
	}
}
