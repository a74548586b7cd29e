// Package prepare readies a float model for calibration or quantization-aware training.
//
// It makes every decision that changes a number: what is fused, which tensors are quantized, at
// what width and by which observer. Package convert only carries them out.
package prepare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Graph returns a prepared copy of a float graph, fused and with observers inserted. Its weights have their scales; its
// activations get theirs from calibration or training.
//
// It refuses what could not be converted: a batch norm without running statistics, or a quantized layer whose weights are computed
// rather than stored.
func Graph(g *graph.Graph, config Config) (*graph.Graph, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config, _ = config.constrained()
	p := &preparation{config: config}
	return graph.Apply(g, p.passes()...)
}

// preparation is what the passes hand to each other besides the graph.
type preparation struct {
	config Config
	// fusedInto names the layer that took in each batch norm and clip.
	fusedInto map[string]string
	choices   map[*graph.Node]choice
}

func (p *preparation) passes() []graph.Pass {
	return []graph.Pass{
		{Name: "start over", Run: p.startOver},
		{Name: "check the model", Run: checkFloat},
		// A dead user would keep a value from being fused.
		graph.DeadCode(),
		// Only an AddMM has slots for a batch norm.
		{Name: "spell linear layers one way", Run: spellLinear},
		// Before observers, so that none comes between a layer, its batch norm and its ReLU.
		{Name: "fuse", Run: p.fuse},
		// After fusion, so that rules see the layers that tables show.
		{Name: "configure", Run: p.configure},
		{Name: "multiply by reciprocals", Run: p.invertDivisors},
		{Name: "equalize", Run: p.equalize},
		{Name: "insert observers", Run: p.insertObservers},
		{Name: "reorder for addmm", Run: reorderForAddMM},
		// Reordering leaves behind each transpose that has no other user.
		graph.DeadCode(),
		// When it is known which layers are quantized, and their observers stand next to their weights.
		{Name: "quantize embeddings", Run: p.quantizeEmbeddings},
		graph.DeadCode(),
		{Name: "set the size budget", Run: p.setBudget},
		{Name: "set the constraints", Run: p.constrain},
		// Last, when the weights are final and every observer stands next to them.
		{Name: "observe weights", Run: observeWeights},
	}
}

func checkFloat(g *graph.Graph) error {
	if g.Stage == graph.Prepared {
		return errors.New("the model is already prepared; prepare the float model that it came from, or name a target to prepare this one anew")
	}
	if g.Stage != graph.Float {
		return fmt.Errorf("the model is already %s; prepare the float model or the checkpoint that it came from", g.Stage)
	}
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Type().IsCodes() && !isRaw(n) }) {
		return errors.New("the model is already quantized; prepare the float model that it came from")
	}
	return nil
}

// isRaw holds for an input of bytes that stand for themselves, such as pixels, and for moves of it.
func isRaw(n *graph.Node) bool {
	return n.Op == graph.Input && n.Codes.Scale == 1 && (n.Codes.Zero == 0 && !n.Signed || n.Codes.Zero == 128 && n.Signed) || lowering.MovesCodes(n)
}

func (p *preparation) fuse(g *graph.Graph) (err error) {
	for _, n := range g.Nodes {
		if n.Normalizes() && n.Input(graph.SlotMean) == nil { // better now than after the training
			return n.Wrap(errors.New("its batch norm keeps no running statistics, so it could not be converted; have it track them"))
		}
	}
	p.fusedInto, err = lowering.Fuse(g)
	return err
}

// invertDivisors gives division by a constant an integer form.
func (p *preparation) invertDivisors(g *graph.Graph) error {
	return g.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		divisor := n.Input(1)
		if n.Op != graph.Div || n.Type().IsInteger() || p.choices[n].float || divisor.Op != graph.Param || divisor.Trainable ||
			slices.Contains(divisor.Value.Floats, 0) {
			return n, nil
		}
		inverse := graph.Floats(slices.Clone(divisor.Value.Floats), slices.Clone(divisor.Value.Shape)...)
		for i, v := range inverse.Floats {
			inverse.Floats[i] = 1 / v
		}
		n.Op, n.Inputs[1] = graph.Mul, &graph.Node{Name: divisor.Name + ".reciprocal", Op: graph.Param, Value: inverse}
		return n, nil
	})
}

func observeWeights(g *graph.Graph) error {
	for _, n := range g.Nodes {
		if weights, _ := lowering.Weights(n); weights != nil {
			if err := lowering.ObserveWeights(n, fold.Inputs{}); err != nil {
				return n.Wrap(err)
			}
		}
	}
	_, err := lowering.Analyze(g)
	return err
}
