package convert

import (
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// twin is the per-channel observer that calibration tries beside one that may split.
type twin struct {
	state *graph.Observer
	*observers.Observer
	// seen counts the values of each channel.
	seen int
	// varies is set once axis 1 has changed its size, and so is known to hold no channels.
	varies bool
}

func newTwin(o *graph.Observer) (t *twin, err error) {
	t = &twin{state: &graph.Observer{Kind: o.Kind, Options: maps.Clone(o.Options), Bits: o.Bits, Budgeted: o.Budgeted, PerChannel: true, Axis: 1}}
	t.Observer, err = observers.New(t.state)
	return t, err
}

func (t *twin) see(values []float32, shape ...int) error {
	if t.varies = t.varies || len(shape) < 2 || t.seen > 0 && shape[1] != len(t.state.Scales); t.varies {
		return nil
	}
	t.seen += len(values) / shape[1]
	return t.Calibrate(values, shape...)
}

// unevenness gives the root mean square of the factor by which one scale is coarser than a channel's own.
func (t *twin) unevenness(one float32) float64 {
	var sum float64
	for _, scale := range t.state.Scales {
		sum += float64(float64(one/scale) * float64(one/scale))
	}
	return math.Sqrt(sum / float64(len(t.state.Scales)))
}

// uneven is the least unevenness at which an observer splits. On the pretrained models of
// docs/results.md, splitting all gains nothing more, and waiting for 3 costs 0.6 dB.
const uneven = 2

func splitObservers(g *graph.Graph, twins map[*graph.Node]*twin) error {
	if len(twins) == 0 {
		return nil
	}
	shapes, err := g.Shapes(nil)
	if err != nil {
		return err
	}
	if err := spellShuffles(g, shapes); err != nil {
		return err
	}
	splits, err := chooseSplits(g, twins, shapes)
	if err != nil {
		return err
	}
	for n, t := range twins {
		if n.Observer.Split = ""; splits[n.Observer] {
			n.Observer = t.state
		} else {
			delete(twins, n)
		}
	}
	if err := dropNeedless(g); err != nil {
		return err
	}
	return leaveHeadroom(g, twins, shapes)
}

// chooseSplits marks the observers to split. The nodes that share one, around a concatenation, split
// together or not at all.
func chooseSplits(g *graph.Graph, twins map[*graph.Node]*twin, shapes map[*graph.Node][]int) (map[*graph.Observer]bool, error) {
	plan, err := lowering.Analyze(g)
	if err != nil {
		return nil, err
	}
	mixed, barred, splits := findMixed(g, shapes), map[*graph.Observer]bool{}, map[*graph.Observer]bool{}
	inputs := map[string][]int{}
	for i, shape := range withAnotherSample(g, g.InputShapes(shapes)) {
		inputs[g.Inputs()[i].Name] = shape
	}
	mixedInBatches, channels := mixed, findChannels(g, shapes)
	if larger, err := g.Shapes(inputs); err == nil {
		mixedInBatches = findMixed(g, larger)
	}
	for n, t := range twins {
		barred[n.Observer] = barred[n.Observer] || len(t.state.Scales) == 0 || t.varies || mixed[n] || mixedInBatches[n] || !channels[n]
	}
	// What the engine computes as a stream of floats, it rounds faster by channel than by tensor.
	streams := func(x *graph.Node) bool {
		return plan.Role(x) == lowering.Accumulates || plan.Grid(x) != nil && splits[plan.Grid(x).Observer]
	}
	for _, n := range g.Nodes {
		if t, o := twins[n], n.Observer; t != nil && !barred[o] && len(t.state.Scales) > 1 {
			x := n.Inputs[0]
			splits[o] = splits[o] || o.Split == graph.SplitAlways || t.unevenness(o.Scales[0]) > uneven ||
				x.Traits().Reach == op.Value && slices.ContainsFunc(x.Activations(), streams)
		}
	}
	return splits, nil
}

// findChannels marks the values whose axis 1 has the same size for every input, since it is tied to some layer's weights.
// That of any other may be a time or a height.
func findChannels(g *graph.Graph, shapes map[*graph.Node][]int) map[*graph.Node]bool {
	fixed := map[*graph.Node]bool{}
	owns := func(n *graph.Node) bool {
		return lowering.IsLayer(n) || n.Traits().OnCodes == op.Affine
	}
	shares := func(n, x *graph.Node) bool {
		if len(shapes[n]) < 2 || len(shapes[x]) < 2 {
			return false
		}
		if reach := n.Traits().Reach; reach != op.Copy && n.Op != graph.Pad {
			return reach != op.Axes && len(shapes[n]) == len(shapes[x]) && shapes[n][1] == shapes[x][1] || n.Op == graph.LayerNorm || n.Op == graph.Softmax
		}
		return n.Op == graph.Concat || n.Op == graph.PixelShuffle || n.Op == graph.PixelUnshuffle || lowering.MovesCodes(n) && lowering.KeepsChannels(n, shapes)
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, x := range n.Activations() {
			fixed[x] = fixed[x] || owns(n) || fixed[n] && n.Op != graph.Slice && n.Op != graph.Gather && shares(n, x)
		}
	}
	for _, n := range g.Nodes {
		fixed[n] = fixed[n] || owns(n) || slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return fixed[x] && shares(n, x) })
	}
	return fixed
}

// findMixed marks the values whose channels later moves would mix up.
func findMixed(g *graph.Graph, shapes map[*graph.Node][]int) map[*graph.Node]bool {
	mixed := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if lowering.MovesCodes(n) || n.Op == graph.Concat {
			for _, in := range n.Inputs {
				mixed[in] = mixed[in] || mixed[n] || !lowering.KeepsChannels(n, shapes)
			}
		}
	}
	return mixed
}

// dropNeedless removes the observers of concatenations that now only copy codes, and of layers and gates whose
// results can go straight into a float addition.
func dropNeedless(g *graph.Graph) error {
	plan, err := lowering.Analyze(g)
	if err != nil {
		return err
	}
	users, sites, needless := g.Users(), lowering.CountSites(g), map[*graph.Node]bool{}
	streamsOn := func(x *graph.Node) bool {
		if x == nil || x.Op != graph.Observe || len(users[x]) > 1 || sites[x.Observer] > 1 {
			return false
		}
		return x.Inputs[0].Op.Weighted() && plan.Role(x) == lowering.Absorbed || x.Inputs[0].Op == graph.Mul && plan.PerChannel(x)
	}
	for _, n := range g.Nodes {
		next := users[n]
		if len(next) != 1 || next[0] == nil || next[0].Op != graph.Observe || !plan.PerChannel(next[0]) {
			continue
		}
		needless[next[0]] = n.Op == graph.Concat && plan.Role(n) == lowering.Moves
		if at := slices.IndexFunc(n.Inputs, streamsOn); n.Op == graph.Add && at >= 0 {
			needless[n.Inputs[at]] = true
		}
	}
	return bypass(g, func(n *graph.Node) bool { return needless[n] })
}
