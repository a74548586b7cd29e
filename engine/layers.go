package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// Layer says how a node runs.
type Layer struct {
	Name, Kind string
	// Covers names the nodes that are folded into this one. They are layers only if others read them.
	Covers []string
	// Kernel lists the kernels in order, joined by "+", or is "view" if the node costs nothing, or "fused"
	// if it runs within the step of a neighbour.
	Kernel string
	Shape  []int
	// MACs counts the multiplications of a layer or of a product of matrices, over the whole batch.
	MACs int64
	// StepMACs adds those of a layer that is fused into this one, whose time it has too.
	StepMACs int64
	// Time is set by Engine.Time.
	Time time.Duration
}

// Layers lists the nodes that a run computes. An input that is not in shapes has its nominal shape.
func (e *Engine) Layers(shapes map[string][]int) ([]Layer, error) {
	s, err := e.scheduleFor(shapes)
	if err != nil {
		return nil, err
	}
	return e.layers(s, nil)
}

// Time runs the inputs again and again for about the given duration, and lists the layers with the
// median time of each.
func (e *Engine) Time(ctx context.Context, inputs []Tensor, duration time.Duration) ([]Layer, error) {
	const maxRuns = 1 << 14 // far more than a steady median needs
	outputs := make([]Tensor, len(e.outputs))
	if err := e.Run(ctx, outputs, inputs); err != nil {
		return nil, err
	}
	spent, times := map[*unit]time.Duration{}, map[*unit][]time.Duration{}
	for start, runs := time.Now(), 0; runs == 0 || runs < maxRuns && time.Since(start) < duration; runs++ {
		clear(spent)
		if err := e.run(ctx, outputs, inputs, watcher{spent: spent}); err != nil {
			return nil, err
		}
		for u, t := range spent {
			times[u] = append(times[u], t)
		}
	}
	shapes := make([][]int, len(inputs))
	for i := range inputs {
		shapes[i] = inputs[i].Shape
	}
	s, err := e.schedule(shapes, false)
	if err != nil {
		return nil, err
	}
	return e.layers(s, times)
}

func (e *Engine) layers(s *schedule, times map[*unit][]time.Duration) ([]Layer, error) {
	shapes, err := e.shapes(s.inputs)
	if err != nil {
		return nil, err
	}
	names := map[*unit][]string{}
	for _, step := range s.full.steps {
		names[step.unit] = append(names[step.unit], step.kernel)
	}
	fed := map[*unit]bool{}
	for _, feeder := range s.full.feeders {
		fed[feeder] = true
	}
	var layers []Layer
	for _, u := range e.units {
		n := u.node
		if !u.live || n.Op == graph.Param || n.Op == graph.Input && names[u] == nil {
			continue
		}
		l := Layer{Name: n.Name, Kind: n.Kind(), Kernel: "view", Shape: slices.Clone(shapes[n])}
		for _, covered := range u.covers {
			l.Covers = append(l.Covers, covered.Name)
		}
		if names[u] != nil {
			l.Kernel = strings.Join(slices.Compact(names[u]), "+")
		} else if s.full.streamed[u] {
			l.Kernel = "fused"
		}
		if l.MACs = geometry.MACs(n, shapes); !fed[u] {
			l.StepMACs = l.MACs
		}
		if feeder := s.full.feeders[u]; feeder != nil {
			l.StepMACs += geometry.MACs(feeder.node, shapes)
		}
		if samples := times[u]; len(samples) > 0 {
			sortBy(samples, func(t time.Duration) time.Duration { return t })
			l.Time = samples[len(samples)/2]
		}
		layers = append(layers, l)
	}
	return layers, nil
}
