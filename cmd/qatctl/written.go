package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// written describes a model that a command has saved.
type written struct {
	File  string      `json:"file"`
	Bytes int64       `json:"bytes"`
	Stage graph.Stage `json:"stage"`
	// Layers counts the convolutions and linear layers.
	Layers    int              `json:"layers"`
	Quantized int              `json:"quantized_layers"`
	Verdict   *analyze.Verdict `json:"verdict,omitempty"`
}

func (c *call) describeWritten(path string, g *graph.Graph) written {
	switch ours, err := modelfile.Sniff(path); {
	case ours && filepath.Ext(path) == ".onnx":
		c.note("despite its name, %s is a safetensors file; qatctl export writes ONNX", path)
	case err == nil && !ours && filepath.Ext(path) == ".safetensors":
		c.note("despite its name, %s is an ONNX file; qatctl convert writes safetensors", path)
	}
	w := written{File: path, Stage: g.Stage, Verdict: c.verdict}
	if info, err := os.Stat(path); err == nil {
		w.Bytes = info.Size()
	}
	w.Layers, w.Quantized = countLayers(g)
	return w
}

func countLayers(g *graph.Graph) (layers, quantized int) {
	for _, n := range g.Nodes {
		if n.Op.HasWeights() || n.Op == graph.MatMul && slices.ContainsFunc(n.Inputs, isMatrix) {
			layers++
			if lowering.Quantized(n) {
				quantized++
			}
		}
	}
	return layers, quantized
}

func isMatrix(n *graph.Node) bool { return n.Op == graph.Param && len(n.Value.Shape) == 2 }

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
	if c.verdict != nil {
		c.tell(c.verdict.Lines()...)
	}
	return c.print(c.describeWritten(path, g))
}
