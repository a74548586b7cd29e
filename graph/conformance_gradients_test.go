package graph_test

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/tape"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/testkit"
)

// training takes a graph without inputs forward and backward.
type training struct {
	*testing.T
	model *autograd.Model
	plan  *autograd.Plan
}

func newTraining(t *testing.T, g *graph.Graph) training {
	t.Helper()
	model, err := autograd.New(g, autograd.Options{ISA: must(kernels.DefaultISA()), Threads: 1})
	require.NoError(t, err)
	plan, err := model.Plan(nil, autograd.Training)
	require.NoError(t, err)
	return training{t, model, plan}
}

func (t training) forward() []float32 {
	require.NoError(t, t.plan.Begin(0))
	require.NoError(t, t.plan.Forward())
	y := make([]float32, graph.Elements(t.plan.Outputs[0].Shape))
	t.plan.Output(0, y)
	return y
}

// step runs the tape, with the gradient that loss gives for the output. It gives the output, and the gradient of each
// parameter and learned scale by name.
func (t training) step(loss func(y []float32) (dy []float32)) ([]float32, map[string][]float32) {
	y := make([]float32, graph.Elements(t.plan.Outputs[0].Shape))
	stages, err := t.plan.Stages(autograd.Loss{
		Forward:  func() error { t.plan.Output(0, y); return nil },
		Backward: func() error { t.plan.AddGradient(0, loss(y)); return nil },
	}, nil)
	require.NoError(t, err)
	step, err := tape.New(stages)
	require.NoError(t, err)
	require.NoError(t, t.plan.Begin(0))
	require.NoError(t, step.Run())
	gradients := map[string][]float32{}
	for _, p := range t.model.Params() {
		gradients[p.Node.Name] = p.StoredGradient()
	}
	return y, gradients
}

// squaredError gives the loss of testdata/operations.py, and its gradient.
func squaredError(y []float32) (loss float64, dy []float32) {
	for i, target := range wave([]int{len(y)}, 9) {
		loss += float64(y[i]-target) * float64(y[i]-target) / float64(len(y))
		dy = append(dy, 2*(y[i]-target)/float32(len(y)))
	}
	return loss, dy
}

func squaredErrorGradient(y []float32) []float32 {
	_, dy := squaredError(y)
	return dy
}

func (e example) matchesPyTorch(t *testing.T) {
	g := e.float()
	y, got := newTraining(t, g).step(squaredErrorGradient)
	requireClose(t, e.Y, y, 2e-5, "output")
	share := 2e-5
	if len(e.Statistics) > 0 && !e.Attrs.Frozen {
		share = 3e-4 // a live batch norm keeps its input for the backward pass in 16 bits
	}
	for slot, want := range e.Gradients {
		if want != nil {
			requireClose(t, want, got[strconv.Itoa(slot)], share, "gradient of slot "+strconv.Itoa(slot))
		}
	}
	for i, want := range e.Statistics {
		requireClose(t, want, g.Find(strconv.Itoa(graph.SlotMean+i)).Value.Floats, 2e-5, "running statistic")
	}
}

func (e example) matchesDifferences(t *testing.T) {
	_, gradients := newTraining(t, e.float()).step(squaredErrorGradient)
	for name, gradient := range gradients {
		size := max(slices.Max(gradient), -slices.Min(gradient))
		for _, i := range []int{0, len(gradient) / 2, len(gradient) - 1, slices.Index(gradient, slices.Max(gradient))} {
			const h = 0x1p-8
			loss := func(offset float32) float64 {
				moved := e.float()
				moved.Find(name).Value.Floats[i] += offset
				loss, _ := squaredError(newTraining(t, moved).forward())
				return loss
			}
			require.InDelta(t, (loss(h)-loss(-h))/(2*h), gradient[i], 0.01*float64(size), "%s[%d]", name, i)
		}
	}
}

// matchesFakeQuantization holds a quantized step to the float one between observers.FakeQuantize, with
// observers.Gradient on the way back.
func (e example) matchesFakeQuantization(t *testing.T) {
	g := e.quantized()
	quantizer := func(name string) *observers.Observer { return must(observers.New(g.Find(name + ".observer").Observer)) }
	float, rounded := g.Clone(), map[string]*graph.Tensor{}
	require.NoError(t, float.Rewrite(func(n *graph.Node) (*graph.Node, error) {
		if n.Op != graph.Observe {
			return n, nil
		}
		if x := n.Inputs[0]; x.Op == graph.Param {
			rounded[x.Name] = x.Value.Clone()
			require.NoError(t, quantizer(x.Name).FakeQuantize(x.Value.Floats, x.Value.Floats, x.Value.Shape...))
		}
		return n.Inputs[0], nil
	}))
	y, got := newTraining(t, g.Clone()).step(squaredErrorGradient)
	dy, dz, dScale := squaredErrorGradient(y), make([]float32, len(y)), []float32{0}
	z, want := newTraining(t, float).step(func(z []float32) []float32 {
		assert.NoError(t, quantizer("layer").Gradient(dz, dScale, dy, z)) // not require: the tape has its own goroutine
		return dz
	})
	wantY := make([]float32, len(z))
	require.NoError(t, quantizer("layer").FakeQuantize(wantY, z))
	requireClose(t, wantY, y, 1e-6, "output")

	want["layer.observer"] = dScale
	slack := map[string]float64{"layer.observer": markError(dy)}
	for name, x := range rounded {
		dScales := make([]float32, len(g.Find(name+".observer").Observer.Scales))
		slack[name+".observer"] = markError(want[name])
		require.NoError(t, quantizer(name).Gradient(want[name], dScales, want[name], x.Floats, x.Shape...))
		want[name+".observer"] = dScales
	}
	require.Len(t, got, len(want))
	for name := range want {
		if slack[name] > 0 {
			testkit.Close(t, want[name], got[name], slack[name], "gradient of "+name)
		} else {
			requireClose(t, want[name], got[name], 3e-4, "gradient of "+name)
		}
	}
}

// markError bounds the error in the gradient of a scale, Σ dy·(code − v). The backward pass keeps v to
// a 32,766th of its range, which is 39 steps here.
func markError(dy []float32) (bound float64) {
	for _, d := range dy {
		bound += math.Abs(float64(d)) * 39 / 32766 / 2
	}
	return bound
}
