package misfit

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// NewNorms reports whether some unfrozen batch norm, except those named, has never seen data.
func NewNorms(g *graph.Graph, except map[string]bool) bool {
	return slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return isNew(n) && !n.Frozen && !except[n.Name] })
}

func isNew(n *graph.Node) bool {
	variances := n.Input(graph.SlotVariance)
	return n.KeepsStatistics() && slices.Min(variances.Value.Floats) == 1 && slices.Max(variances.Value.Floats) == 1
}

// NewHead reports whether the last layers still have their initial weights.
func NewHead(g *graph.Graph) bool {
	_, beforeLayer := lowering.AroundLayers(g)
	return allNew(g, beforeLayer)
}

// Untrained reports whether all layers still have their initial weights.
func Untrained(g *graph.Graph) bool { return allNew(g, nil) }

// allNew reports whether the layers, except some, have the weights that package nn and PyTorch start them with:
// uniform within ±1/√fan-in. A few steps of training take some weight past that bound.
func allNew(g *graph.Graph, except map[*graph.Node]bool) (fresh bool) {
	for _, n := range g.Nodes {
		if !n.Op.Weighted() || except[n] {
			continue
		}
		w, transposed := n.Inputs[graph.SlotWeight], n.Op == graph.AddMM
		for w.Op == graph.Observe || w.Op == graph.Transpose {
			w, transposed = w.Inputs[0], transposed != (w.Op == graph.Transpose)
		}
		if w.Value == nil || len(w.Value.Shape) < 2 || w.Value.Floats == nil {
			return false
		}
		fanIn := len(w.Value.Floats) / w.Value.Shape[0]
		if transposed {
			fanIn = w.Value.Shape[0]
		} else if n.Op == graph.ConvTranspose { // for which PyTorch counts the outputs
			fanIn = len(w.Value.Floats) / w.Value.Shape[1] / max(n.Groups, 1)
		}
		if fresh = isUniform(w.Value.Floats, 1/math.Sqrt(float64(fanIn))); !fresh {
			return false
		}
	}
	return fresh
}

// isUniform tests for a uniform distribution within ±bound. The mean magnitude may be four standard errors off.
func isUniform(weights []float32, bound float64) bool {
	var sum, most float64
	for _, w := range weights {
		share := math.Abs(float64(w)) / bound
		sum, most = sum+share, max(most, share)
	}
	count := float64(len(weights))
	return most <= 1+1e-6 && math.Abs(sum/count-0.5) <= 4/math.Sqrt(12*count)
}
