// Package importer turns an ONNX file into a graph.
//
// Translation reports a bad file with panics.Refuse. That unwinds to Import, or to a caller that adds a name to the
// error or has another way to try.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
)

// The versions of the standard operators that the importer knows.
const (
	oldestOpset = 6
	newestOpset = 26
)

// importer translates the nodes of a file one by one. Quantizers become Quantize and Dequantize
// nodes around float operations, and the passes that follow make integer nodes of them.
type importer struct {
	reader
	reading
	options   Options
	notes     wire.Notes
	opset     int
	irVersion int64
	// quantized is set if the file has any quantizer.
	quantized bool

	// inputs has the shapes of the graph's, and batched marks those with an axis of samples, which the file declares as batch.
	inputs  []size.Shape
	batched map[*graph.Node]bool
	batch   *pb.Dimension
	// fixedAxes marks the sizes that the file fixes, and batchAxes the batches that it does not, as expressions write them.
	fixedAxes, batchAxes map[string]bool
	// steps counts the work of writing out loops.
	steps int
	// guessed is set if a size had to be made up.
	guessed bool
	// requires has the conditions on sizes, and branches those under which the present node runs.
	requires []graph.Condition
	required map[string]bool
	branches []size.Expr
	// declared has the conditions that hold the inputs to the sizes in the file, and channelAxes marks the sizes that
	// some layer's weights hold already.
	declared    []declaredSize
	channelAxes map[string]bool

	storedRanges map[string]storedRange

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

func check(err error) { panics.Refuse(err) }

func refusef(format string, args ...any) { panics.Refuse(fmt.Errorf(format, args...)) }

func must[T any](v T, err error) T {
	panics.Refuse(err)
	return v
}

// within puts the kind and the name of what f works on in front of its error.
func within(kind, name string, f func()) {
	if err := wire.Try(f); err != nil {
		refusef("%s %q: %w", kind, name, err)
	}
}

// atNode is within for a node of the graph.
func atNode(n *graph.Node, f func()) {
	if err := wire.Try(f); err != nil {
		panics.Refuse(n.Wrap(err))
	}
}

// Options says how to read a file.
type Options struct {
	// Path is that of the file, beside which its external data is. It is empty for a model that came as bytes.
	Path string
	// OnRead, unless nil, is given the path of such a file before each read from it.
	OnRead func(path string) error
	// Shapes has the nominal shapes of inputs, and Values the constants that stand for some.
	Shapes map[string][]int
	Values map[string]float64
	// FreeSizes lets the model take other sizes than the file fixes.
	FreeSizes bool
	// Inputs and Outputs name the tensors at which to cut the graph.
	Inputs, Outputs []string
}

func newImporter(model *pb.Model, bytes int, options Options, way reading) (*importer, error) {
	im := &importer{
		reader: reader{Budget: wire.Budget{Left: wire.SpareBytes}, path: options.Path, onRead: options.OnRead, opened: map[string]bool{}}, reading: way, options: options, irVersion: model.GetIrVersion(),
		batched: map[*graph.Node]bool{}, fixedAxes: map[string]bool{}, batchAxes: map[string]bool{}, required: map[string]bool{}, channelAxes: map[string]bool{},
		graph:        &graph.Graph{Stage: graph.Float},
		initializers: map[string]*pb.Tensor{}, values: map[string]*value{},
		constants: map[*graph.Node]*wire.Array{}, unscaled: map[*quant.Params]bool{}, initializerOf: map[string]string{}, storedRanges: map[string]storedRange{},
	}
	im.Earn(bytes)
	opsets := slices.Clone(model.GetOpsets())
	for _, f := range model.GetFunctions() { // which may be all that use standard operators
		opsets = append(opsets, f.GetOpsets()...)
	}
	if at := slices.IndexFunc(opsets, func(o *pb.Opset) bool { return isStandard(o.GetDomain()) }); at >= 0 {
		im.opset = wire.Narrow(opsets[at].GetVersion())
	}
	if im.opset < oldestOpset || im.opset > newestOpset {
		return nil, fmt.Errorf("it has opset %d; export it with one from %d to %d", im.opset, oldestOpset, newestOpset)
	}
	for _, t := range model.GetGraph().GetInitializers() {
		im.initializers[t.GetName()] = t
	}
	im.quantized = slices.ContainsFunc(wire.AllNodes(model.GetGraph()), isQuantizer)
	var err error
	im.graph.Meta, im.notes, err = wire.ReadMetadata(model)
	im.quantized = im.quantized || len(im.notes.Scales) > 0
	im.namer = newNamer(model.GetGraph(), im.notes.Version > 0)
	return im, errors.Join(err, checkSupport(model.GetGraph()))
}

func isQuantizer(n *pb.Node) bool {
	return strings.Contains(n.GetOp(), "Linear") || n.GetOp() == "QGemm"
}

func (im *importer) translate(g *pb.Graph) (err error) {
	defer panics.Refused(&err)
	values := selectors(g)
	maps.Copy(values, im.options.Values)
	var stored graph.Stored
	for _, in := range g.GetInputs() {
		name := in.GetName()
		number, fixed := values[name]
		if fixed || im.options.Shapes[name] != nil {
			delete(im.initializers, name)
		}
		switch {
		case fixed:
			within("input", name, func() { im.fix(in, number) })
		case im.initializers[name] == nil:
			within("input", name, func() { im.declare(in) })
		case im.irVersion >= 4: // before which all weights had to be listed as inputs, and could not be given
			stored = append(stored, name)
		}
	}
	im.graph.SetStored(stored)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(im.options.Shapes)), slices.Sorted(maps.Keys(values))) {
		if im.values[name] == nil {
			return fmt.Errorf("a shape or a value is given for %q, which is not an input", name)
		}
	}
	for _, n := range g.GetNodes() {
		if err := wire.Try(func() { im.translateNode(n) }); err != nil {
			if im.guessed && !errors.Is(err, errVaries) {
				err = fmt.Errorf("%w (the file leaves sizes open; if the ones tried do not suit it, %s)", err, askForShape)
			}
			return fmt.Errorf("node %q (%s): %w%s", label(n), operatorName(n), err, cutAround(g, n).Advice())
		}
	}
	for _, out := range g.GetOutputs() {
		within("output", out.GetName(), func() { im.publish(out.GetName()) })
	}
	return nil
}

func (im *importer) define(name string, v *value) {
	if name == "" || im.values[name] != nil || im.initializers[name] != nil {
		refusef("the name %q is empty or defined twice", name)
	}
	im.values[name] = v
}

func (im *importer) lookup(name string) *value {
	if v := im.values[name]; v != nil {
		return v
	}
	t := im.initializers[name]
	if t == nil {
		refusef("%q is not defined before it is read, or is an optional result that is not supported", name)
	}
	within("tensor", name, func() { im.values[name] = constant(im.tensor(t)) })
	im.values[name].initializer = name
	return im.values[name]
}

func (im *importer) translateNode(n *pb.Node) {
	c := &call{importer: im, source: n, name: im.namer.name(n), in: make([]*value, len(n.GetInputs()))}
	for i, name := range n.GetInputs() {
		if name != "" {
			c.in[i] = im.lookup(name)
		}
	}
	op := operators[operatorName(n)]
	if len(c.in) < op.needs || slices.Contains(c.in[:op.needs], nil) || len(n.GetOutputs()) == 0 {
		refusef("it needs %d inputs and an output", op.needs)
	}
	squeezed := c.staysSqueezed()
	c.checkLists()
	im.step(1)
	v := c.run(op)
	if squeezed {
		v = new(*v)
		v.squeezed = true
	}
	for i, result := range append([]*value{v}, c.more...) {
		if i < len(n.GetOutputs()) && n.GetOutputs()[i] != "" {
			im.define(n.GetOutputs()[i], result)
		}
	}
}

func (im *importer) publish(name string) {
	v := im.lookup(name)
	if v.items != nil {
		refusef("it is a list of tensors, which a model cannot give")
	}
	c := &call{importer: im, name: name}
	n := c.operand(v)
	if v.rank() == 0 && v.isConstant() { // since a Param has at least one axis
		n = im.graph.Add(&graph.Node{Name: name, Op: graph.Reshape, Inputs: []*graph.Node{n}, Element: n.Element})
	}
	out := graph.Output{Name: cmp.Or(im.notes.Outputs[name], name), Node: n, Signed: v.isCodes() && v.element.IsSigned(), Squeeze: v.squeezed}
	im.graph.Outputs = append(im.graph.Outputs, out)
}

// param makes a node for a constant, without placing it in the graph. Its values come later.
func (im *importer) param(name string, a *wire.Array) *graph.Node {
	n := &graph.Node{Name: name, Op: graph.Param, Value: graph.Floats(nil, wire.WithRank(a.Shape, 1)...)}
	if a.IsInteger() {
		n.Element, n.Value.DType = a.Element.Integer(), a.Element.Integer().Storage()
	}
	im.constants[n] = a
	return n
}

// fillParams gives the parameters that are left their values, each in storage of its own.
func (im *importer) fillParams() {
	for _, n := range im.graph.Nodes {
		if a := im.constants[n]; a != nil {
			im.Spend(int64(n.Value.DType.Size()) * int64(a.Len()))
			n.Value = a.Tensor()
		}
	}
}

// Import gives the graph of a file.
func Import(data []byte, options Options) (_ *graph.Graph, err error) {
	defer panics.Refused(&err)
	model := must(Parse(data))
	inlineFunctions(model)
	undoDynamicQuantization(model.GetGraph())
	cutGraph(model, len(data), options)
	return must(translated(model, len(data), options)).finish()
}

// translated tries the readings of a file until one fits. Its error is that of the first nominal shapes.
func translated(model *pb.Model, bytes int, options Options) (_ *importer, first error) {
	for i, guess := range guesses {
		var im *importer
		var err error
		for _, way := range readings {
			way.guess, way.asGiven = guess, i > 0
			if im, err = newImporter(model, bytes, options, way); err != nil {
				return nil, err
			}
			if err = im.translate(model.GetGraph()); !errors.Is(err, errVaries) {
				break
			}
		}
		if first = cmp.Or(first, err); err == nil {
			return im, nil
		}
		if !im.guessed && (i > 0 || len(options.Shapes) == 0) {
			break
		}
	}
	return nil, first
}

func (im *importer) finish() (*graph.Graph, error) {
	im.simplify()
	im.markLearnedFactors()
	if im.bySample {
		im.addBatch()
	}
	im.fillParams()
	tieTables(im.graph)
	markPaddingRows(im.graph)
	im.finishInputs()
	settleNames(im.graph)
	if im.quantized {
		return convert.Graph(im.graph, convert.Options{})
	}
	check(im.graph.Verify())
	return im.graph, nil
}
