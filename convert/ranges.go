package convert

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/fold"
)

// watchRanges keeps the values of the equalized observers until the backward pass, by making them outputs.
func (p *prober) watchRanges(float *graph.Graph, twins map[*graph.Node]*graph.Node) {
	p.ranges, p.rangeOf = map[*graph.Observer]*observers.Importance{}, map[*graph.Node]*observers.Importance{}
	users := p.graph.Users()
	for _, n := range p.graph.Nodes {
		if isEqualized(n) && p.ranges[n.Observer] == nil {
			p.ranges[n.Observer] = p.observers[n.Observer].Importance()
		}
		if m := p.ranges[n.Observer]; m != nil && p.rangeOf[twins[n]] == nil && twins[n].Op != graph.Concat { // whose operands count for it
			for _, user := range users[n] {
				m.Evenly = max(m.Evenly, evenImportance(user))
			}
			p.rangeOf[twins[n]], float.Outputs = m, append(float.Outputs, graph.Output{Name: "the value " + n.Name, Node: twins[n]})
		}
	}
}

func (p *prober) narrowRanges() error {
	for _, m := range p.ranges {
		if m != nil {
			m.Narrow()
		}
	}
	layers, err := quantizedLayers(p.graph)
	inputs := map[*graph.Node]fold.Inputs{}
	for _, l := range layers {
		inputs[l.Node] = l.inputs
	}
	for _, l := range p.layers {
		l.inputs = inputs[l.Node]
	}
	return err
}

// evenImportance gives the share of the mean importance that a value has for a user even where its gradient is 0. Clipping is no
// small change: in a term of a sum it wakes the ReLU behind. But the flat tail of a function stays flat.
func evenImportance(user *graph.Node) float64 {
	switch {
	case user != nil && (user.Op == graph.Add || user.Op == graph.Sub):
		return 0.3
	case user != nil && user.Traits().OnCodes == op.Table:
		return 0
	}
	return 0.003
}
