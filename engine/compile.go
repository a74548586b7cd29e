package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/engine/recurrent"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// unit gives the value of one node from those of its operands. A unit that covers earlier nodes
// takes their operands instead of them, and they are computed only if something else reads them.
type unit struct {
	node     *graph.Node
	covers   []*graph.Node
	operands []*unit // by slot; nil where a slot is empty or packed
	lower    lowering
	weights  *weights
	cell     *recurrent.Cell

	live   bool // an output depends on it
	output bool
	// feedsKernel says that a user will want the value channels-last.
	feedsKernel bool
	// streams says that a user can take the value as a stream.
	streams bool
	// attends says that a user can take the value as scores.
	attends bool
	// readers counts the operands of other units that are this one.
	readers int
	// folded marks a Param that was computed at load.
	folded bool
	// channels is the likely number of channels that lie innermost in the value, or 0.
	channels int
}

// compile makes the units and does all the work that does not depend on the input's shape. The
// nominal shapes, if there are any, only help to choose kernels.
func (e *Engine) compile(nominal map[*graph.Node][]int) error {
	units := make(map[*graph.Node]*unit, len(e.graph.Nodes))
	var constantBytes int64
	for _, n := range e.graph.Nodes {
		u := &unit{node: n, lower: loweringOf(n)}
		for _, in := range n.Inputs {
			u.operands = append(u.operands, units[in])
		}
		var err error
		switch {
		case n.Op.Weighted():
			err = u.describeWeights(e.options.Exact)
		case n.Op.Recurrent():
			err = u.packCell(e.options)
		case len(n.Inputs) > 0 && !n.Type().IsPerChannel() && n.IsConstant():
			err = u.fold(e.options, &constantBytes)
		}
		if err != nil {
			return n.Wrap(err)
		}
		u.channels = u.likelyChannels()
		units[n], e.units = u, append(e.units, u)
	}
	for _, out := range e.graph.Outputs {
		if n := out.Node; n.Op == graph.Param && n.Type().IsFloat() && !n.Value.DType.IsFloat() {
			return fmt.Errorf("output %q is %s without a scale", out.Name, n.Value.DType)
		}
		units[out.Node].live, units[out.Node].output = true, true
	}
	if err := e.packWeights(nominal); err != nil {
		return err
	}
	e.markUses()
	e.markStreams()
	e.markAttention()
	for _, out := range e.graph.Outputs {
		e.trimmed = append(e.trimmed, e.options.Squeezes && units[out.Node].givesSelection())
	}
	return nil
}

// packWeights takes most of the time of loading, so it has all threads.
func (e *Engine) packWeights(nominal map[*graph.Node][]int) error {
	errs := make([]error, len(e.units))
	kernels.NewTeam(e.options.Threads).Run(len(e.units), func(_, i int) {
		if u := e.units[i]; u.weights != nil && !slices.ContainsFunc(u.node.Inputs[1:], varies) {
			if err := u.pack(e.options, nominal); err != nil {
				errs[i] = u.node.Wrap(err)
			}
		}
	})
	return cmp.Or(errs...)
}

func varies(n *graph.Node) bool { return n != nil && n.Op != graph.Param }

// cloneStructure copies all of g but its tensors, which the copy shares.
func cloneStructure(g *graph.Graph) *graph.Graph {
	bare := &graph.Graph{Stage: g.Stage, Outputs: slices.Clone(g.Outputs)}
	twins := make(map[*graph.Node]*graph.Node, len(g.Nodes))
	for _, n := range g.Nodes {
		twin := &graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Element: n.Element, Codes: n.Codes, Channels: n.Channels}
		for _, in := range n.Inputs {
			twin.Inputs = append(twin.Inputs, twins[in])
		}
		twins[n] = bare.Add(twin)
	}
	for i, out := range g.Outputs {
		bare.Outputs[i].Node = twins[out.Node]
	}
	clone := bare.Clone()
	for i, n := range g.Nodes {
		if n.Op == graph.Param {
			clone.Nodes[i].Value = n.Value
		}
	}
	return clone
}

// markUses tells each unit what its users want of it. A Param that none reads keeps only its shape,
// so that weights can be collected once they are packed; the others get their own copy.
func (e *Engine) markUses() {
	for _, u := range slices.Backward(e.units) {
		wants := operations[u.node.Op].wants
		for _, in := range u.operands {
			if in != nil {
				in.readers, in.live = in.readers+1, in.live || u.live
				in.feedsKernel = in.feedsKernel || wants == lastChannels || wants == anyOrder && u.feedsKernel
			}
		}
		switch n := u.node; {
		case n.Op != graph.Param || u.folded:
		case u.readers > 0 || u.output:
			n.Value = n.Value.Clone()
		default:
			n.Value = &graph.Tensor{DType: n.Value.DType, Shape: slices.Clone(n.Value.Shape)}
		}
	}
}

// fold turns a node whose operands are all constant into a Param.
func (u *unit) fold(options Options, total *int64) error {
	if err := Fold(u.node, options); err != nil {
		return err
	}
	*u = unit{node: u.node, lower: lowerParam, folded: true}
	*total += bytesOf(u.node, u.node.Value.Shape)
	return options.admit("computing the model's constants", *total)
}

func bytesIn(t *graph.Tensor) []byte {
	return (&Tensor{Floats: t.Floats, Uint8s: t.Uint8s, Int64s: t.Int64s}).bytes(t.DType)
}

// likelyChannels guesses without shapes, for the order in which a linear layer packs its weights.
// A wrong guess costs a copy and nothing else.
func (u *unit) likelyChannels() int {
	switch n := u.node; n.Op {
	case graph.Conv, graph.ConvTranspose:
		return u.weights.geometry.Out
	case graph.Linear, graph.Transpose, graph.Slice, graph.Gather, graph.PixelShuffle, graph.PixelUnshuffle, graph.Take, graph.Embedding, graph.MatMul:
		return 0
	default:
		channels := 0
		for _, in := range u.operands[:len(n.Activations())] {
			if n.Op == graph.Concat && n.Axis == 1 {
				channels = min(channels+in.channels, graph.MaxElements/2)
			} else {
				channels = max(channels, in.channels)
			}
		}
		return channels
	}
}
