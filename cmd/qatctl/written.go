package main

import (
	"fmt"
	"os"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
)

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
