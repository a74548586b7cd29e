// Package onnx reads and writes ONNX models.
//
// A float file, of opset 6 or later, gives a graph.Float model to prepare or convert. A quantized
// one, in QDQ or QLinear form, gives a graph.Converted model that keeps every quantizer of the file
// and runs on the integer kernels. Float and converted models can be saved, the latter as QDQ.
package onnx

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
)

// Option changes how a model is read.
type Option func(*options)

type options struct{ shapes map[string][]int }

// InputShape gives an input its nominal shape, in place of the one in the file. A model needs it if
// the file leaves open a size that is not free, or computes with sizes in a way that no operation
// can follow.
func InputShape(name string, shape ...int) Option {
	return func(o *options) { o.shapes[name] = slices.Clone(shape) }
}

// Load reads the model in a file. External data must be in the same folder, or below it. If the
// model has operators that are not supported, the error is an [*UnsupportedError].
func Load(path string, opts ...Option) (*graph.Graph, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	g, err := decode(data, filepath.Dir(path), opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return g, nil
}

// Decode is [Load] for a model in memory, which cannot have external data.
func Decode(data []byte, opts ...Option) (*graph.Graph, error) { return decode(data, "", opts) }

func decode(data []byte, folder string, opts []Option) (*graph.Graph, error) {
	o := options{shapes: map[string][]int{}}
	for _, apply := range opts {
		apply(&o)
	}
	model, err := parse(data)
	if err != nil {
		return nil, err
	}
	r := reader{budget: budget{spareBytes}, folder: folder, opened: map[string]bool{}}
	r.earn(len(data))
	im, err := newImporter(model, r, o)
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
	settleNames(im.graph)
	if im.quantized {
		return convert.Graph(im.graph, convert.Options{})
	}
	if err := im.graph.Verify(); err != nil {
		return nil, err
	}
	return im.graph, nil
}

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
	model, err := export(g)
	if err != nil {
		return nil, err
	}
	if int64(proto.Size(model)) > maxFileBytes {
		return nil, errors.New("the model is larger than ONNX's limit of 2 GiB")
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(model)
}
