package autograd_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/tape"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
)

// session runs a graph with one input, "x", and one output.
type session struct {
	*autograd.Model
	t     testing.TB
	graph *graph.Graph
	shape []int
	plans map[autograd.Mode]*autograd.Plan
	// tape trains on the loss Σ y·dy.
	tape   *tape.Tape
	stages []autograd.Stage
	y, dy  []float32
}

func open(t testing.TB, g *graph.Graph, shape ...int) *session {
	t.Helper()
	isa, err := kernels.DefaultISA()
	require.NoError(t, err)
	m, err := autograd.New(g, autograd.Options{ISA: isa, Threads: 2})
	require.NoError(t, err)
	s := &session{Model: m, t: t, graph: g, shape: shape, plans: map[autograd.Mode]*autograd.Plan{}}
	for _, mode := range []autograd.Mode{autograd.Training, autograd.Evaluation} {
		s.plans[mode], err = m.Plan(map[string][]int{"x": shape}, mode)
		require.NoError(t, err)
	}
	p := s.plans[autograd.Training]
	s.y = make([]float32, graph.Elements(p.Outputs[0].Shape))
	s.stages, err = p.Stages(autograd.Loss{
		Forward:  func() error { p.Output(0, s.y); return nil },
		Backward: func() error { p.AddGradient(0, s.dy); return nil },
	}, nil)
	require.NoError(t, err)
	s.tape, err = tape.New(s.stages)
	require.NoError(t, err)
	return s
}

func (s *session) try(mode autograd.Mode, x []float32) ([]float32, error) {
	p := s.plans[mode]
	require.NoError(s.t, p.Begin(1, x))
	if err := p.Forward(); err != nil {
		return nil, err
	}
	y := make([]float32, graph.Elements(p.Outputs[0].Shape))
	p.Output(0, y)
	return y, nil
}

func (s *session) forward(mode autograd.Mode, x []float32) []float32 {
	s.t.Helper()
	y, err := s.try(mode, x)
	require.NoError(s.t, err)
	return y
}

// step leaves the gradients of Σ y·dy in the parameters.
func (s *session) step(x, dy []float32) []float32 {
	s.t.Helper()
	s.ClearGradients()
	require.NoError(s.t, s.accumulate(x, dy))
	return slices.Clone(s.y)
}

// accumulate runs the tape, which adds to the gradients.
func (s *session) accumulate(x, dy []float32) error {
	if err := s.plans[autograd.Training].Begin(1, x); err != nil {
		return err
	}
	s.dy = dy
	return s.tape.Run()
}

func (s *session) randomBatch(seed uint64) (x, dy []float32) {
	return normal(seed, graph.Elements(s.shape)), normal(seed+1000, graph.Elements(s.plans[autograd.Training].Outputs[0].Shape))
}

// gradient gives that of a parameter or a learned scale, in the graph's order.
func (s *session) gradient(name string) []float32 {
	s.t.Helper()
	for _, p := range s.Params() {
		if p.Node.Name == name {
			return p.StoredGradient()
		}
	}
	require.Failf(s.t, "no such parameter", "%q", name)
	return nil
}

func freezeNorms(g *graph.Graph) {
	for _, n := range g.Nodes {
		n.Frozen = n.Normalizes()
	}
}

func freezeAll(g *graph.Graph) {
	freezeNorms(g)
	observers.SetFrozen(g, true)
}

func normal(seed uint64, count int) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

// traced gives the graph of a model whose batch norms are no identities, and have some γ below 0.
func traced(t testing.TB, model any, shape ...int) *graph.Graph {
	t.Helper()
	require.NoError(t, nn.Initialize(model, 7))
	g, err := nn.Trace(model, nn.Input("x", shape...))
	require.NoError(t, err)
	for i, n := range g.Nodes {
		for slot := graph.SlotGamma; n.Normalizes() && slot <= graph.SlotVariance; slot++ {
			values := n.Inputs[slot].Value.Floats
			for c, v := range normal(uint64(i*8+slot), len(values)) {
				if values[c] = v; slot == graph.SlotVariance {
					values[c] = 0.5 + v*v
				}
			}
		}
	}
	return g
}

func prepared(t testing.TB, g *graph.Graph, config prepare.Config) *graph.Graph {
	t.Helper()
	g, err := prepare.Graph(g, config)
	require.NoError(t, err)
	return g
}

// byChannels calibrates g, which is where observers split, and leaves no headroom.
func byChannels(t testing.TB, g *graph.Graph, x []float32, shape []int) *graph.Graph {
	t.Helper()
	batch := func(yield func([]convert.Input, error) bool) { yield([]convert.Input{{Shape: shape, Floats: x}}, nil) }
	g, err := convert.Calibrate(t.Context(), g, batch, convert.Calibration{})
	require.NoError(t, err)
	handles, err := observers.Attach(g)
	require.NoError(t, err)
	for n, o := range handles {
		if count := len(n.Observer.Zeros); count > 0 {
			o.SetHeadroom(slices.Repeat([]float32{1}, count))
		}
	}
	return g
}
