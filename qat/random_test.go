package qat_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit/kerneltest"
	"github.com/qatkit/qatkit/train"
)

// TestMain gives rapid a fixed seed and a short run. Flags on the command line override both.
func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	check(flag.Set("rapid.checks", "50"))
	m.Run()
}

// drawer draws layers that keep the shape (N, channels, size...), so that any can follow any.
type drawer struct {
	*rapid.T
	rank, channels, size int
}

func oneOf[T any](d drawer, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(d.T, label)
}

func (d drawer) each(value int) []int { return slices.Repeat([]int{value}, d.rank) }

func (d drawer) conv(in, out, kernel int, options ...nn.Option) nn.Module {
	return []func(int, int, int, ...nn.Option) *nn.Layer{nn.Conv1d, nn.Conv2d[int], nn.Conv3d[int]}[d.rank-1](in, out, kernel, options...)
}

func (d drawer) norm() nn.Module {
	return []func(int, ...nn.Option) *nn.Layer{nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d}[d.rank-1](d.channels)
}

// extras gives the options that all layers with weights take.
func (d drawer) extras(options ...nn.Option) []nn.Option {
	options = append(options, nn.Bias(oneOf(d, "bias", true, false)))
	return append(options, oneOf(d, "fused", nil, []nn.Option{nn.WithReLU()}, []nn.Option{nn.WithBatchNorm()}, []nn.Option{nn.WithBatchNorm(), nn.WithReLU6()})...)
}

func (d drawer) groups() nn.Option { return nn.Groups(oneOf(d, "groups", 1, 2, d.channels)) }

func (d drawer) padMode() nn.PadMode {
	return oneOf(d, "padding", nn.Zeros, nn.Reflect, nn.Replicate, nn.Circular)
}

// halve gives a layer that halves the size, and double one that doubles it.
func (d drawer) halve() nn.Module {
	type pool = func(int, ...nn.Option) *nn.Layer
	window := []nn.Option{nn.Stride(2), nn.Padding(1)}
	switch oneOf(d, "halve", "conv", "max", "average") {
	case "conv":
		return d.conv(d.channels, d.channels, 3, d.extras(append(window, d.groups())...)...)
	case "max":
		return []pool{nn.MaxPool1d, nn.MaxPool2d[int], nn.MaxPool3d[int]}[d.rank-1](3, window...)
	}
	return []pool{nn.AvgPool1d, nn.AvgPool2d[int], nn.AvgPool3d[int]}[d.rank-1](3, append(window, nn.CountPadding(oneOf(d, "count", true, false)))...)
}

func (d drawer) double() nn.Module {
	switch oneOf(d, "double", "transposed", "shuffle", "resize") {
	case "transposed":
		transposed := []func(int, int, int, ...nn.Option) *nn.Layer{nn.ConvTranspose1d, nn.ConvTranspose2d[int], nn.ConvTranspose3d[int]}[d.rank-1]
		return transposed(d.channels, d.channels, oneOf(d, "kernel", 2, 3), d.extras(nn.Stride(2), nn.SamePadding(), d.groups())...)
	case "shuffle":
		return nn.Sequential(d.conv(d.channels, d.channels<<d.rank, 1), nn.PixelShuffle(2))
	}
	return nn.Resize(oneOf(d, "sampling", nn.Nearest, nn.Interpolate, nn.InterpolateCorners), d.each(d.size)...)
}

// squeeze gives one value for each channel, through a linear layer.
func (d drawer) squeeze() nn.Module {
	pool := oneOf(d, "pool",
		[]func() *nn.Layer{nn.GlobalAvgPool1d, nn.GlobalAvgPool2d, nn.GlobalAvgPool3d},
		[]func() *nn.Layer{nn.GlobalMaxPool1d, nn.GlobalMaxPool2d, nn.GlobalMaxPool3d})[d.rank-1]
	return nn.Sequential(pool(), nn.Flatten(), nn.Linear(d.channels, d.channels, d.extras()...), nn.Reshape(append([]int{0, -1}, d.each(1)...)...))
}

// step is a layer that takes the last value, and perhaps joins its result to an earlier one.
type step struct {
	Layer, After nn.Module
	join         func(y, earlier *nn.Value) *nn.Value
	earlier      int
}

var steps = map[string]func(d drawer) step{
	"conv": func(d drawer) step {
		return step{Layer: d.conv(d.channels, d.channels, oneOf(d, "kernel", 3, 1, 2),
			d.extras(nn.SamePadding(), nn.PaddingMode(d.padMode()), nn.Dilation(oneOf(d, "dilation", 1, 2)), d.groups())...)}
	},
	"conv, then norm": func(d drawer) step {
		return step{Layer: nn.Sequential(d.conv(d.channels, d.channels, 3, nn.Padding(1)), d.norm(), nn.ReLU())}
	},
	"norm":  func(d drawer) step { return step{Layer: d.norm()} },
	"prelu": func(d drawer) step { return step{Layer: nn.PReLU(oneOf(d, "slopes", 1, d.channels))} },
	"activation": func(d drawer) step {
		leaky := func() *nn.Layer { return nn.LeakyReLU(0.1) }
		return step{Layer: oneOf(d, "function", nn.ReLU, nn.ReLU6, leaky, nn.HardSwish, nn.HardSigmoid, nn.Sigmoid, nn.SiLU, nn.Tanh, nn.GELU, nn.GELUTanh)()}
	},
	"down and up": func(d drawer) step { return step{Layer: nn.Sequential(d.halve(), d.double())} },
	"shift": func(d drawer) step {
		return step{Layer: nn.Sequential(nn.Pad(d.padMode(), []int{0}, []int{1}), nn.Slice(d.rank+1, 1, nn.End, 1))}
	},
	"transpose": func(d drawer) step {
		return step{Layer: nn.Sequential(nn.Reshape(0, d.size, -1), nn.Transpose(0, 2, 1), nn.Reshape(append([]int{0, d.channels}, d.each(d.size)...)...))}
	},
	"shuffle": func(d drawer) step {
		return step{Layer: nn.Sequential(nn.Reshape(0, 2, d.channels/2, -1), nn.Transpose(0, 2, 1, 3), nn.Reshape(append([]int{0, d.channels}, d.each(d.size)...)...))}
	},
	"conv, then activation": func(d drawer) step {
		return step{Layer: nn.Sequential(d.conv(d.channels, d.channels, 3, nn.Padding(1), d.groups()), oneOf(d, "function", nn.SiLU, nn.HardSwish, nn.GELU)())}
	},
	"norm of a sample": func(d drawer) step { return step{Layer: nn.GroupNorm(oneOf(d, "groups", 1, 2), d.channels)} },
	"on tokens": func(d drawer) step {
		layer := oneOf[nn.Module](d, "layer", nn.Sequential(nn.Linear(d.channels, d.channels), nn.Mish()), nn.MultiheadAttention(d.channels, 2),
			nn.LSTM(d.channels, d.channels/2, nn.Bidirectional()), nn.GRU(d.channels, d.channels))
		return step{Layer: nn.Sequential(nn.Reshape(0, 0, -1), nn.Transpose(0, 2, 1), nn.LayerNorm(d.channels), layer,
			nn.Transpose(0, 2, 1), nn.Reshape(append([]int{0, 0}, d.each(d.size)...)...))}
	},
	"reduce": func(drawer) step {
		return step{Layer: nn.Func(func(x *nn.Value) *nn.Value { return x.Mean(true, 1).Abs().Sqrt() }), join: (*nn.Value).Maximum}
	},
	"add": func(d drawer) step {
		return step{Layer: d.conv(d.channels, d.channels, 1, d.extras()...), join: oneOf(d, "join", (*nn.Value).Add, (*nn.Value).Sub)}
	},
	"gate": func(d drawer) step {
		return step{Layer: nn.Sequential(d.squeeze(), nn.Sigmoid()), join: (*nn.Value).Mul}
	},
	"concat": func(d drawer) step {
		concat := func(y, earlier *nn.Value) *nn.Value { return nn.Concat(1, y, earlier) }
		return step{Layer: nn.Sequential(), join: concat, After: d.conv(2*d.channels, d.channels, 1, d.extras()...)}
	},
}

// network is a random module. Its stem gives every gradient a parameter to reach.
type network struct {
	Stem  nn.Module
	Steps []*step
	Tail  nn.Module
	order []int // a step may be taken twice
}

func (n *network) Forward(x *nn.Value) *nn.Value {
	values := []*nn.Value{x, x.Apply(n.Stem)}
	for _, i := range n.order {
		s := n.Steps[i]
		y := values[len(values)-1].Apply(s.Layer)
		if s.join != nil {
			y = s.join(y, values[s.earlier%len(values)])
		}
		if s.After != nil {
			y = y.Apply(s.After)
		}
		values = append(values, y)
	}
	return values[len(values)-1].Apply(n.Tail)
}

// drawNetwork gives a network and the shape of its input and its output.
func drawNetwork(t *rapid.T) (*network, []int) {
	d := drawer{T: t, size: 4}
	d.rank, d.channels = oneOf(d, "rank", 1, 2, 3), oneOf(d, "channels", 4, 6, 18)
	n := &network{Stem: d.conv(d.channels, d.channels, 1)}
	n.Tail = oneOf[nn.Module](d, "tail", nn.Sequential(), nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(-1))
	for i := range rapid.IntRange(1, 6).Draw(t, "steps") {
		s := steps[oneOf(d, "step", slices.Sorted(maps.Keys(steps))...)](d)
		s.earlier = rapid.IntRange(0, i+1).Draw(t, "earlier")
		n.Steps, n.order = append(n.Steps, &s), append(n.order, i)
	}
	if oneOf(d, "repeat", false, true) {
		n.order = append(n.order, oneOf(d, "again", n.order...))
	}
	return initialized(n), append([]int{8, d.channels}, d.each(d.size)...)
}

// uneven gives noise whose channels differ in size.
func uneven(seed uint64, shape ...int) *tensor.Dense {
	x := noise(seed, shape...)
	for i := range x.Float32s() {
		x.Float32s()[i] *= []float32{1, 0.1, 3}[i/graph.Elements(shape[2:])%shape[1]%3]
	}
	return x
}

func sameBits(t *rapid.T, want []uint32, got []float32, context ...any) {
	if !slices.Equal(want, bits(got)) {
		t.Fatalf("the bits differ: %s", fmt.Sprintln(context...))
	}
}

func TestRandomNetworksKeepTheirBitsAtEveryWidth(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		module, shape := drawNetwork(r)
		set, unseen := must(data.FromTensors(uneven(1, shape...), noise(2, shape...))), uneven(3, shape...)
		d := drawer{T: r}
		config := prepare.Config{
			Weights:     prepare.Quantizer{PerChannel: new(oneOf(d, "weights per channel", true, false))},
			Activations: prepare.Quantizer{PerChannel: oneOf(d, "activations per channel", nil, new(true), new(false))},
		}
		floats, calibrates := oneOf(d, "in float", nil, nil, []string{"stem"}), oneOf(d, "calibrates", true, false)
		for _, name := range floats {
			config.Layers = append(config.Layers, prepare.Rule{Name: name, Float: new(true)})
		}
		edges, distills := oneOf(d, "bits of the edges", 2, 8), oneOf(d, "distills", false, true)
		for width := 2; width <= 8; width++ {
			if config.EdgeBits, config.MaxSize = edges, 0; width == 7 {
				config.MaxSize = 1 << 20
			}
			prepared, err := qat.Prepare(module, qat.Config(config), qat.WeightBits(width), qat.ActivationBits(width))
			require.NoError(r, err)
			if calibrates {
				require.NoError(r, qat.Calibrate(t.Context(), prepared, set, qat.Promote(false)))
			}
			samples, teacher := set, qat.Option{}
			if distills {
				samples, teacher = must(data.FromTensors(uneven(1, shape...), nil)), qat.Distill(module)
			}
			require.NoError(r, qat.Train(t.Context(), prepared, samples, teacher, qat.KeepLast(), qat.Batch(4), qat.Threads(1)))
			converted := must(qat.Convert(prepared, qat.Force()))
			about := fmt.Sprintf("%d bits\n%s", width, converted)
			require.Equal(r, floats, floatLayers(converted), about)
			if !slices.ContainsFunc(converted.Graph().Nodes, func(n *graph.Node) bool { return n.Codes != nil }) {
				r.Skip("a model that is all float agrees only to rounding")
			}

			trainer := must(train.New(prepared.Graph().Clone(), train.Options{Threads: 1}))
			want := bits(must(trainer.Forward(train.Only(unseen))).Only().Float32s())
			must(trainer.Backward(train.Only(unseen), train.Only(unseen)))
			sameBits(r, want, trainer.Outputs().Only().Float32s(), "training", about)
			sameBits(r, want, must(converted.Run(t.Context(), unseen)).Float32s(), "converted", about)
			for i, isa := range kerneltest.ISAs(t) {
				if width != 4 && width != 8 && i > 0 {
					break
				}
				served := must(infer.FromBytes(file(converted), infer.ISA(isa.String()), infer.Threads(1+width%3)))
				sameBits(r, want, must(served.Run(infer.Tensor{Shape: shape, Floats: unseen.Float32s()})).Floats, isa, about)
			}
			checkpoint := must(modelfile.Decode(file(prepared)))
			require.Equal(r, file(converted), file(must(qat.Convert(checkpoint))), about)
		}
	})
}

func TestRandomNetworksStayCloseToFloatAtEightBits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		module, shape := drawNetwork(r)
		x := uneven(1, shape...)
		prepared := must(qat.Prepare(module))
		require.NoError(r, qat.Calibrate(t.Context(), prepared, must(data.FromTensors(x, nil))))
		converted := must(qat.Convert(prepared))
		want, got := must(nn.Run(module, x))[0], must(converted.Run(t.Context(), x))
		require.Greater(r, decibels(want.Float32s(), got.Float32s()), 20.0, converted)

		exported, err := onnx.Encode(converted.Graph())
		require.NoError(r, err, converted)
		imported, err := onnx.Decode(exported)
		require.NoError(r, err, converted)
		again := must(must(infer.New(imported)).Run(infer.Tensor{Shape: shape, Floats: x.Float32s()}))
		sameBits(r, bits(got.Float32s()), again.Floats, converted, "after ONNX\n", imported)
	})
}
