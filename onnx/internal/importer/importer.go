// Package importer turns an ONNX file into a graph.
package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
)

// The versions of the standard operators that the importer knows.
const (
	oldestOpset = 6
	newestOpset = 26
)

// value is what a name in the file stands for: a node, or a constant.
type value struct {
	shapes shapes
	node   *graph.Node
	known  [probes]*wire.Array
	// element is the type that the file sees. Signed codes are 128 below those of the node.
	element wire.Element
	// widened marks codes that have been cast in order to index a table.
	widened bool
	// expanded is the operand of an Expand. No node does the broadcast, which arithmetic has for free.
	expanded *value
	// initializer is the name of the one that it is, perhaps in another shape.
	initializer string
	// params has the nodes made from a constant, by layout, so that a shared weight stays shared.
	params map[string]*graph.Node
}

func constant(a *wire.Array) *value {
	v := new(value)
	for p := range probes {
		v.known[p], v.shapes[p] = a, a.Shape
	}
	return v
}

func (v *value) rank() int        { return len(v.shapes[nominal]) }
func (v *value) isConstant() bool { return v != nil && v.node == nil }

// importer translates the nodes of a file one by one. Quantizers become Quantize and Dequantize
// nodes around float operations, and the passes that follow make integer nodes of them.
type importer struct {
	reader
	// given has the shapes that the caller gave the inputs.
	given map[string][]int
	notes wire.Notes
	opset int
	// quantized is set if the file has any quantizer.
	quantized bool

	live []probe
	// fixedBatch is set if the file fixes the batch size, and guessed if it leaves other sizes open.
	fixedBatch, guessed bool

	graph        *graph.Graph
	namer        *namer
	initializers map[string]*pb.Tensor
	values       map[string]*value
	// constants has the content of each Param until it is known which are needed as floats.
	constants map[*graph.Node]*wire.Array
	// initializerOf gives, by the name of a Param, that of the initializer that it was made from.
	initializerOf map[string]string
	// unscaled has the parameters of raw codes to which no quantizer has given a meaning yet.
	unscaled map[*quant.Params]bool
}

func newImporter(model *pb.Model, r reader, given map[string][]int) (*importer, error) {
	im := &importer{
		reader: r, given: given, live: []probe{nominal, otherBatch, otherSize},
		graph:        &graph.Graph{Stage: graph.Float},
		initializers: map[string]*pb.Tensor{}, values: map[string]*value{},
		constants: map[*graph.Node]*wire.Array{}, unscaled: map[*quant.Params]bool{}, initializerOf: map[string]string{},
	}
	for _, opset := range model.GetOpsets() {
		if isStandard(opset.GetDomain()) {
			im.opset = wire.Narrow(opset.GetVersion())
		}
	}
	if im.opset < oldestOpset || im.opset > newestOpset {
		return nil, fmt.Errorf("it has opset %d; export it with one from %d to %d", im.opset, oldestOpset, newestOpset)
	}
	for _, t := range model.GetGraph().GetInitializers() {
		im.initializers[t.GetName()] = t
	}
	im.quantized = slices.ContainsFunc(model.GetGraph().GetNodes(), isQuantizer)
	var err error
	im.graph.Meta, im.notes, err = wire.ReadMetadata(model)
	im.namer = newNamer(model.GetGraph(), im.notes.Version > 0)
	return im, errors.Join(err, checkSupport(model.GetGraph()))
}

func isQuantizer(n *pb.Node) bool {
	return strings.Contains(n.GetOp(), "Linear") || n.GetOp() == "QGemm"
}

func (im *importer) translate(g *pb.Graph) error {
	for _, in := range g.GetInputs() {
		if im.initializers[in.GetName()] == nil { // old files list their weights as inputs
			if err := im.declare(in); err != nil {
				return fmt.Errorf("input %q: %w", in.GetName(), err)
			}
		}
	}
	for name := range im.given {
		if im.values[name] == nil {
			return fmt.Errorf("a shape is given for %q, which is not an input", name)
		}
	}
	for _, n := range g.GetNodes() {
		if err := im.translateNode(n); err != nil {
			if im.guessed && !errors.Is(err, errVaries) {
				err = fmt.Errorf("%w (the file leaves sizes open; if the ones tried do not suit it, give the shape of its input)", err)
			}
			return fmt.Errorf("node %q (%s): %w", label(n), operatorName(n), err)
		}
	}
	for _, out := range g.GetOutputs() {
		if err := im.publish(out.GetName()); err != nil {
			return fmt.Errorf("output %q: %w", out.GetName(), err)
		}
	}
	return nil
}

func (im *importer) declare(in *pb.Value) (err error) {
	v := &value{element: wire.Element(in.GetType().GetTensor().GetElement())}
	if !v.element.IsFloat() && v.element != wire.U8 && v.element != wire.I8 {
		return fmt.Errorf("it is of %v, but an input must be float, uint8 or int8", v.element)
	}
	if v.shapes, err = im.inputShapes(in); err != nil {
		return err
	}
	v.node = im.graph.Add(&graph.Node{Name: in.GetName(), Op: graph.Input, Attrs: graph.Attrs{Dims: v.shapes[nominal]}})
	if v.element.IsCode() {
		v.node.Codes, v.node.Signed = im.rawCodes(v.element), v.element.IsSigned()
	}
	return im.define(in.GetName(), v)
}

func (im *importer) define(name string, v *value) error {
	if name == "" || im.values[name] != nil || im.initializers[name] != nil {
		return fmt.Errorf("the name %q is empty or defined twice", name)
	}
	im.values[name] = v
	return nil
}

func (im *importer) lookup(name string) (*value, error) {
	if v := im.values[name]; v != nil {
		return v, nil
	}
	t := im.initializers[name]
	if t == nil {
		return nil, fmt.Errorf("%q is not defined before it is read, or is an optional result that is not supported", name)
	}
	a, err := im.tensor(t)
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", name, err)
	}
	im.values[name] = constant(a)
	im.values[name].initializer = name
	return im.values[name], nil
}

func (im *importer) translateNode(n *pb.Node) (err error) {
	c := &call{importer: im, source: n, name: im.namer.name(n), in: make([]*value, len(n.GetInputs()))}
	for i, name := range n.GetInputs() {
		if name != "" {
			if c.in[i], err = im.lookup(name); err != nil {
				return err
			}
		}
	}
	op := operators[operatorName(n)]
	if len(c.in) < op.needs || slices.Contains(c.in[:op.needs], nil) || len(n.GetOutputs()) == 0 {
		return fmt.Errorf("it needs %d inputs and an output", op.needs)
	}
	v, err := c.run(op)
	if errors.Is(err, errVaries) && im.fixedBatch {
		im.drop(otherBatch)
		v, err = c.run(op)
	}
	if err != nil {
		return err
	}
	for i, result := range append([]*value{v}, c.more...) {
		if name := n.GetOutputs()[i]; name != "" {
			if err := im.define(name, result); err != nil {
				return err
			}
		}
	}
	return nil
}

func (im *importer) publish(name string) error {
	v, err := im.lookup(name)
	if err != nil {
		return err
	}
	if v.isConstant() && !v.known[nominal].Element.IsFloat() && v.known[nominal].Scale == nil {
		return errors.New("it is a shape or another integer constant, which a model cannot give")
	}
	n, err := (&call{importer: im, name: name}).operand(v)
	if original, renamed := im.notes.Outputs[name]; renamed {
		name = original
	}
	im.graph.Outputs = append(im.graph.Outputs, graph.Output{Name: name, Node: n, Signed: v.element.IsSigned()})
	return err
}

// param makes a node for a constant, without placing it in the graph. Its floats come later.
func (im *importer) param(name string, a *wire.Array) *graph.Node {
	n := &graph.Node{Name: name, Op: graph.Param, Value: graph.Floats(nil, wire.WithRank(a.Shape, 1)...)}
	im.constants[n] = a
	return n
}

// fillParams gives the float parameters that are left their values, each in storage of its own.
func (im *importer) fillParams() error {
	for _, n := range im.graph.Nodes {
		if a := im.constants[n]; a != nil {
			if err := im.Spend(4 * int64(a.Len())); err != nil {
				return err
			}
			n.Value.Floats = a.Floats()
		}
	}
	return nil
}

// Import gives the graph of a file, whose external data is in a folder. Shapes replaces those of inputs.
func Import(data []byte, folder string, shapes map[string][]int) (*graph.Graph, error) {
	model, err := Parse(data)
	if err != nil {
		return nil, err
	}
	r := reader{Budget: wire.Budget{Left: wire.SpareBytes}, folder: folder, opened: map[string]bool{}}
	r.Earn(len(data))
	im, err := newImporter(model, r, shapes)
	if err != nil {
		return nil, err
	}
	if err := im.translate(model.GetGraph()); err != nil {
		return nil, err
	}
	if err := im.simplify(); err != nil {
		return nil, err
	}
	if err := im.fillParams(); err != nil {
		return nil, err
	}
	im.markLearnedFactors()
	settleNames(im.graph)
	if im.quantized {
		return convert.Graph(im.graph, convert.Options{})
	}
	if err := im.graph.Verify(); err != nil {
		return nil, err
	}
	return im.graph, nil
}
