// Package fusion merges batch norms and clips into the nodes before them, for prepare and convert.
//
// It changes no parameter: a fused layer only names those of its batch norm. So a layer that is
// called twice, or shares its weights, means what it did.
package fusion

import (
	"cmp"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
)

// Fuse merges each batch norm and clip into the node before it, if nothing else reads that node.
// It gives, by name, the node into which each was merged.
func Fuse(g *graph.Graph) (map[string]string, error) {
	users, hosts := g.Users(), map[string]string{}
	private := func(n *graph.Node) bool { return len(users[n]) == 1 }
	walked := map[walk]*graph.Node{}
	err := g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		var host *graph.Node
		switch n.Op {
		case graph.BatchNorm:
			host = fuseNorm(n, private)
		case graph.Clip:
			host = fuseClip(n, private, walked)
		default:
		}
		if host == nil {
			return n, nil
		}
		hosts[n.Name], users[n.Inputs[0]] = host.Name, users[n]
		return n.Inputs[0], nil
	})
	hoistParams(g)
	return hosts, err
}

// hoistParams moves the parameters of fused batch norms ahead of their new users.
func hoistParams(g *graph.Graph) {
	old, placed := g.Nodes, make(map[*graph.Node]bool, len(g.Nodes))
	g.Nodes = make([]*graph.Node, 0, len(old))
	place := func(n *graph.Node) {
		if n != nil && !placed[n] {
			placed[g.Add(n)] = true
		}
	}
	for _, n := range old {
		for _, in := range n.Inputs {
			place(in)
		}
		place(n)
	}
}

func fuseNorm(norm *graph.Node, private func(*graph.Node) bool) *graph.Node {
	layer := norm.Inputs[graph.SlotX]
	if !layer.Op.Weighted() || layer.Op == graph.Linear || !private(layer) ||
		layer.Normalizes() || layer.Clip != nil || layer.Inputs[graph.SlotX].Codes != nil {
		return nil
	}
	rank := 1 // a 1d batch norm takes (N, C) as well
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

// walk is the start of a search for a clip's host. Its end is remembered, or a long chain of pools
// and clips would take quadratic time.
type walk struct {
	from *graph.Node
	relu bool
}

// fuseClip looks past max pools and reshapes, since convolution, pool, ReLU is a common order.
func fuseClip(clip *graph.Node, private func(*graph.Node) bool, walked map[walk]*graph.Node) *graph.Node {
	host, relu := clip.Inputs[0], *clip.Clip == *graph.ReLU()
	for private(host) && commutes(host, relu) {
		host = cmp.Or(walked[walk{host, relu}], host.Inputs[0])
	}
	if host != clip.Inputs[0] {
		walked[walk{clip.Inputs[0], relu}] = host
	}
	if !private(host) || !takesClip(host) {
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
	return lowering.MovesCodes(n) && (relu || n.Op != graph.Pad && n.Op != graph.Dropout)
}

func takesClip(n *graph.Node) bool {
	switch n.Op {
	case graph.Add, graph.Sub, graph.Mul, graph.Div, graph.BatchNorm, graph.Affine, graph.Clip:
		return true
	default:
		return n.Op.Weighted()
	}
}
