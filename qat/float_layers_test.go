package qat_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

// leaving gives a configuration that leaves the named nodes in float.
func leaving(names ...string) (config prepare.Config) {
	for _, name := range names {
		config.Layers = append(config.Layers, prepare.Rule{Name: name, Float: new(true)})
	}
	return config
}

// frozenStep trains a prepared model live and then frozen, and gives the outputs of one more Backward and of the converted model.
func frozenStep(t *testing.T, r require.TestingT, prepared *qat.Model, shape []int) (trained, converted []uint32, model *qat.Model) {
	x := uneven(1, shape...)
	require.NoError(r, qat.Calibrate(t.Context(), prepared, must(data.FromTensors(x, nil)), qat.Promote(false), qat.CorrectBias(false)))
	trainer := must(train.New(prepared.Graph(), train.Options{Rate: 1e-3, Threads: 2}))
	target := train.Only(noise(2, must(trainer.Forward(train.Only(x))).Only().Shape()...))
	trainer.Thaw()
	must(trainer.Step(train.Only(x), target))
	require.NoError(r, trainer.Freeze())
	must(trainer.Step(train.Only(x), target))

	unseen := uneven(3, shape...)
	must(trainer.Backward(train.Only(unseen), target))
	model = must(qat.Convert(trainer.Graph()))
	return bits(trainer.Outputs().Only().Float32s()), bits(must(model.Run(t.Context(), unseen)).Float32s()), model
}

func TestFrozenTrainingGivesTheConvertedBitsWithAnyLayersInFloat(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		module, shape := drawNetwork(r)
		d := drawer{T: r}
		var floats []string
		for _, n := range must(qat.Prepare(module)).Graph().Nodes {
			if (n.Op.Weighted() || n.Op == graph.BatchNorm) && oneOf(d, n.Name+" in float", true, false) {
				floats = append(floats, n.Name)
			}
		}
		config := leaving(floats...)
		config.Activations.PerChannel = new(oneOf(d, "activations per channel", false, true))
		trained, converted, model := frozenStep(t, r, must(qat.Prepare(module, qat.Config(config))), shape)
		if !slices.ContainsFunc(model.Graph().Nodes, func(n *graph.Node) bool { return n.Type().IsCodes() }) {
			r.Skip("a model that is all float agrees only to rounding")
		}
		require.True(r, slices.Equal(converted, trained), "the bits differ with %q in float:\n%s", floats, model)
	})
}

func TestFrozenTrainingGivesTheConvertedBitsOfEachKindOfFloatLayer(t *testing.T) {
	const channels, side = 64, 12 // enough for Winograd's algorithm, and for sums that are split into blocks
	kinds := map[string]func(options ...nn.Option) *nn.Layer{
		"pointwise": func(o ...nn.Option) *nn.Layer { return nn.Conv2d(channels, channels, 1, o...) },
		"3x3":       func(o ...nn.Option) *nn.Layer { return nn.Conv2d(channels, channels, 3, append(o, nn.Padding(1))...) },
		"depthwise": func(o ...nn.Option) *nn.Layer {
			return nn.Conv2d(channels, channels, 3, append(o, nn.Groups(channels))...)
		},
		"transposed": func(o ...nn.Option) *nn.Layer {
			return nn.ConvTranspose2d(channels, 4, 3, append(o, nn.Stride(2))...)
		},
		"linear": func(o ...nn.Option) *nn.Layer { return nn.Linear(channels*side*side, 10, o...) },
	}
	for kind, layer := range kinds {
		for extra, options := range map[string][]nn.Option{"plain": nil, "batch norm and ReLU": {nn.WithBatchNorm(), nn.WithReLU()}} {
			t.Run(kind+", "+extra, func(t *testing.T) {
				between := nn.Sequential()
				if kind == "linear" {
					between = nn.Sequential(nn.Flatten())
				}
				// The float layer is last, so that no quantizer hides its rounding.
				module := initialized(nn.Sequential(nn.Conv2d(3, channels, 1), between, layer(options...)))
				trained, converted, model := frozenStep(t, t, must(qat.Prepare(module, qat.Config(leaving("2")))), []int{4, 3, side, side})
				require.Equal(t, []string{"2"}, floatLayers(model))
				require.True(t, slices.Equal(converted, trained), "the bits differ")
			})
		}
	}
}
