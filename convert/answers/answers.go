// Package answers weighs the error in each final value of a model by how much it changes the predictions.
//
// It looks at the heads: the values that the outputs only rearrange, or pass through a sigmoid or softmax. A detector's
// predictions come from the few cells in which a head scores an object, and the other cells are background. In any other head, all
// values count equally.
package answers

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
)

const (
	// A head holds the logits of yes or no if it leads to a sigmoid, or if it is positive in some cells but fewer than rareShare.
	rareShare = 0.25
	// In a cell that has an object, missing the other heads by their deviation is as bad as missing a doubtful score by one nat.
	doubtful = 0.25
)

// Value is the tensor of a head for one batch, channels-first.
type Value struct {
	Shape  []int
	Floats []float32
}

// cells gives the number of positions in a sample.
func (v Value) cells() int { return graph.Elements(v.Shape[min(len(v.Shape), 2):]) }

// highest gives the greatest value of each cell of each sample.
func (v Value) highest() []float32 {
	cells, channels := v.cells(), v.Shape[1]
	highest := slices.Repeat([]float32{-math.MaxFloat32}, len(v.Floats)/channels)
	for i, x := range v.Floats {
		if at := i/cells/channels*cells + i%cells; x > highest[at] {
			highest[at] = x
		}
	}
	return highest
}

// Head is one head of a model, with its running statistics.
type Head struct {
	Node                *graph.Node
	sigmoid             bool
	count, sum, squares float64
	cells, positive     int
}

// Heads lists the heads of a model.
type Heads []*Head

// Find returns the heads of a float graph.
func Find(g *graph.Graph) (heads Heads) {
	reached, sigmoid := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, out := range g.Outputs {
		reached[out.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		switch {
		case !reached[n] || len(n.Inputs) == 0:
		case n.Op == graph.Concat, n.Type().IsInteger():
			for _, x := range n.Activations() {
				reached[x] = true
			}
		case n.Traits().Reach == op.Copy, n.Op == graph.Sigmoid, n.Op == graph.Softmax:
			reached[n.Inputs[0]], sigmoid[n.Inputs[0]] = true, sigmoid[n] || n.Op == graph.Sigmoid
		default:
			heads = append(heads, &Head{Node: n, sigmoid: sigmoid[n]})
		}
	}
	return heads
}

// See updates the statistics of each head from a typical batch.
func (heads Heads) See(values []Value) {
	for i, h := range heads {
		for _, v := range values[i].Floats {
			if x := float64(v); v-v == 0 {
				h.count, h.sum, h.squares = h.count+1, h.sum+x, h.squares+x*x
			}
		}
		if values[i].cells() == 1 {
			continue
		}
		for _, v := range values[i].highest() {
			if h.cells++; v > 0 {
				h.positive++
			}
		}
	}
}

func (h *Head) variance() float64 {
	mean, square := h.sum/max(h.count, 1), h.squares/max(h.count, 1)
	return cmp.Or(max(square-mean*mean, 1e-9*square), 1)
}

// scores reports whether the head says, cell by cell, whether something is there.
func (h *Head) scores() bool {
	return h.cells > 0 && (h.sigmoid || h.positive > 0 && float64(h.positive) < rareShare*float64(h.cells))
}

// gate gives the narrowest head that scores the cells of a value, as objectness does, or −1.
func (heads Heads) gate(values []Value, of Value) int {
	gate := -1
	for i, v := range values {
		if heads[i].scores() && of.cells() > 1 && v.cells() > 1 && v.Shape[0] == of.Shape[0] && slices.Equal(v.Shape[2:], of.Shape[2:]) &&
			(gate < 0 || v.Shape[1] < values[gate].Shape[1]) {
			gate = i
		}
	}
	return gate
}

func probability(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }

// Weights returns the weight of the squared error of each value of head i, given the exact values of all heads.
func (heads Heads) Weights(values []Value, i int) []float32 {
	h, v := heads[i], values[i]
	gate := heads.gate(values, v)
	if gate < 0 {
		return slices.Repeat([]float32{float32(1 / h.variance() / float64(graph.Elements(v.Shape[min(len(v.Shape), 1):])))}, len(v.Floats))
	}
	open, cells, channels := values[gate].highest(), v.cells(), v.Shape[1]
	for cell, logit := range open {
		if open[cell] = probability(logit); i == gate {
			open[cell] = 1
		}
	}
	weights, own := make([]float32, len(v.Floats)), float32(doubtful/h.variance()/float64(channels))
	for j, x := range v.Floats {
		if h.scores() { // the Fisher information of a logit
			p := probability(x)
			own = p * (1 - p)
		}
		weights[j] = own * open[j/cells/channels*cells+j%cells]
	}
	return weights
}
