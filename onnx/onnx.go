// Package onnx reads and writes ONNX models.
//
// A float file, of opset 6 or later, gives a graph.Float model to prepare or convert. A quantized
// one, in QDQ or QLinear form, gives a graph.Converted model that keeps every quantizer of the file
// and runs on the integer kernels. Float and converted models can be saved, the latter as QDQ.
package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/onnx/internal/exporter"
	"github.com/qatkit/qatkit/onnx/internal/importer"
)

// Option changes how a model is read.
type Option func(*options)

type options importer.Options

// InputShape sets the nominal shape of an input, in place of the one in the file. A model needs it if a dynamic axis
// cannot really vary, or if it computes with sizes in a way that cannot be kept symbolic. A size other than the one
// that the file fixes makes that axis dynamic, as [FreeSizes] does.
func InputShape(name string, shape ...int) Option {
	return func(o *options) { o.Shapes[name] = slices.Clone(shape) }
}

// FreeSizes makes the axes that the file fixes dynamic, as far as the layers allow. Without it only the batch is. The
// results are wrong if the exporter baked a size into the arithmetic, as it does for x.sum((2, 3)) / (h * w).
func FreeSizes() Option { return func(o *options) { o.FreeSizes = true } }

// OnRead makes [Load] call tell once with the path of each external data file, before reading it. An error from tell
// ends the load.
func OnRead(tell func(path string) error) Option { return func(o *options) { o.OnRead = tell } }

// InputValue replaces a scalar input, such as one that selects a branch, by a constant.
func InputValue(name string, value float64) Option {
	return func(o *options) { o.Values[name] = value }
}

// Inputs cuts the graph at the named tensors, which become inputs. Nodes that only they need are dropped.
func Inputs(tensors ...string) Option {
	return func(o *options) { o.Inputs = append(o.Inputs, tensors...) }
}

// Outputs cuts the graph at the named tensors, which replace the model's outputs.
func Outputs(tensors ...string) Option {
	return func(o *options) { o.Outputs = append(o.Outputs, tensors...) }
}

// Load reads the model in a file. External data must be in the same folder, or below it. If the model has unsupported
// operators, the error is an [*UnsupportedError].
//
// ONNX does not record padding_idx, so all-zero rows of an embedding count as padding, unless the whole table is zeros.
func Load(path string, opts ...Option) (*graph.Graph, error) {
	data, err := importer.ReadFile(path)
	if err != nil {
		return nil, err
	}
	g, err := decode(data, path, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

// Decode is [Load] for a model in memory, which cannot have external data.
func Decode(data []byte, opts ...Option) (*graph.Graph, error) { return decode(data, "", opts) }

// Save writes a float or converted model, and its Meta, to a file. The file is replaced whole or
// not at all.
func Save(path string, g *graph.Graph) error {
	data, err := Encode(g)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.WriteBytes(path, data)
}

// Encode gives the bytes that [Save] writes.
func Encode(g *graph.Graph) ([]byte, error) {
	model, err := exporter.Export(g)
	if err != nil {
		return nil, err
	}
	if int64(proto.Size(model)) > importer.MaxFileBytes {
		return nil, errors.New("the model is larger than ONNX's limit of 2 GiB")
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(model)
}

func newOptions(path string, opts []Option) options {
	o := options{Path: path, Shapes: map[string][]int{}, Values: map[string]float64{}}
	for _, apply := range opts {
		apply(&o)
	}
	return o
}

// Listener gives the function that [OnRead] set among opts, or one that does nothing.
func Listener(opts ...Option) func(path string) error {
	if tell := newOptions("", opts).OnRead; tell != nil {
		return tell
	}
	return func(string) error { return nil }
}

func decode(data []byte, path string, opts []Option) (*graph.Graph, error) {
	o := newOptions(path, opts)
	// The importer reads a file many times, and goes on after some errors.
	var refusal error
	if tell, told := o.OnRead, map[string]bool{}; tell != nil {
		o.OnRead = func(path string) error {
			if refusal == nil && !told[path] {
				told[path], refusal = true, tell(path)
			}
			return refusal
		}
	}
	g, err := importer.Import(data, importer.Options(o))
	if refusal != nil {
		return nil, refusal
	}
	if e, is := errors.AsType[importer.UnsupportedError](err); is {
		return nil, &UnsupportedError{e.Nodes, e.Inputs, e.Outputs}
	}
	return g, err
}

// UnsupportedError lists every operator of a model that cannot be imported.
type UnsupportedError struct {
	// Nodes gives the names of the nodes for each operator. An operator from outside the standard
	// has its domain in front.
	Nodes map[string][]string
	// Inputs or Outputs, if either is set, names the tensors at which a cut leaves those nodes out.
	Inputs, Outputs []string
}

func (e *UnsupportedError) Error() string {
	const shown = 8
	var text strings.Builder
	text.WriteString("it has operators that are not supported; replace them, or export the model without that part:")
	for _, op := range slices.Sorted(maps.Keys(e.Nodes)) {
		nodes := e.Nodes[op]
		fmt.Fprintf(&text, "\n  %s in %s", op, strings.Join(nodes[:min(len(nodes), shown)], ", "))
		if len(nodes) > shown {
			fmt.Fprintf(&text, " and %d more", len(nodes)-shown)
		}
	}
	return text.String() + importer.Cut{Inputs: e.Inputs, Outputs: e.Outputs}.Advice()
}
