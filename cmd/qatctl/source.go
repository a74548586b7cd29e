package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/preprocess"
)

// sourceFlags say how a MODEL is read.
type sourceFlags struct {
	shapes []namedShape
	images imageFlags
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	shapesFlag(cmd, &f.shapes, "onnx-shape", "shape with which to import an ONNX input, if the file leaves it open")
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
	g, err := openModel(path, options...)
	if err != nil {
		return nil, err
	}
	return g, about(path, f.images.apply(c, g))
}

func openModel(path string, options ...onnx.Option) (*graph.Graph, error) {
	ours, err := modelfile.Sniff(path)
	if err != nil {
		return nil, err
	}
	if ours {
		return modelfile.Load(path)
	}
	return onnx.Load(path, options...)
}

// runnable gives a model as it is: float as float, and quantized in integers.
func runnable(g *graph.Graph) (*graph.Graph, error) {
	if g.Stage == graph.Converted {
		return g, nil
	}
	return convert.Graph(g, convert.Options{})
}

// openData reads a set for g, or at most limit of its samples, picked at random, if that is positive.
func openData(path string, g *graph.Graph, limit int, options ...data.Option) (data.Set, error) {
	set, err := data.Open(path, append(options, data.ForModel(g))...)
	if err != nil || limit == 0 || limit >= set.Len() {
		return set, err
	}
	return data.Subset(set, rand.New(rand.NewPCG(1, 1)).Perm(set.Len())[:limit])
}

// written describes a model that a command has saved.
type written struct {
	File  string      `json:"file"`
	Bytes int64       `json:"bytes"`
	Stage graph.Stage `json:"stage"`
	// Layers counts the convolutions and linear layers.
	Layers    int `json:"layers"`
	Quantized int `json:"quantized_layers"`
}

func describeWritten(path string, g *graph.Graph) written {
	w := written{File: path, Stage: g.Stage}
	if info, err := os.Stat(path); err == nil {
		w.Bytes = info.Size()
	}
	w.Layers, w.Quantized = countLayers(g)
	return w
}

func countLayers(g *graph.Graph) (layers, quantized int) {
	for _, n := range g.Nodes {
		if n.Op.Weighted() {
			layers++
			if weights, _ := lowering.Weights(n); weights != nil || n.Inputs[graph.SlotX].Codes != nil {
				quantized++
			}
		}
	}
	return layers, quantized
}

func (w written) write(p *page) {
	p.line("%s: %s", w.File, summary(w.Stage, w.Layers, w.Quantized, w.Bytes))
}

func summary(stage graph.Stage, layers, quantized int, bytes int64) string {
	return fmt.Sprintf("%s model, %d of %s quantized, %d bytes", stage, quantized, counted(layers, "weighted layer"), bytes)
}

// save writes g and prints what was written.
func (c *call) save(path string, g *graph.Graph, write func(string, *graph.Graph) error) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if err := write(path, g); err != nil {
		return err
	}
	return c.print(describeWritten(path, g))
}

// nameClasses gives g the class names of a folder of images, if it has none.
func nameClasses(g *graph.Graph, set data.Set) {
	for _, field := range set.Fields() {
		if field.Target && field.Name == g.Outputs[0].Name && len(field.Classes) > 0 {
			preprocess.SetClasses(g, field.Classes)
		}
	}
}
