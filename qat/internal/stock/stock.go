// Package stock imports a network that is written with gorgonia's stock operations.
//
// Gorgonia exports neither the types of those nor their settings, so they are read by reflection. The tests hold that to its results.
package stock

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
)

// Import gives the float graph that leads from input to output.
func Import(input, output *gorgonia.Node) (_ *graph.Graph, err error) {
	if input == nil || output == nil || input.Graph() == nil || input.Graph() != output.Graph() || input.Dims() < 2 {
		return nil, errors.New("a network of gorgonia needs an input with a batch axis and an output, both in one graph")
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the network of gorgonia cannot be read; this program knows its version 0.9.18: %v", cause)
		}
	}()
	im := &importer{graph: &graph.Graph{Stage: graph.Float}, nodes: map[*gorgonia.Node]*graph.Node{}, batch: input.Shape()[0]}
	im.input = im.graph.Add(&graph.Node{Name: cmp.Or(ownName(input), "x"), Op: graph.Input, Attrs: graph.Attrs{Dims: slices.Clone(input.Shape())}})
	im.nodes[input] = im.input
	y, err := im.node(output)
	if err != nil {
		return nil, err
	}
	im.graph.Outputs = []graph.Output{{Name: "y", Node: y}}
	im.graph.RemoveDeadCode()
	if len(im.graph.Users()[im.input]) == 0 {
		return nil, fmt.Errorf("the output does not depend on the input %q", im.input.Name)
	}
	names := naming.Set{}
	for _, n := range im.graph.Nodes {
		n.Name = names.Claim(n.Name)
	}
	if im.input.Requires == nil {
		im.input.Dims[0] = 1
	}
	if err := im.graph.Verify(); err != nil {
		return nil, err
	}
	_, err = im.graph.Shapes(nil)
	return im.graph, err
}

type importer struct {
	graph *graph.Graph
	nodes map[*gorgonia.Node]*graph.Node
	input *graph.Node
	batch int
}

// ownName gives that of a leaf. Gorgonia names any other node by its whole expression.
func ownName(n *gorgonia.Node) string {
	if name := n.Name(); n.Op() == nil && !strings.ContainsAny(name, "(%") {
		return name
	}
	return ""
}

func operands(n *gorgonia.Node) (list gorgonia.Nodes) {
	for children := n.Graph().From(n.ID()); children.Next(); {
		list = append(list, children.Node().(*gorgonia.Node))
	}
	return list
}

// kind gives the type of an operation, or for one of two values its sign.
func kind(n *gorgonia.Node) string {
	if n.Op() == nil {
		return "leaf"
	}
	name := reflect.Indirect(reflect.ValueOf(n.Op())).Type().Name()
	if name == "elemBinOp" {
		return strings.Fields(n.Op().String())[0]
	}
	if name == "linAlgBinOp" && strings.Contains(n.Op().String(), " × B") {
		return "×"
	}
	return name
}

func setting(n *gorgonia.Node, name string) reflect.Value {
	return reflect.Indirect(reflect.ValueOf(n.Op())).FieldByName(name)
}

func sizes(n *gorgonia.Node, names ...string) (list []int) {
	for _, name := range names {
		list = append(list, int(setting(n, name).Int()))
	}
	return list
}

var errUnsupported = errors.New("only Conv2d, BatchNorm, MaxPool2D, Rectify, Dropout, Reshape, Mul and Add are imported; " +
	"give an output ahead of it, such as the logits, or write the network with package nn")

func refuse(n *gorgonia.Node, cause error) error {
	return fmt.Errorf("gorgonia's operation %q (%s), of the shape %v: %w", n.Op(), kind(n), n.Shape(), cause)
}

func (im *importer) node(n *gorgonia.Node) (_ *graph.Node, err error) {
	if im.nodes[n] == nil {
		im.nodes[n], err = im.translate(n)
	}
	return im.nodes[n], err
}

func (im *importer) translate(n *gorgonia.Node) (*graph.Node, error) {
	switch kind(n) {
	case "leaf", "constantScalar", "constantTensor":
		return im.parameter(n)
	case "transposeOp":
		return im.convolution(n)
	case "×":
		return im.linear(n)
	case "+":
		return im.arithmetic(n, graph.Add)
	case "⊙":
		if x := rectified(n); x != nil {
			return im.unary(x, graph.Node{Name: "relu", Op: graph.Clip, Attrs: graph.Attrs{Clip: graph.ReLU()}})
		}
		return im.arithmetic(n, graph.Mul)
	case "reshapeOp":
		return im.reshape(n)
	case "BatchNormOp":
		return im.batchNorm(n)
	case "maxPoolOp":
		before, after := sizes(n, "padNorth", "padWest"), sizes(n, "padSouth", "padEast")
		if setting(n, "explicitPadding").Bool() { // gorgonia puts those of the south and the east ahead
			before, after = after, before
		}
		window := &graph.Window{Size: sizes(n, "h", "w"), Stride: sizes(n, "strideH", "strideW"), Before: before, After: after}
		return im.unary(operands(n)[0], graph.Node{Name: "max_pool", Op: graph.MaxPool, Attrs: graph.Attrs{Window: window}})
	case "dropoutOp":
		return im.unary(operands(n)[0], graph.Node{Name: "dropout", Op: graph.Dropout, Attrs: graph.Attrs{Alpha: float32(setting(n, "probability").Float())}})
	}
	return nil, refuse(n, errUnsupported)
}

// unary adds n, with x ahead of its other operands.
func (im *importer) unary(x *gorgonia.Node, n graph.Node) (*graph.Node, error) {
	in, err := im.node(x)
	if err != nil {
		return nil, err
	}
	n.Inputs = append([]*graph.Node{in}, n.Inputs...)
	return im.graph.Add(&n), nil
}

// rectified gives x if n is x ⊙ (x ≥ 0).
func rectified(n *gorgonia.Node) *gorgonia.Node {
	x, gate := operands(n)[0], operands(n)[1]
	if kind(gate) != ">=" || operands(gate)[0] != x || kind(operands(gate)[1]) != "constantScalar" {
		return nil
	}
	if zero, err := floats(operands(gate)[1].Value()); err != nil || zero[0] != 0 {
		return nil
	}
	return x
}

func (im *importer) reshape(n *gorgonia.Node) (*graph.Node, error) {
	from := operands(n)[0]
	x, err := im.node(from)
	if err != nil {
		return nil, err
	}
	dims := slices.Clone(n.Shape())
	if x.Op == graph.Param {
		return im.stored(x.Name, x.Trainable, x.Value.Floats, dims...), nil
	}
	if len(dims) == 0 || dims[0]%im.batch != 0 {
		im.pinBatch("a Reshape mixes the samples of a batch")
	} else {
		dims[0] = -1
	}
	return im.unary(from, graph.Node{Name: "reshape", Op: graph.Reshape, Attrs: graph.Attrs{Dims: dims}})
}

// pinBatch has the model refuse any other size of batch, with the reason.
func (im *importer) pinBatch(reason string) {
	if im.input.Requires == nil {
		im.input.Requires = []graph.Condition{{
			Holds: fmt.Sprintf("x0.0 %d =", im.batch), Otherwise: fmt.Sprintf("it takes only batches of %d, since in gorgonia %s", im.batch, reason),
		}}
	}
}
