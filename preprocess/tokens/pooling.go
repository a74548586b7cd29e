package tokens

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Pooling reduces an encoder's token vectors to one embedding.
type Pooling string

// The pooling modes. All ignore padding.
const (
	Mean Pooling = "mean"
	// CLS takes the first token.
	CLS Pooling = "cls"
	Max Pooling = "max"
)

// The keys of graph.Meta that record what Pool and Normalize have added.
const poolingKey, normalizedKey = "pooling", "normalized"

// Pool replaces the outputs of g by one named embedding: its first output, (batch, tokens, features), pooled to (batch, features).
// The pooling is part of the graph, so it is calibrated, trained and exported with the rest. It is idempotent.
func Pool(g *graph.Graph, how Pooling) error {
	if was := Pooling(g.Meta[poolingKey]); was == how && was != "" {
		return nil
	} else if was != "" {
		return fmt.Errorf("the model has %s pooling already; for %s, start from its ONNX file", was, how)
	}
	roles, err := rolesOf(inputNames(g))
	if err != nil {
		return err
	}
	if err := checkOutput(g, 3, "pooling takes floats of (batch, tokens, features)"); err != nil {
		return err
	}
	node := namer("pooling")
	mask := node(graph.Reshape, graph.Attrs{Dims: []int{0, 0, 1}}, node(graph.Cast, graph.Attrs{}, g.Inputs()[slices.Index(roles, roleMask)]))
	x, overTokens := g.Outputs[0].Node, graph.Attrs{Dims: []int{1}, Drop: true}
	switch how {
	case Mean:
		x = node(graph.Div, graph.Attrs{}, node(graph.ReduceSum, overTokens, node(graph.Mul, graph.Attrs{}, x, mask)), node(graph.ReduceSum, overTokens, mask))
	case CLS:
		x = node(graph.Flatten, graph.Attrs{Axis: 1}, node(graph.Slice, graph.Attrs{Spans: []graph.Span{{Axis: 1, End: 1, Step: 1}}}, x))
	case Max:
		isToken := node(graph.Less, graph.Attrs{}, scalar("pooling.zero", 0), mask)
		isToken.Element = graph.Bool
		x = node(graph.ReduceMax, overTokens, node(graph.Where, graph.Attrs{}, isToken, x, scalar("pooling.least", -math.MaxFloat32)))
	default:
		return fmt.Errorf("the pooling %q is none of %s, %s and %s", how, Mean, CLS, Max)
	}
	g.SetMeta(poolingKey, string(how))
	return g.EndWith("embedding", x)
}

// Normalize L2-normalizes the first output of g, and drops any others. It is idempotent.
func Normalize(g *graph.Graph) error {
	if g.Meta[normalizedKey] != "" {
		return nil
	}
	if err := checkOutput(g, 2, "only floats of (batch, features) are normalized; pool it first, as with --pooling mean"); err != nil {
		return err
	}
	node, x := namer("normalize"), g.Outputs[0].Node
	length := node(graph.Sqrt, graph.Attrs{}, node(graph.ReduceSum, graph.Attrs{Dims: []int{1}}, node(graph.Mul, graph.Attrs{}, x, x)))
	g.SetMeta(normalizedKey, "true")
	return g.EndWith(g.Outputs[0].Name, node(graph.Div, graph.Attrs{}, x, node(graph.Maximum, graph.Attrs{}, length, scalar("normalize.epsilon", 1e-12))))
}

func checkOutput(g *graph.Graph, rank int, otherwise string) error {
	if g.Stage == graph.Prepared {
		return errors.New("the model is prepared; give the pooling and the normalization where it is prepared")
	}
	shapes, err := g.Shapes(nil)
	if out := g.Outputs[0]; err == nil && (len(shapes[out.Node]) != rank || !out.Node.Type().IsFloat()) {
		return fmt.Errorf("output %q has the shape %v, but %s", out.Name, shapes[out.Node], otherwise)
	}
	return err
}

func namer(prefix string) func(graph.Op, graph.Attrs, ...*graph.Node) *graph.Node {
	return func(op graph.Op, attrs graph.Attrs, operands ...*graph.Node) *graph.Node {
		return &graph.Node{Name: prefix + "." + string(op), Op: op, Attrs: attrs, Inputs: operands}
	}
}

func scalar(name string, value float32) *graph.Node {
	return &graph.Node{Name: name, Op: graph.Param, Value: graph.Floats([]float32{value}, 1)}
}

// IsEncoder reports whether the first output of g is features and not scores: no layer follows its last layer norm, or its pooling.
func IsEncoder(g *graph.Graph) bool {
	features := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		pooled := n.Op == graph.Input && g.Meta[poolingKey] != "" // whose mask passes through no layer
		features[n] = n.Op == graph.LayerNorm || pooled || !n.Op.Weighted() && slices.ContainsFunc(n.Inputs, func(in *graph.Node) bool { return features[in] })
	}
	return features[g.Outputs[0].Node]
}

// PoolLike gives the encoder g the pooling and normalization of other, so that their outputs can be compared.
func PoolLike(g, other *graph.Graph) (err error) {
	if !IsEncoder(g) || !IsEncoder(other) {
		return nil
	}
	if how := other.Meta[poolingKey]; how != "" && checkOutput(g, 3, "") == nil {
		err = Pool(g, Pooling(how))
	}
	if err == nil && other.Meta[normalizedKey] != "" {
		err = Normalize(g)
	}
	return err
}
