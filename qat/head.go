package qat

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/tokens"
)

// ReplaceHead gives a copy of a float classifier or segmenter with a new last layer for these classes, and stores their
// names. A class that the model knew by name keeps its weights, and the others are initialized anew. An encoder gets a
// head after its features. data.Classes lists the classes of a set.
func ReplaceHead(model any, classes ...string) (*Model, error) {
	g, err := graphOf(model)
	switch {
	case err != nil:
		return nil, err
	case g.Stage != graph.Float:
		return nil, fmt.Errorf("the model is %s; replace the head of the float model, and then prepare it", g.Stage)
	case len(classes) < 2:
		return nil, fmt.Errorf("a head needs two classes or more, not %q", classes)
	case len(g.Outputs) != 1 && !tokens.IsEncoder(g):
		return nil, fmt.Errorf("the model has %d outputs, so it is not clear which is the head; keep one with --outputs or onnx.Outputs", len(g.Outputs))
	}
	known, err := preprocess.Classes(g)
	if err != nil {
		return nil, err
	}
	g = g.Clone()
	change := (&newHead{users: g.Users(), known: known, classes: classes}).replace
	if tokens.IsEncoder(g) {
		change = (&newHead{classes: classes}).add
	}
	if err := change(g); err != nil {
		return nil, err
	}
	preprocess.SetClasses(g, classes)
	if g.Inputs()[0].Dims == nil {
		return wrap(g, g.Verify())
	}
	shapes, err := g.Shapes(nil)
	if shape := shapes[g.Outputs[0].Node]; err == nil && !scores.Fits(shape, len(classes)) {
		err = fmt.Errorf("the output has the shape %v", shape)
	}
	if err != nil {
		return nil, fmt.Errorf("what follows the last layer does not suit %d classes; cut it off with --outputs or onnx.Outputs: %w", len(classes), err)
	}
	return wrap(g, g.Verify())
}

type newHead struct {
	users          map[*graph.Node][]*graph.Node
	known, classes []string
	// old is the number of classes that the model had.
	old int
}

// add standardizes the features first, so that the head learns at one rate whether or not they are normalized.
func (h *newHead) add(g *graph.Graph) error {
	shapes, err := g.Shapes(nil)
	if err != nil {
		return err
	}
	x := g.Outputs[0].Node
	if len(shapes[x]) != 2 {
		return fmt.Errorf("the encoder gives the shape %v, and a head takes one vector a sample; pool it with --pooling or tokens.Pool", shapes[x])
	}
	zeros := func(name string, shape ...int) *graph.Node {
		return &graph.Node{Name: name, Op: graph.Param, Attrs: graph.Attrs{Trainable: true}, Value: graph.Floats(make([]float32, graph.Elements(shape)), shape...)}
	}
	return g.EndWith("logits", &graph.Node{Name: "head", Op: graph.AddMM, Inputs: []*graph.Node{
		{Name: "head.norm", Op: graph.LayerNorm, Attrs: graph.Attrs{Dims: []int{1}, Epsilon: 1e-12}, Inputs: []*graph.Node{x}},
		{Name: "head.transpose", Op: graph.Transpose, Attrs: graph.Attrs{Dims: []int{1, 0}}, Inputs: []*graph.Node{zeros("head.weight", len(h.classes), shapes[x][1])}},
		zeros("head.bias", len(h.classes)),
	}})
}

// replace resizes the last layer, and the sizes and parameters for each class that follow it.
func (h *newHead) replace(g *graph.Graph) error {
	afterLayer, beforeLayer := lowering.AroundLayers(g)
	last := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *graph.Node) bool { return !n.Op.Weighted() || beforeLayer[n] })
	if len(last) != 1 {
		return fmt.Errorf("the model ends in %d layers, and a head is one linear layer or convolution; cut it with --outputs or onnx.Outputs", len(last))
	}
	layer := last[0]
	weight := lowering.OutputMajor(layer)
	if weight == nil || weight.Value == nil || !weight.Value.DType.IsFloat() || layer.Groups > 1 || len(h.users[weight]) > 1 {
		return layer.Wrap(errors.New("its weights are computed, shared, grouped or quantized, so it cannot be replaced as a head"))
	}
	h.old = weight.Value.Shape[0]
	random, bound := rand.New(rand.NewPCG(0, 0)), 1/math.Sqrt(float64(len(weight.Value.Floats)/h.old))
	h.resize(weight, 0, func() float32 { return float32(bound * (2*random.Float64() - 1)) })
	follows := map[*graph.Node]bool{layer: true}
	for _, n := range g.Nodes {
		if follows[n] = follows[n] || afterLayer[n] && slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return follows[in] }); !follows[n] {
			continue
		}
		if at := slices.Index(n.Dims[min(len(n.Dims), 1):], h.old); n.Op == graph.Reshape && at >= 0 {
			n.Dims[1+at] = len(h.classes)
		}
		for slot, in := range n.Inputs {
			if in == nil || in.Op != graph.Param || in == weight || len(in.Value.Floats) != h.old || len(h.users[in]) > 1 {
				continue
			}
			var neutral float32
			if n.Op == graph.Mul || n.Op == graph.Div || n.Normalizes() && (slot == graph.SlotGamma || slot == graph.SlotVariance) {
				neutral = 1
			}
			h.resize(in, slices.Index(in.Value.Shape, h.old), func() float32 { return neutral })
		}
	}
	return nil
}

// resize gives a parameter a row for each class, along an axis that has only axes of the size 1 ahead of it.
func (h *newHead) resize(n *graph.Node, axis int, fresh func() float32) {
	if axis < 0 {
		return
	}
	size := len(n.Value.Floats) / h.old
	var values []float32
	for _, class := range h.classes {
		if row := slices.Index(h.known, class); row >= 0 && len(h.known) == h.old {
			values = append(values, n.Value.Floats[row*size:][:size]...)
			continue
		}
		for range size {
			values = append(values, fresh())
		}
	}
	n.Value.Shape[axis] = len(h.classes)
	n.Value = graph.Floats(values, n.Value.Shape...)
}
