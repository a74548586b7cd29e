package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// errVaries has the import start again, with fewer sizes left free.
var errVaries = errors.New("it needs a constant where the file has a size of its input; " + askForShape)

const askForShape = "give the shape of its input, with --onnx-shape NAME=SHAPE or onnx.InputShape"

// reading is one way to take the sizes of a file's inputs. A size that is held is a number, and the model refuses others.
type reading struct {
	// bySample imports the model for one sample, and then gives it a batch.
	bySample bool
	// holdFixed holds the sizes that the file fixes, and holdGiven those that the caller gave as well.
	holdFixed, holdGiven bool
	// guess, unless it is 0, stands in for the free sizes. With asGiven, the caller's replace fixed ones from the start.
	guess   int
	asGiven bool
}

var (
	// readings go from the most sizes that a model takes to the fewest.
	readings = []reading{{}, {holdFixed: true}, {bySample: true}, {bySample: true, holdFixed: true}, {bySample: true, holdFixed: true, holdGiven: true}}
	// guesses are tried in turn on a model that takes only some sizes.
	guesses = []int{0, 512, 224, 320, 48, 16000}
)

// defaultSize stands in for the free sizes of an input, by its rank. Powers of two pass through any stack of strides.
func defaultSize(rank int) int {
	switch rank {
	case 3:
		return 4096
	case 4:
		return 256
	default:
		return 64
	}
}

func isFree(dim *pb.Dimension) bool { return dim.GetSize() < 1 }

// dimsOf gives those that the file declares. If it does not say how many there are, all of a given shape are free.
func (im *importer) dimsOf(in *pb.Value) []*pb.Dimension {
	declared, given := in.GetType().GetTensor().GetShape(), im.options.Shapes[in.GetName()]
	switch {
	case declared == nil && given == nil:
		refusef("the file does not say how many axes it has; " + askForShape)
	case declared == nil:
		return make([]*pb.Dimension, len(given))
	case given != nil && len(given) != len(declared.GetDims()):
		refusef("it has %d axes, so it cannot have the shape %v", len(declared.GetDims()), given)
	}
	return declared.GetDims()
}

// batchAxis finds the axis along which an input has its samples, or gives −1. The first input with one sets the pattern.
func (im *importer) batchAxis(name string, dims []*pb.Dimension) int {
	named := slices.IndexFunc(dims, func(d *pb.Dimension) bool {
		return strings.Contains(strings.ToLower(d.GetSymbol()), "batch") && im.notes.Version == 0 || d.GetSymbol() != "" && d.GetSymbol() == im.batch.GetSymbol()
	})
	switch {
	case len(dims) == 0:
		return -1
	case im.notes.Version > 0:
		return min(max(im.notes.Axes[name], 0), len(dims)-1)
	case named >= 0:
		return named
	case im.batch == nil && len(dims) == 1 && !isFree(dims[0]):
		return -1
	case im.batch == nil:
		return 0
	}
	return slices.IndexFunc(dims, func(d *pb.Dimension) bool { return isFree(d) && isFree(im.batch) || d.GetSize() == im.batch.GetSize() })
}

func (im *importer) declare(in *pb.Value) {
	name, element := in.GetName(), wire.Element(in.GetType().GetTensor().GetElement())
	if wire.Elements[element].Bits < 8 {
		refusef("it is of %v, but an input must be of floats, booleans, or integers of 8 bits or more", element)
	}
	dims := im.dimsOf(in)
	batch := im.batchAxis(name, dims)
	if batch >= 0 && im.batch == nil {
		im.batch = cmp.Or(dims[batch], new(pb.Dimension))
		im.bySample = im.bySample && isFree(im.batch) || im.batch.GetSize() == 1
	}
	if batch >= 0 && im.bySample && dims[batch].GetSize() > 1 {
		batch = -1
	}
	n := im.graph.Add(&graph.Node{Name: name, Op: graph.Input, Attrs: graph.Attrs{Axis: max(batch, 0)}, Element: element.Integer()})
	v := &value{node: n, element: element}
	for axis, dim := range dims {
		v.shape = append(v.shape, im.sizeOf(name, dim, axis, len(dims), axis == batch))
		// An input that has no batch is still given one sample after another along an axis 0 of the size 1.
		if !isFree(dim) && axis != batch && (axis != n.Axis || dim.GetSize() > 1) {
			im.declareSize(name, axis, wire.Narrow(dim.GetSize()))
		}
	}
	if len(dims) == 0 {
		v.shape = size.Shape{one}
	}
	if n.Dims, im.inputs, im.batched[n] = v.shape.Ints(), append(im.inputs, v.shape), batch >= 0; element.IsCode() {
		n.Element, n.Codes, n.Signed = "", im.rawCodes(element), element.IsSigned()
	}
	check(graph.CheckShape(n.Dims))
	if len(dims) == 0 {
		v = (&call{importer: im, name: name + ".scalar"}).move(graph.Reshape, graph.Attrs{}, v)
	}
	im.define(name, v)
}

// sizeOf gives an axis of the next input.
func (im *importer) sizeOf(name string, dim *pb.Dimension, axis, rank int, isBatch bool) size.Expr {
	given, noted, nominal := im.options.Shapes[name], im.notes.Shapes[name], wire.Narrow(dim.GetSize())
	switch {
	case isBatch && im.bySample:
		return one
	case given != nil && (isFree(dim) || im.asGiven):
		nominal = given[axis]
	case !isFree(dim):
	case len(noted) == rank:
		nominal = noted[axis]
	case isBatch:
		nominal = 1
	default:
		nominal, im.guessed = cmp.Or(im.guess, defaultSize(rank)), true
	}
	e := size.Axis(len(im.inputs), axis, nominal)
	if !isFree(dim) && im.holdFixed || given != nil && im.holdGiven {
		im.require(size.Equal(e, size.Of(nominal)), fmt.Sprintf("the model computes with the size of axis %d of input %q, which must stay %d", axis, name, nominal))
		return size.Of(nominal)
	}
	im.fixedAxes[e.String()], im.batchAxes[e.String()] = !isFree(dim), isBatch && isFree(dim)
	return e
}

// onlyFixed reports whether e varies, and only with sizes that the file fixes.
func (im *importer) onlyFixed(e size.Expr) bool {
	return e.Varies() && !slices.ContainsFunc(e.Axes(), func(axis string) bool { return !im.fixedAxes[axis] })
}

func (im *importer) readsBatch(e size.Expr) bool {
	return slices.ContainsFunc(e.Axes(), func(axis string) bool { return im.batchAxes[axis] })
}

// require has the model refuse the sizes at which something does not hold, if they reach the present branch.
func (im *importer) require(holds size.Expr, otherwise string) {
	for _, taken := range im.branches {
		holds = size.If(taken, holds, one)
	}
	if text := holds.String(); holds.Varies() && !im.required[text] {
		im.required[text], im.requires = true, append(im.requires, graph.Condition{Holds: text, Otherwise: otherwise})
	}
}

// hold has the model refuse the sizes at which e is not what it is nominally.
func (c *call) hold(e size.Expr, why string) {
	if c.readsBatch(e) {
		check(errVaries)
	}
	advice := "import it for that size, with --onnx-shape NAME=SHAPE or onnx.InputShape"
	if c.onlyFixed(e) {
		advice = "give it the size that the file fixes, or export it with free axes"
	}
	c.require(size.Equal(e, size.Of(e.Value)), fmt.Sprintf("the model cannot take this size, since node %q %s; %s", c.name, why, advice))
}

// declaredSize is a size that the file fixes. An exporter takes such a size for a number wherever the model computes with it,
// as in the divisor of a mean, and nothing in the file tells which numbers those are.
type declaredSize struct {
	graph.Condition
	axis string
	// freed is set if the caller asked for other sizes.
	freed bool
}

// declareSize records one of the next input.
func (im *importer) declareSize(name string, axis, length int) {
	e, given := size.Axis(len(im.inputs), axis, length), im.options.Shapes[name]
	im.declared = append(im.declared, declaredSize{
		Condition: graph.Condition{
			Holds: size.Equal(e, size.Of(length)).String(),
			Otherwise: fmt.Sprintf("the ONNX file fixes axis %d of input %q at %d; give it that size, or, if the model is right at others too, "+
				"import the file with --free-sizes or onnx.FreeSizes", axis, name, length),
		},
		axis: e.String(), freed: im.options.FreeSizes || given != nil && given[axis] != length,
	})
}

// conditions gives those of the model. The declared sizes come last, since freeing them is no remedy where another fails too.
func (im *importer) conditions() []graph.Condition {
	all := slices.Concat(im.notes.Requires, im.requires)
	for _, d := range im.declared {
		all = slices.DeleteFunc(all, func(c graph.Condition) bool { return c == d.Condition }) // as one of our own files notes it
		if !d.freed && !im.channelAxes[d.axis] && !im.required[d.Holds] {
			all = append(all, d.Condition)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// finishInputs gives the inputs their conditions, and the nominal shapes that the caller wants.
func (im *importer) finishInputs() {
	for i, in := range im.graph.Inputs() {
		if given := im.options.Shapes[in.Name]; len(given) > 0 {
			in.Dims = slices.Clone(given)
		}
		if i == 0 {
			in.Requires = im.conditions()
		}
	}
}
