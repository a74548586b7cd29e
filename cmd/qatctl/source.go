package main

import (
	"math/rand/v2"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/qat"
)

// sourceFlags say how a MODEL is read.
type sourceFlags struct {
	shapes          []namedShape
	values          map[string]string
	inputs, outputs []string
	images          imageFlags
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	shapesFlag(cmd, &f.shapes, "onnx-shape", "shape with which to import an ONNX input, if the file leaves it open")
	cmd.Flags().StringToStringVar(&f.values, "onnx-value", nil, "`NAME=NUMBER` at which to fix a scalar input of an ONNX file, such as one that picks a branch")
	cmd.Flags().StringSliceVar(&f.inputs, "inputs", nil, "`TENSORS` of an ONNX file to take as inputs, leaving out what comes before")
	cmd.Flags().StringSliceVar(&f.outputs, "outputs", nil, "`TENSORS` of an ONNX file to give as outputs, leaving out what comes after")
}

func (f *sourceFlags) registerWithImages(cmd *cobra.Command) {
	f.images.register(cmd)
	f.register(cmd)
}

func (f *sourceFlags) open(c *call, path string) (*graph.Graph, error) {
	var options []onnx.Option
	for _, s := range f.shapes {
		if s.name == "" {
			return nil, wrongCallf("--onnx-shape needs the name of the input: --onnx-shape NAME=%s", shapeText(s.shape))
		}
		options = append(options, onnx.InputShape(s.name, s.shape...))
	}
	for name, text := range f.values {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, wrongCallf("--onnx-value needs a number for %q, not %q; true is 1 and false is 0", name, text)
		}
		options = append(options, onnx.InputValue(name, number))
	}
	if len(f.inputs)+len(f.outputs) > 0 {
		options = append(options, onnx.Inputs(f.inputs...), onnx.Outputs(f.outputs...))
	}
	m, err := qat.Load(path, options...)
	if err != nil {
		return nil, err
	}
	return m.Graph(), about(path, f.images.apply(c, m.Graph()))
}

// openData reads a set for g, or at most limit of its samples, picked at random, if that is positive.
func openData(path string, g *graph.Graph, limit int, options ...data.Option) (data.Set, error) {
	set, err := data.Open(path, append(options, data.ForModel(g))...)
	if err != nil || limit == 0 || limit >= set.Len() {
		return set, err
	}
	return data.Subset(set, rand.New(rand.NewPCG(1, 1)).Perm(set.Len())[:limit])
}

// nameClasses gives a model without class names those of a folder of images. It says so, since a
// model that was trained elsewhere may number them in another order.
func (c *call) nameClasses(g *graph.Graph, set data.Set) {
	if names, _ := preprocess.Classes(g); len(names) > 0 {
		return
	}
	for _, field := range set.Fields() {
		if field.Target && field.Name == g.Outputs[0].Name && len(field.Classes) > 0 {
			c.note("%s has no class names, so the folders are numbered in the order of their names; --classes FILE gives another order", c.models[0])
			preprocess.SetClasses(g, field.Classes)
		}
	}
}
