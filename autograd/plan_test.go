package autograd_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/tape"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/testkit/networks"
	"github.com/qatkit/qatkit/testkit/reference"
)

var configs = map[string]prepare.Config{
	"8 bits":            {},
	"channels":          {Activations: prepare.Quantizer{Observer: observers.MinMax, PerChannel: new(true)}},
	"channels, learned": {Weights: prepare.Quantizer{Bits: 4}, Activations: prepare.Quantizer{Bits: 4, PerChannel: new(true)}},
	"learned":           {Weights: prepare.Quantizer{Bits: 4}, Activations: prepare.Quantizer{Bits: 4}},
	"per tensor":        {Weights: prepare.Quantizer{PerChannel: new(false)}},
	"histograms": {
		Weights:     prepare.Quantizer{Observer: observers.Percentile, PerChannel: new(false)},
		Activations: prepare.Quantizer{Observer: observers.Percentile},
	},
}

// converted runs the converted model in plain int64 loops.
func (s *session) converted(x []float32) []float32 {
	s.Store()
	g, err := convert.Graph(s.graph, convert.Options{})
	require.NoError(s.t, err)
	outputs, err := reference.Run(g, map[string]reference.Value{"x": reference.Of(x, s.shape...)})
	require.NoError(s.t, err)
	return outputs["y"].Floats()
}

// descend takes one step of gradient descent.
func (s *session) descend(seed uint64) {
	s.step(s.randomBatch(seed))
	for _, p := range s.Params() {
		for i, gradient := range p.Gradient() {
			if change := 0.01 * min(max(gradient, -1), 1); p.Scale {
				p.Values[i] *= 1 - change
			} else {
				p.Values[i] -= change
			}
		}
	}
}

func TestFrozenAndEvaluatedModelsGiveTheConvertedBits(t *testing.T) {
	for name, model := range models {
		for configName, config := range configs {
			t.Run(name+", "+configName, func(t *testing.T) {
				g, x := prepared(t, traced(t, model.build(), model.shape...), config), normal(9, graph.Elements(model.shape))
				if config.Activations.PerChannel != nil {
					g = byChannels(t, g, x, model.shape)
				}
				s := open(t, g, model.shape...)
				for step := range uint64(3) {
					s.descend(step)
					require.Equal(t, s.converted(x), s.forward(autograd.Evaluation, x))
				}
				freezeAll(s.graph)
				for step := range uint64(3) {
					s.descend(step)
					want := s.converted(x)
					require.Greater(t, slices.Max(want), slices.Min(want))
					require.Equal(t, want, s.forward(autograd.Training, x))
					require.Equal(t, want, s.forward(autograd.Evaluation, x))
				}
			})
		}
	}
}

func TestFloatEvaluationMatchesTheConvertedModel(t *testing.T) {
	for name, model := range models {
		s := open(t, traced(t, model.build(), model.shape...), model.shape...)
		s.descend(1)
		x, _ := s.randomBatch(2)
		testkit.Close(t, s.converted(x), s.forward(autograd.Evaluation, x), 1e-4, name)
	}
}

func TestFloatLayersTrainAmongQuantizedOnes(t *testing.T) {
	model := models["branching"]
	config := prepare.Config{Layers: []prepare.Rule{{Type: "conv_bn", Float: new(true)}}}
	s := open(t, prepared(t, traced(t, model.build(), model.shape...), config), model.shape...)
	s.descend(1)
	for _, name := range []string{"stem.weight", "shared.weight", "head.weight"} {
		assert.Positive(t, slices.Max(s.gradient(name)), name)
	}
	x, _ := s.randomBatch(2)
	testkit.Close(t, s.converted(x), s.forward(autograd.Evaluation, x), 0.05)
}

func TestEvaluationChangesNoState(t *testing.T) {
	model := models["branching"]
	s := open(t, prepared(t, traced(t, model.build(), model.shape...), prepare.Config{}), model.shape...)
	x, dy := s.randomBatch(1)
	s.step(x, dy)
	before := s.graph.Clone()
	for i := range x {
		x[i] *= 100
	}
	s.forward(autograd.Evaluation, x)
	assert.Equal(t, before, s.graph.Clone())
	s.forward(autograd.Training, x)
	assert.NotEqual(t, before, s.graph.Clone())
}

func TestTrainingIsDeterministic(t *testing.T) {
	shape := []int{16, 1, 28, 28}
	train := func() *graph.Graph {
		s := open(t, prepared(t, traced(t, networks.Digits(), shape...), prepare.Config{}), shape...)
		s.descend(1)
		s.descend(2)
		s.Store()
		return s.graph.Clone()
	}
	assert.Equal(t, train(), train())
}

func TestAWarmStepAllocatesOnlyInGorgonia(t *testing.T) {
	for name, model := range models {
		for _, quantized := range []bool{false, true} {
			g := traced(t, model.build(), model.shape...)
			if quantized {
				g = prepared(t, g, prepare.Config{})
			}
			s := open(t, g, model.shape...)
			x, dy := s.randomBatch(1)
			s.step(x, dy)
			s.step(x, dy)
			stages, nothing := slices.Clone(s.stages), func() error { return nil }
			for i := range stages {
				stages[i].Forward, stages[i].Backward = nothing, nothing
			}
			idle, err := tape.New(stages) // which costs only what gorgonia does
			require.NoError(t, err)
			want := testing.AllocsPerRun(5, func() { err = idle.Run() })
			require.NoError(t, err)
			got := testing.AllocsPerRun(5, func() {
				s.ClearGradients()
				err = s.accumulate(x, dy)
			})
			require.NoError(t, err)
			assert.Zero(t, got-want, "%s, quantized %v", name, quantized)
		}
	}
}

func TestTheFirstLayerThatIsNotFiniteIsNamed(t *testing.T) {
	model := models["fused 2d"]
	for _, quantized := range []bool{false, true} {
		g := traced(t, model.build(), model.shape...)
		if quantized {
			g = prepared(t, g, prepare.Config{})
		}
		second := g.Find("2")
		s := open(t, g, model.shape...)
		x, dy := s.randomBatch(1)
		s.step(x, dy)
		assert.Nil(t, s.plans[autograd.Training].FirstNonFinite())

		g.Find("2.weight").Value.Floats[3] = float32(math.NaN())
		s.Load()
		_, err := s.try(autograd.Training, x)
		require.ErrorIs(t, err, autograd.ErrNotFinite)
		assert.ErrorContains(t, err, `node "2"`)
		assert.Same(t, second, s.plans[autograd.Training].FirstNonFinite())

		x[0] = float32(math.NaN())
		_, err = s.try(autograd.Training, x)
		require.ErrorIs(t, err, autograd.ErrNotFinite)
		assert.Equal(t, "x", s.plans[autograd.Training].FirstNonFinite().Name)
	}
}

func TestMistakesAreExplained(t *testing.T) {
	model := models["3d"]
	g := prepared(t, traced(t, model.build(), model.shape...), prepare.Config{})
	s := open(t, g, 1, 2, 3, 3, 3)
	x, _ := s.randomBatch(1)

	_, err := s.try(autograd.Evaluation, x)
	require.ErrorContains(t, err, "calibrate or train")
	_, err = s.try(autograd.Training, x)
	require.ErrorContains(t, err, "use a batch of at least two")
	require.ErrorContains(t, s.plans[autograd.Training].Begin(0, x[1:]), "planned for 54 values")
	_, err = s.Plan(map[string][]int{"x": {1, 4, 3, 3, 3}}, autograd.Training)
	require.ErrorContains(t, err, "wants 2 channels")
	_, err = autograd.New(&graph.Graph{Stage: graph.Converted}, autograd.Options{})
	require.ErrorContains(t, err, "cannot be trained")
}

// BenchmarkStep times the forward and backward passes, with batch norms and observers live.
func BenchmarkStep(b *testing.B) {
	for _, model := range []struct {
		name  string
		model any
		shape []int
	}{
		{"digits", networks.Digits(), []int{64, 1, 28, 28}},
		{"mobilenet_v2", networks.MobileNetV2(1000), []int{4, 3, 224, 224}},
		{"resnet18", networks.ResNet18(1000), []int{4, 3, 224, 224}},
	} {
		for _, bits := range []int{8, 4} {
			b.Run(fmt.Sprintf("%s/%d bits", model.name, bits), func(b *testing.B) {
				width := prepare.Quantizer{Bits: bits}
				g := prepared(b, traced(b, model.model, model.shape...), prepare.Config{Weights: width, Activations: width})
				s := open(b, g, model.shape...)
				x, dy := s.randomBatch(1)
				s.step(x, dy)
				for b.Loop() {
					s.step(x, dy)
				}
			})
		}
	}
}
