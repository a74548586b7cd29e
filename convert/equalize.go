package convert

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// maxFactor bounds how much a channel grows. One that the samples hardly woke would otherwise be all noise.
const maxFactor = 64

// leastFloor is how far a channel may always reach below 0, as a share of the top of its range.
const leastFloor = 0.125

// channel is a set of channels of values that can only be scaled together, as those of a residual path.
type channel struct {
	parent *channel
	// most is the factor that the ranges of its tensors allow, and is 1 where a factor would change what the model computes.
	// room is the least headroom that a layer asks for, or 0, and margin the most that its tensors need.
	most, room, margin float64
}

func (c *channel) root() *channel {
	for c.parent != nil {
		if c.parent.parent != nil {
			c.parent = c.parent.parent
		}
		c = c.parent
	}
	return c
}

func (c *channel) factor() float32 {
	if c == nil {
		return 1
	}
	c = c.root()
	return float32(max(c.most/max(c.room, c.margin, 1), 1))
}

// equalizer is cross-layer equalization (Nagel et al., 2019) by the ranges of the activations. The layers that compute a
// channel scale it up to the range of its tensor, and those that read it scale it back, so one scale serves all channels.
type equalizer struct {
	shapes map[*graph.Node][]int
	users  map[*graph.Node][]*graph.Node
	// channels has those of each value that carries factors. nil stands for one of zeros.
	channels map[*graph.Node][]*channel
	// bridges has the products around functions, and holds for those that take factors off.
	bridges map[*graph.Node]bool
}

// equalize changes the weights in place. The float model computes what it did, but for values beyond the samples' at a ReLU6.
func equalize(g *graph.Graph, twins map[*graph.Node]*twin) error {
	bridges, err := bridge(g, twins)
	if err != nil {
		return err
	}
	shapes, err := g.Shapes(nil)
	if err != nil {
		return err
	}
	e := equalizer{shapes, g.Users(), map[*graph.Node][]*channel{}, bridges}
	for _, n := range g.Nodes {
		if passed := e.follow(n); !passed {
			e.pin(n.Activations()...)
		}
	}
	for _, out := range g.Outputs {
		e.pin(out.Node)
	}
	for _, n := range g.Nodes {
		if n.Op == graph.Observe && e.channels[n] != nil {
			e.measure(n, twins[n])
		}
	}
	for _, n := range g.Nodes {
		if x := n.Input(graph.SlotX); e.owns(n) && e.channels[x] != nil {
			e.ask(n, e.channels[x])
		}
	}
	for _, n := range g.Nodes {
		if e.owns(n) {
			e.scale(n)
		} else if _, is := bridges[n]; is {
			e.scaleBridge(n)
		}
	}
	return nil
}

func (e *equalizer) pin(values ...*graph.Node) {
	for _, x := range values {
		for _, c := range e.channels[x] {
			if c != nil {
				c.root().most = 1
			}
		}
	}
}

// owns reports whether n is a layer whose parameters can change for its own sake, at no cost to their rounding.
func (e *equalizer) owns(n *graph.Node) bool {
	param, observe := lowering.Weights(n)
	shared := func(p *graph.Node) bool { return p != nil && (p.Op != graph.Param || len(e.users[p]) > 1) }
	return param != nil && n.Op.Weighted() && len(e.users[observe]) == 1 && observe.Observer.PerChannel && !observe.Observer.Frozen && !shared(param) && !slices.ContainsFunc(n.Inputs[graph.SlotBias:], shared)
}

// follow gives a value its channels, and reports whether the node takes the factors of its operands.
func (e *equalizer) follow(n *graph.Node) bool {
	shape, operands := e.shapes[n], n.Activations()
	// A clip from 0 keeps factors below its top, which the range of the tensor does not pass.
	rectifies := n.Clip == nil || n.Clip.Lo == 0 && (n.Clip.Hi == graph.ReLU().Hi || len(e.users[n]) == 1 && e.users[n][0] != nil && e.users[n][0].Op == graph.Observe)
	switch takesOff, isBridge := e.bridges[n]; {
	case takesOff:
		return true
	case isBridge || e.owns(n):
		for c := 0; rectifies && c < shape[1]; c++ {
			e.channels[n] = append(e.channels[n], &channel{most: maxFactor})
		}
		return true
	case len(shape) < 2 || !rectifies || len(operands) == 0:
	case n.Op == graph.Add || n.Op == graph.Sub:
		return e.join(n, e.channels[operands[0]], e.channels[operands[1]])
	case n.Op == graph.Mul: // by a gate, which has no factors of its own
		for i, x := range operands {
			if len(e.channels[x]) == shape[1] && len(e.shapes[x]) == len(shape) && e.channels[operands[1-i]] == nil {
				e.channels[n] = e.channels[x]
			}
		}
	case n.Op == graph.Observe || n.Op == graph.Clip || n.Traits().KeepsFactors:
		for _, c := range e.channels[operands[0]] { // a Flatten repeats each
			e.channels[n] = append(e.channels[n], slices.Repeat([]*channel{c}, shape[1]/len(e.channels[operands[0]]))...)
		}
	case lowering.MovesCodes(n) || n.Op == graph.Concat:
		var labels [][]*channel
		for _, x := range n.Inputs {
			own := e.channels[x]
			if own == nil {
				own = slices.Repeat([]*channel{{most: 1}}, geometry.Batch(e.shapes[x]).Channels)
			}
			labels = append(labels, own)
		}
		e.channels[n] = geometry.MoveChannels(n, lowering.OperandShapes(n, e.shapes), shape, labels, nil)
	}
	return e.channels[n] != nil
}

func (e *equalizer) join(sum *graph.Node, a, b []*channel) bool {
	if shape := e.shapes[sum]; len(a) != shape[1] || len(b) != shape[1] || len(e.shapes[sum.Inputs[0]]) != len(e.shapes[sum.Inputs[1]]) {
		return false
	}
	for c := range a {
		if a[c] != nil && b[c] != nil && a[c].root() != b[c].root() {
			first, second := a[c].root(), b[c].root()
			first.most, second.parent = min(first.most, second.most), first
		}
		e.channels[sum] = append(e.channels[sum], cmp.Or(a[c], b[c]))
	}
	return true
}

// measure holds each channel of an observed value to the range of its tensor.
func (e *equalizer) measure(observe *graph.Node, t *twin) {
	if t == nil || t.varies || len(t.state.Extremes) != 2*len(e.channels[observe]) {
		e.pin(observe)
		return
	}
	extremes, p := t.state.Extremes, observe.Observer.Params()
	floor, ceiling := p.Dequantize(p.Lo)-p.Scale/2, p.Dequantize(p.Hi)+p.Scale/2
	if _, top := observe.Inputs[0].Clip.Limits(); top < ceiling {
		ceiling = top
	}
	// A SiLU's short negative side would hold back every channel, and lengthening it costs the others little.
	floor = min(floor, -ceiling*leastFloor)
	for i, c := range e.channels[observe] {
		if lo, hi := extremes[2*i], extremes[2*i+1]; c != nil {
			c = c.root()
			c.most, c.margin = min(c.most, float64(1/max(lo/floor, hi/ceiling))), max(c.margin, float64(t.margin()))
		}
	}
}

// ask records the headroom that a layer wants of its inputs, whose factors its weights must undo.
func (e *equalizer) ask(layer *graph.Node, channels []*channel) {
	param, observe := lowering.Weights(layer)
	own := make([]quant.Params, len(channels))
	for i, c := range channels {
		if own[i].Scale = 1; c != nil {
			own[i].Scale = float32(1 / max(c.root().most, 1))
		}
	}
	balance := balanceFor(observe.Observer, &graph.Observer{Bits: quant.MaxBits})
	for i, room := range headroom(param.Value, max(layer.Groups, 1), graph.Type{Channels: own}, balance) {
		if c := channels[i]; c != nil {
			c.root().room = min(cmp.Or(c.root().room, math.Inf(1)), float64(room))
		}
	}
}

func (e *equalizer) scale(layer *graph.Node) {
	param, _ := lowering.Weights(layer)
	w, inputs := param.Value, e.channels[layer.Inputs[graph.SlotX]]
	for filter, taps := 0, graph.Elements(w.Shape[2:]); inputs != nil && filter < len(w.Floats)/taps; filter++ {
		factor := inputs[fold.InputChannel(w.Shape, max(layer.Groups, 1), filter)].factor()
		for i := range taps {
			w.Floats[filter*taps+i] /= factor
		}
	}
	var factors []float32
	for _, c := range e.channels[layer] {
		factors = append(factors, c.factor())
	}
	if factors != nil {
		lowering.ScaleOutputs(layer, param.Value, factors)
	}
}

func (e *equalizer) scaleBridge(product *graph.Node) {
	factors := product.Inputs[1].Value.Floats
	for i, c := range e.channels[product] {
		factors[i] = c.factor()
	}
	for i, c := range e.channels[product.Inputs[0]] { // a function's result has none
		factors[i] = 1 / c.factor()
	}
}
