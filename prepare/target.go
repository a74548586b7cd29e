package prepare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Target names the runtime that a model will be deployed on. It is shorthand for constraints that a Config can also set one by
// one.
type Target string

// The targets.
const (
	// Qatkit is package infer, and has no constraints. The zero value means it too.
	Qatkit Target = "qatkit"
	// ONNXRuntime has per-tensor activations, with quantizers where ONNX Runtime and OpenVINO fuse them.
	ONNXRuntime Target = "onnxruntime"
	// Symmetric also has signed activations with zero point 0, as TensorRT requires.
	Symmetric Target = "symmetric"
	// PowerOfTwo also makes every scale a power of two.
	PowerOfTwo Target = "power-of-two"
)

type constraints struct{ perTensor, symmetric, powerOfTwo bool }

var targets = map[Target]constraints{
	Qatkit:      {},
	ONNXRuntime: {perTensor: true},
	Symmetric:   {perTensor: true, symmetric: true},
	PowerOfTwo:  {perTensor: true, symmetric: true, powerOfTwo: true},
}

// Targets lists all targets, from the fewest constraints to the most.
func Targets() []Target { return []Target{Qatkit, ONNXRuntime, Symmetric, PowerOfTwo} }

// The keys in graph.Meta of a model's target, and of the mark that its codes are exported as signed ones.
const targetKey, symmetricKey = "target", "symmetric"

// TargetOf returns the target that a model was prepared for, also once it is converted.
func TargetOf(g *graph.Graph) Target { return cmp.Or(Target(g.Meta[targetKey]), Qatkit) }

// IsSymmetric reports whether a model was prepared with symmetric activations.
func IsSymmetric(g *graph.Graph) bool { return g.Meta[symmetricKey] != "" }

// constrained gives the configuration with all that its target stands for.
func (c Config) constrained() (Config, error) {
	row, known := targets[cmp.Or(c.Target, Qatkit)]
	if !known {
		return c, fmt.Errorf("the target %q is not one of %q", c.Target, Targets())
	}
	c.Symmetric, c.PowerOfTwo, c.Equalize = c.Symmetric || row.symmetric, c.PowerOfTwo || row.powerOfTwo, c.Equalize || row.perTensor
	if !row.perTensor && !c.Symmetric && !c.PowerOfTwo {
		return c, nil
	}
	splits := func(q Quantizer) bool { return q.PerChannel != nil && *q.PerChannel }
	if splits(c.Activations) || slices.ContainsFunc(c.Layers, func(r Rule) bool { return splits(r.Activations) }) {
		return c, errors.New("a target other than qatkit, and symmetric or power-of-two scales, need one scale for a tensor of activations; drop their per_channel")
	}
	c.Activations.PerChannel = new(false)
	return c, nil
}

// constrain tells the observers and the model what they are held to.
func (p *preparation) constrain(g *graph.Graph) error {
	c := p.config
	delete(g.Meta, targetKey)
	if delete(g.Meta, symmetricKey); c.Symmetric {
		g.SetMeta(symmetricKey, "true")
	}
	if cmp.Or(c.Target, Qatkit) != Qatkit {
		g.SetMeta(targetKey, string(c.Target))
	}
	for _, n := range g.Nodes {
		if o := n.Observer; o != nil {
			o.PowerOfTwo, o.Symmetric = c.PowerOfTwo, c.Symmetric && !o.Weight
			o.Equalized = c.Equalize && !o.Weight && o.Split == "" && o.Kind != observers.Fixed
			o.Folded = o.Weight && o.PerChannel && !observers.IsBuiltIn(o.Kind)
		}
	}
	return nil
}

// startOver makes a prepared model float again, so that it can be prepared for another target. Weights that were trained under
// their quantizers are worth what they round to, so they become that. It keeps its widths and its size, unless others are given.
func (p *preparation) startOver(g *graph.Graph) error {
	if g.Stage != graph.Prepared || p.config.Target == "" {
		return nil
	}
	weights, activations := quant.MaxBits, quant.MaxBits
	for _, n := range g.Nodes {
		if o := n.Observer; o != nil && o.Weight {
			weights = min(weights, o.Bits)
		} else if o != nil {
			activations = min(activations, o.Bits)
		}
	}
	c := &p.config
	c.Weights.Bits, c.Activations.Bits, c.MaxSize = cmp.Or(c.Weights.Bits, weights), cmp.Or(c.Activations.Bits, activations), cmp.Or(c.MaxSize, MaxSize(g))
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Observer != nil && n.Observer.Frozen }) {
		if err := roundInPlace(g); err != nil {
			return err
		}
	}
	g.Stage = graph.Float
	return lowering.RemoveObservers(g)
}

func roundInPlace(g *graph.Graph) error {
	_, types, err := lowering.AnalyzeTypes(g)
	users := g.Users()
	for _, n := range g.Nodes {
		param, observe := lowering.Weights(n)
		if param == nil || len(users[param]) > 1 || err != nil {
			continue
		}
		var f fold.Folding
		w, inputs := param.Value, fold.InputsOf(n, types[n.Inputs[graph.SlotX]])
		fanIn := len(w.Floats) / w.Shape[0]
		if err := cmp.Or(f.Fold(n, w.Shape[0]), f.Quantize(observe.Observer, fanIn, inputs.Scales...)); err != nil {
			return n.Wrap(err)
		}
		shares := inputs.Factors(w.Shape)
		for i, code := range f.Codes(inputs.Weights(fold.Compensated(w, observe.Observer))) {
			if w.Floats[i] = 0; code != 0 { // a step may be infinite
				w.Floats[i] = float32(code) * f.Steps[i/fanIn] / shares[i]
			}
		}
		shiftBias(n, observe.Observer.Shifts)
	}
	lowering.Sort(g)
	return err
}

// shiftBias takes the correction of its rounding out of a layer's own parameters.
func shiftBias(n *graph.Node, shifts []float32) {
	slot := graph.SlotBias
	if n.Normalizes() {
		slot = graph.SlotBeta
	}
	if len(shifts) == 0 {
		return
	}
	bias := &graph.Node{Name: n.Name + ".bias", Op: graph.Param, Value: graph.Floats(make([]float32, len(shifts)), len(shifts))}
	if old := n.Input(slot); old != nil {
		bias.Name = old.Name
		copy(bias.Value.Floats, old.Value.Floats)
		old.Name += ".uncorrected"
	}
	for c, shift := range shifts {
		bias.Value.Floats[c] -= shift
	}
	bias.Trainable, n.Inputs = true, append(n.Inputs, make([]*graph.Node, max(slot+1-len(n.Inputs), 0))...)
	n.Inputs[slot] = bias
}
