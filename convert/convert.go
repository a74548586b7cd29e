// Package convert turns a float or prepared model into one that package infer runs.
//
// Batch norm is folded into the weights and the bias. Quantized layers get int8 weights, by the same
// fold as in training and from the scales that the model already holds; all other layers get float
// weights of a chosen type. [Calibrate] gives a prepared model its scales without training.
package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Options controls conversion. The zero value quantizes exactly what was prepared.
type Options struct {
	// DType is the storage type of the weights of float layers: graph.F32, graph.BF16 or graph.F16. Biases, batch norms, PReLU slopes
	// and the arithmetic stay float32. graph.I8 means float32 too, but makes a model with nothing quantized an error.
	DType graph.DType
	// Unquantized ignores the observers of a prepared model, and gives its float form.
	Unquantized bool
}

// Graph returns a converted copy of a graph of any stage. It does not check the calibration verdict.
//
// These are errors that name the node: a tensor that has seen no data, a batch norm without running statistics, weights that
// depend on an input, quantized weights that are not finite, and a weight too large for float16.
func Graph(g *graph.Graph, options Options) (*graph.Graph, error) {
	g, err := View(g, options)
	if err != nil {
		return nil, err
	}
	return g.Clone(), nil
}

// View is Graph, but the result shares with g the tensors that conversion leaves as they are. See [graph.Graph.View].
func View(g *graph.Graph, options Options) (*graph.Graph, error) {
	if err := options.check(g); err != nil {
		return nil, err
	}
	return graph.ApplyToView(g, options.passes(g.Stage == graph.Prepared && !options.Unquantized)...)
}

func (o Options) passes(trained bool) []graph.Pass {
	observers := graph.Pass{Name: "lower to integers", Run: lowerIntegers}
	if o.Unquantized {
		observers = graph.Pass{Name: "remove observers", Run: lowering.RemoveObservers}
	}
	return []graph.Pass{
		// First, while the graph is exactly the one that was trained.
		observers,
		{Name: "remove dropout and detach", Run: func(g *graph.Graph) error {
			return bypass(g, func(n *graph.Node) bool { return n.Op == graph.Dropout || n.Op == graph.Detach })
		}},
		// A dead user would keep a value from being fused.
		graph.DeadCode(),
		// Preparation has fused all that training computed as one.
		{Name: "fuse", Run: func(g *graph.Graph) (err error) {
			if !trained {
				_, err = lowering.Fuse(g)
			}
			return err
		}},
		{Name: "fold float layers and constants", Run: foldFloats},
		// After folding, so that each weight is rounded once.
		{Name: "round weights", Run: o.roundWeights},
		graph.DeadCode(),
		// Last, when the parameters that had the names are gone.
		{Name: "finish", Run: finish},
	}
}

func (o Options) check(g *graph.Graph) error {
	quantized := func(n *graph.Node) bool { return n.Type().IsCodes() || n.Op == graph.Observe && !o.Unquantized }
	switch {
	case o.DType == graph.I8 && !slices.ContainsFunc(g.Nodes, quantized):
		return errors.New("the model is float, so it has no scales for int8: prepare it, then calibrate or train it")
	case o.DType == "" || o.DType == graph.I8 || o.DType.IsFloat():
		return nil
	default:
		return fmt.Errorf("the type %q is not one of %s, %s, %s, %s", o.DType, graph.I8, graph.F32, graph.BF16, graph.F16)
	}
}

// bypass replaces each matching node by its first operand.
func bypass(g *graph.Graph, matches func(*graph.Node) bool) error {
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if matches(n) {
			return n.Inputs[0], nil
		}
		return n, nil
	})
}

// finish lets a folded parameter, "conv.weight@2", take the name of the one that it replaced.
func finish(g *graph.Graph) error {
	g.Stage = graph.Converted
	prepare.SetMaxSize(g, 0)
	taken := make(map[string]bool, len(g.Nodes))
	for _, n := range g.Nodes {
		taken[n.Name] = true
	}
	for _, n := range g.Nodes {
		n.Trainable = false
		if name := unnumbered(n.Name); n.Op == graph.Param && !taken[name] {
			n.Name, taken[name] = name, true
		}
	}
	return nil
}

// unnumbered gives a name without the suffix that made it unique.
func unnumbered(name string) string {
	if stem, found := strings.CutSuffix(strings.TrimRight(name, "0123456789"), "@"); found && stem != "" {
		return stem
	}
	return name
}
