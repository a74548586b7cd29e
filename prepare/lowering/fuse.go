package lowering

import (
	"cmp"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
)

// Fuse merges each batch norm and clip into the node before it, if nothing else reads that node.
// It gives, by name, the node into which each was merged.
//
// It changes no parameter: a fused layer only names those of its batch norm. So a layer that is
// called twice, or shares its weights, means what it did.
func Fuse(g *graph.Graph) (map[string]string, error) {
	users, hosts := g.Users(), map[string]string{}
	singleUse := func(n *graph.Node) bool { return len(users[n]) == 1 }
	walked := map[walk]*graph.Node{}
	err := g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		var host *graph.Node
		switch n.Op {
		case graph.BatchNorm:
			host = fuseNorm(n, singleUse)
		case graph.Clip:
			host = fuseClip(n, singleUse, walked)
		default:
		}
		if host == nil {
			return n, nil
		}
		hosts[n.Name], users[n.Inputs[0]] = host.Name, users[n]
		return n.Inputs[0], nil
	})
	Sort(g) // the parameters of fused batch norms must come before their new users
	return hosts, err
}

func fuseNorm(norm *graph.Node, singleUse func(*graph.Node) bool) *graph.Node {
	layer := norm.Inputs[graph.SlotX]
	if !layer.Op.Weighted() || layer.Op == graph.Linear || !singleUse(layer) ||
		layer.Normalizes() || layer.Clip != nil || layer.Inputs[graph.SlotX].Type().IsCodes() {
		return nil
	}
	rank := max(layer.Rank, 1) // a 1d batch norm takes (N, C) as well
	if layer.Op != graph.AddMM {
		rank = len(layer.Window.Size)
	}
	if norm.Rank != 0 && norm.Rank != rank {
		return nil // so that it is still there to report the wrong rank
	}
	layer.Inputs = append([]*graph.Node{layer.Inputs[graph.SlotX], layer.Inputs[graph.SlotWeight], layer.Input(graph.SlotBias)},
		norm.Inputs[graph.SlotGamma:]...)
	layer.Epsilon, layer.Momentum, layer.Frozen, layer.Clip = norm.Epsilon, norm.Momentum, norm.Frozen, norm.Clip
	return layer
}

// walk is the start of a search for the node that a clip fuses into. The result is cached, or a long chain of pools
// and clips would take quadratic time.
type walk struct {
	from *graph.Node
	relu bool
}

// fuseClip looks past max pools and reshapes, since convolution, pool, ReLU is a common order.
func fuseClip(clip *graph.Node, singleUse func(*graph.Node) bool, walked map[walk]*graph.Node) *graph.Node {
	host, relu := clip.Inputs[0], *clip.Clip == *graph.ReLU()
	for singleUse(host) && commutes(host, relu) {
		host = cmp.Or(walked[walk{host, relu}], host.Inputs[0])
	}
	if host != clip.Inputs[0] {
		walked[walk{clip.Inputs[0], relu}] = host
	}
	if !singleUse(host) || host.Traits().Clip != op.Fused {
		return nil
	}
	bounds := *clip.Clip
	if inner := host.Clip; inner != nil {
		bounds = graph.Bounds{Lo: min(max(inner.Lo, bounds.Lo), bounds.Hi), Hi: min(max(inner.Hi, bounds.Lo), bounds.Hi)}
	}
	host.Clip = &bounds
	return host
}

// commutes lets only ReLU past padding and dropout: both add zeros, and dropout scales the rest.
func commutes(n *graph.Node, relu bool) bool {
	return MovesCodes(n) && (relu || n.Op != graph.Pad && n.Op != graph.Dropout)
}

// Sort sorts the nodes of g topologically, and adds any operands that g lacks.
func Sort(g *graph.Graph) {
	old, placed := g.Nodes, map[*graph.Node]bool{nil: true}
	g.Nodes = make([]*graph.Node, 0, len(old))
	var place func(*graph.Node)
	place = func(n *graph.Node) {
		if !placed[n] {
			placed[n] = true
			for _, in := range n.Inputs {
				place(in)
			}
			g.Add(n)
		}
	}
	for _, n := range old {
		place(n)
	}
}
