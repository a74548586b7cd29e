package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/qat"
)

// sourceFlags say how a MODEL is read.
type sourceFlags struct {
	shapes          []namedShape
	values          []namedNumber
	inputs, outputs []string
	freeSizes       bool
	samples         sampleFlags
	// teacher is the path of one more model, if the command takes that.
	teacher string
}

type namedNumber struct {
	name   string
	number float64
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, "ONNX import")
	shapesFlag(cmd, &f.shapes, "onnx-shape", "input shape to import with, if the file's is dynamic or differs")
	cmd.Flags().BoolVar(&f.freeSizes, "free-sizes", false, "make the fixed input sizes of the file dynamic")
	cmd.Flags().Var(parsed[[]namedNumber]{&f.values, "NAME=NUMBER", func(text string) ([]namedNumber, error) {
		at := strings.LastIndex(text, "=")
		number, err := strconv.ParseFloat(text[at+1:], 64)
		if at < 1 || err != nil {
			return nil, errors.New("it must be the name of an input and a number, such as sr=8000; true is 1, and false 0")
		}
		return append(f.values, namedNumber{text[:at], number}), nil
	}}, "onnx-value", "fix a scalar input to a constant, as to select a branch")
	cmd.Flags().StringSliceVar(&f.inputs, "inputs", nil, "use these `TENSORS` as inputs, and drop the graph before them")
	cmd.Flags().StringSliceVar(&f.outputs, "outputs", nil, "use these `TENSORS` as outputs, and drop the graph after them")
}

func (f *sourceFlags) registerWithSamples(cmd *cobra.Command) {
	f.samples.register(cmd)
	f.register(cmd)
}

// open reads a model, and gives it the settings of the flags.
func (f *sourceFlags) open(c *call, path string) (*graph.Graph, error) {
	m, err := f.openModel(c, path)
	if err != nil {
		return nil, err
	}
	return m.Graph(), nil
}

func (f *sourceFlags) openModel(c *call, path string) (*qat.Model, error) {
	m, err := f.load(c, path)
	if err != nil {
		return nil, err
	}
	return m, about(path, f.samples.apply(c, m.Graph()))
}

func isONNX(path string) bool {
	ours, _ := modelfile.Sniff(path)
	return path != "" && !ours
}

// load imports every ONNX file of a call alike.
func (f *sourceFlags) load(c *call, path string) (m *qat.Model, err error) {
	options := []onnx.Option{onnx.OnRead(c.willRead)}
	for _, s := range f.shapes {
		if s.name == "" {
			return nil, wrongCallf("--onnx-shape needs the name of the input: --onnx-shape NAME=%s", shapeText(s.shape))
		}
		options = append(options, onnx.InputShape(s.name, s.shape...))
	}
	for _, v := range f.values {
		options = append(options, onnx.InputValue(v.name, v.number))
	}
	if f.freeSizes {
		options = append(options, onnx.FreeSizes())
	}
	if len(f.inputs)+len(f.outputs)+len(f.values) > 0 || f.freeSizes {
		if !slices.ContainsFunc(append([]string{f.teacher}, c.models...), isONNX) {
			return nil, wrongCallf("%s is not an ONNX file, so it takes no --free-sizes, --inputs, --outputs or --onnx-value; give them where it is imported", path)
		}
		options = append(options, onnx.Inputs(f.inputs...), onnx.Outputs(f.outputs...))
	}
	err = atomicfile.Retry(func() (err error) { // a run may be replacing its checkpoint
		m, err = qat.Load(path, options...)
		return err
	})
	return m, err
}
