package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Head selects, in Loop.Freeze and Loop.TrainOnly, the last layers with weights and all that follows them. A module of
// that name takes precedence.
const Head = "head"

// chooseHeld names the trainable parameters that the run leaves as they are, and their live batch norms.
func (r *run) chooseHeld() (map[string]bool, error) {
	if len(r.Loop.Freeze)+len(r.TrainOnly) == 0 {
		return nil, nil
	}
	frozen, err := parametersOf(r.graph, r.Loop.Freeze)
	if err != nil {
		return nil, err
	}
	free, err := parametersOf(r.graph, r.TrainOnly)
	if err != nil {
		return nil, err
	}
	held, learns := map[string]bool{}, false
	for _, n := range r.graph.Nodes {
		held[n.Name] = n.Trainable && (frozen[n] || len(r.TrainOnly) > 0 && !free[n]) || n.KeepsStatistics() && !n.Frozen && held[n.Inputs[graph.SlotGamma].Name]
		learns = learns || n.Trainable && !held[n.Name]
	}
	if !learns {
		return nil, errors.New("every parameter is frozen, so nothing would train")
	}
	return held, nil
}

// parametersOf gives those that patterns name, by their own names or by those of their layers.
func parametersOf(g *graph.Graph, patterns []string) (map[*graph.Node]bool, error) {
	found := map[*graph.Node]bool{}
	var collect func(n *graph.Node) bool
	collect = func(n *graph.Node) (has bool) {
		for _, in := range n.Inputs {
			if in != nil && isStored(in) {
				has = collect(in) || has
			}
		}
		found[n] = n.Op == graph.Param
		return has || n.Trainable
	}
	_, beforeLayer := lowering.AroundLayers(g)
	for _, pattern := range patterns {
		named := func(n *graph.Node) bool { return naming.Matches(pattern, n.Name) }
		if pattern == Head && !slices.ContainsFunc(g.Nodes, named) {
			named = func(n *graph.Node) bool { return !beforeLayer[n] && !isStored(n) }
		}
		matched := false
		for _, n := range g.Nodes {
			matched = named(n) && collect(n) || matched
		}
		if !matched {
			return nil, fmt.Errorf("%q names no trainable layer; give %s, or a path such as that of %q, with * for any text", pattern, Head, lastLayer(g))
		}
	}
	return found, nil
}

// isStored reports whether n is a parameter, or one that is only rounded or rearranged.
func isStored(n *graph.Node) bool {
	return n.Op == graph.Param || len(n.Inputs) == 1 && (n.Op == graph.Observe || n.Op == graph.Transpose || n.Op == graph.Reshape) && isStored(n.Inputs[0])
}

func lastLayer(g *graph.Graph) (name string) {
	for _, n := range g.Nodes {
		if n.Op.Weighted() || name == "" {
			name = n.Name
		}
	}
	return name
}

// hold freezes the chosen parameters and their batch norms until release, and the scales that nothing trainable leads to.
func (r *run) hold(held map[string]bool) error {
	if held == nil {
		return nil
	}
	moves := map[*graph.Node]bool{}
	for _, n := range r.Graph().Nodes {
		switch {
		case held[n.Name] && n.Trainable:
			n.Trainable, r.Held, r.recipe.Frozen = false, append(r.Held, n.Name), r.recipe.Frozen+len(n.Value.Floats)
		case n.Trainable:
			r.recipe.Trained += len(n.Value.Floats)
		case held[n.Name]:
			n.Frozen, r.Held = true, append(r.Held, n.Name)
		}
		moves[n] = n.Trainable || slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return moves[in] })
	}
	shared := map[*graph.Observer]bool{}
	for _, n := range r.graph.Nodes {
		shared[n.Observer] = shared[n.Observer] || moves[n]
	}
	for o, moves := range shared {
		if o != nil && !moves && len(o.Scales) > 0 {
			o.Frozen = true
		}
	}
	return r.start()
}

// holdNorms freezes the live batch norms of a float model until release.
func (r *run) holdNorms() {
	for _, n := range r.graph.Nodes {
		if n.KeepsStatistics() && !n.Frozen {
			n.Frozen, r.Held = true, append(r.Held, n.Name)
		}
	}
}

func (r *run) release() error {
	restart := false
	for _, n := range r.Graph().Nodes {
		switch {
		case !slices.Contains(r.Held, n.Name):
		case n.Op == graph.Param && !n.Trainable:
			n.Trainable, restart = true, true
		default:
			n.Frozen = false
		}
	}
	if !restart {
		return nil
	}
	return r.start()
}
