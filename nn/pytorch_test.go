package nn_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit/reference"
)

// fillPattern is the function pattern of testdata/record.py.
func fillPattern(name string, values []float32) {
	offset := 0
	for _, b := range []byte(name) {
		offset += int(b)
	}
	for i := range values {
		values[i] = float32((i*i*7+i*37+offset)%257-128) / 64
		if strings.HasSuffix(name, "running_var") {
			values[i] = max(values[i], -values[i]) + 0.25
		}
	}
}

type sized func(in, out, kernel int, options ...nn.Option) *nn.Layer

// family is the constructors of one spatial rank.
type family struct {
	conv, transposed, convBnReLU, convBn, convReLU sized
	norm, maxPool, avgPool                         func(int, ...nn.Option) *nn.Layer
	globalAvg, globalMax                           func() *nn.Layer
}

var families = []family{
	{
		nn.Conv1d, nn.ConvTranspose1d, fused.ConvBnReLU1d, fused.ConvBn1d, fused.ConvReLU1d,
		nn.BatchNorm1d, nn.MaxPool1d, nn.AvgPool1d, nn.GlobalAvgPool1d, nn.GlobalMaxPool1d,
	},
	{
		nn.Conv2d[int], nn.ConvTranspose2d[int], fused.ConvBnReLU2d[int], fused.ConvBn2d[int], fused.ConvReLU2d[int],
		nn.BatchNorm2d, nn.MaxPool2d[int], nn.AvgPool2d[int], nn.GlobalAvgPool2d, nn.GlobalMaxPool2d,
	},
	{
		nn.Conv3d[int], nn.ConvTranspose3d[int], fused.ConvBnReLU3d[int], fused.ConvBn3d[int], fused.ConvReLU3d[int],
		nn.BatchNorm3d, nn.MaxPool3d[int], nn.AvgPool3d[int], nn.GlobalAvgPool3d, nn.GlobalMaxPool3d,
	},
}

func spatialCases(rank int) map[string]nn.Module {
	f, last := families[rank-1], func(list ...int) []int { return list[3-rank:] }
	return map[string]nn.Module{
		"conv":                f.conv(2, 3, 3),
		"conv_strided":        f.conv(2, 4, 2, nn.Stride(2), nn.Padding(1), nn.Dilation(2), nn.Groups(2), nn.Bias(false)),
		"conv_same":           f.conv(2, 1, 2, nn.SamePadding(), nn.Dilation(3)),
		"conv_same_reflect":   f.conv(2, 1, 4, nn.SamePadding(), nn.PaddingMode(nn.Reflect)),
		"conv_uneven":         f.conv(2, 1, 3, nn.Stride(2), nn.UnevenPadding(last(2, 0, 1), last(1, 2, 0))),
		"conv_reflect":        f.conv(2, 1, 3, nn.Stride(2), nn.Padding(2), nn.PaddingMode(nn.Reflect)),
		"conv_replicate":      f.conv(2, 1, 3, nn.Stride(2), nn.Padding(2), nn.PaddingMode(nn.Replicate)),
		"conv_circular":       f.conv(2, 1, 3, nn.Stride(2), nn.Padding(2), nn.PaddingMode(nn.Circular)),
		"transposed":          f.transposed(2, 1, 2),
		"transposed_strided":  f.transposed(2, 4, 2, nn.Stride(2), nn.Padding(2), nn.OutputPadding(1), nn.Groups(2), nn.Bias(false)),
		"batch_norm":          f.norm(2, nn.Epsilon(0.1)),
		"conv_bn_relu":        f.convBnReLU(2, 3, 3, nn.Stride(2), nn.Padding(1), nn.PaddingMode(nn.Circular), nn.Epsilon(0.1)),
		"conv_bn":             f.convBn(2, 3, 3, nn.Bias(false)),
		"conv_relu":           f.convReLU(2, 3, 3),
		"max_pool":            f.maxPool(2),
		"max_pool_ceil":       f.maxPool(2, nn.Stride(2), nn.Padding(1), nn.Dilation(2), nn.CeilMode()),
		"avg_pool_ceil":       f.avgPool(3, nn.Stride(2), nn.Padding(1), nn.CeilMode()),
		"avg_pool_uncounted":  f.avgPool(3, nn.Stride(2), nn.Padding(1), nn.CountPadding(false)),
		"global_avg_pool":     f.globalAvg(),
		"global_max_pool":     f.globalMax(),
		"nearest":             nn.Upsample(nn.Nearest, 1.5),
		"interpolate":         nn.Upsample(nn.Interpolate, 2),
		"interpolate_corners": nn.Resize(nn.InterpolateCorners, last(3, 1, 4)...),
	}
}

type excite struct{ conv, gate *nn.Layer }

func (e *excite) Forward(x *nn.Value) *nn.Value {
	c := e.conv.Forward(x)
	gate := c.Apply(nn.GlobalAvgPool2d(), nn.Flatten(), e.gate, nn.Sigmoid()).Reshape(0, 0, 1, 1)
	return e.conv.Forward(c.ReLU().Mul(gate)).Add(c)
}

// called is a layer that is called in a way of its own, and adds nothing to its paths.
type called[L any] struct {
	Layer L `nn:"-"`
	nn.Module
	call func(L, *nn.Value) *nn.Value
}

func (c *called[L]) Forward(x *nn.Value) *nn.Value { return c.call(c.Layer, x) }

func calling[L nn.Module](layer L, call func(L, *nn.Value) *nn.Value) nn.Module {
	return &called[L]{layer, layer, call}
}

func sequenceCases() map[string]nn.Module {
	one, quarter := nn.Scalar(1), nn.Scalar(0.25)
	return map[string]nn.Module{
		"linear_of_tokens":       nn.Linear(4, 5),
		"layer_norm":             nn.LayerNorm(4),
		"layer_norm_of_two_axes": nn.LayerNorm([]int{3, 4}, nn.Epsilon(0.1), nn.Affine(false)),
		"group_norm":             nn.GroupNorm(1, 3),
		"instance_norm":          nn.InstanceNorm1d(3),
		"embedding":              calling(nn.Embedding(4, 2), func(l *nn.Layer, x *nn.Value) *nn.Value { return l.Forward(x.ArgMax(false, 2)) }),
		"lstm":                   nn.LSTM(4, 3, nn.Layers(2), nn.Bidirectional()),
		"gru":                    nn.GRU(4, 3, nn.Layers(2), nn.Bias(false)),
		"lstm_from_state": calling(nn.LSTM(4, 2, nn.Bidirectional()), func(l *nn.Recurrent, x *nn.Value) *nn.Value {
			y, last := l.From(x, x.Slice(1, 0, 2).Slice(2, 0, 2), x.Slice(1, 1, 3).Slice(2, 2, 4))
			return nn.Concat(1, y.Reshape(0, -1), last[0].Reshape(0, -1), last[1].Reshape(0, -1))
		}),
		"attention": calling(nn.MultiheadAttention(4, 2), func(l *nn.Attention, x *nn.Value) *nn.Value { return l.Forward(x.Mul(quarter)) }),
		"cross_attention": calling(nn.MultiheadAttention(4, 2), func(l *nn.Attention, x *nn.Value) *nn.Value {
			return l.Attend(x.Slice(1, 0, 2).Mul(quarter), x.Mul(quarter), x.ReLU(), x.Slice(0, 0, 1).Slice(1, 0, 2).Slice(2, 0, 3))
		}),
		"elu":             nn.ELU(0.5),
		"softplus":        nn.Softplus(),
		"mish":            nn.Mish(),
		"pixel_unshuffle": nn.PixelUnshuffle(2),
		"functions": nn.Func(func(x *nn.Value) *nn.Value {
			return x.Abs().Add(one).Sqrt().Log().Add(x.Sin().Mul(x.Cos().Erf())).Add(x.Abs().Add(one).Reciprocal().Pow(x))
		}),
		"comparisons": nn.Func(func(x *nn.Value) *nn.Value {
			return nn.Where(x.Less(nn.Scalar(0.5)), x.Minimum(x.Mul(x)), x.Maximum(x.Mul(x))).Add(x.LessOrEqual(one)).Add(x.Equal(x.Max(true, 1)).Not())
		}),
		"reductions": nn.Func(func(x *nn.Value) *nn.Value {
			return x.Sum(true, 1).Add(x.Min(true, 2)).Add(x.Norm(true, 1, 2)).CumSum(2).Mean(false, 1).Expand(3, 1, 1)
		}),
	}
}

func recordedCases() map[string]nn.Module {
	widened := func(activation nn.Module) nn.Func {
		return func(x *nn.Value) *nn.Value { return x.Mul(nn.Scalar(4)).Apply(activation) }
	}
	cases := map[string]nn.Module{
		"conv_rectangular": nn.Conv2d(2, 2, [2]int{1, 3}, nn.Stride(2, 1), nn.Padding(0, 1)),
		"pool_rectangular": nn.MaxPool2d([2]int{3, 1}),
		"prelu":            nn.PReLU(2),
		"prelu_shared":     nn.PReLU(1),
		"dropout":          nn.Dropout(0.5),
		"softmax":          nn.Softmax(1),
		"log_softmax":      nn.LogSoftmax(-1),
		"flatten":          nn.Flatten(),
		"flatten_from":     nn.FlattenFrom(2),
		"reshape":          nn.Reshape(0, 3, -1),
		"transpose":        nn.Func(func(x *nn.Value) *nn.Value { return x.Transpose(0, 2, 3, 1) }),
		"slice":            nn.Func(func(x *nn.Value) *nn.Value { return x.Slice(1, 1, nn.End).Slice(-1, -3, -1) }),
		"slice_backward":   nn.Slice(3, -1, -nn.End, -2),
		"concat":           nn.Func(func(x *nn.Value) *nn.Value { return nn.Concat(2, x, x.Slice(2, 0, 1).ReLU()) }),
		"arithmetic": nn.Func(func(x *nn.Value) *nn.Value {
			return x.Sub(x.Slice(1, 0, 1)).Div(x.Mul(x).Add(nn.Scalar(0.5)))
		}),
		"pad_constant":        nn.ConstantPad(1.5, []int{0, 1}, []int{2, -1}),
		"pad_reflect":         nn.Pad(nn.Reflect, []int{0, 2}, []int{1, 0}),
		"upsample_axes":       nn.Upsample(nn.Nearest, 1, 2),
		"excite":              &excite{nn.Conv2d(2, 2, 3, nn.Padding(1)), nn.Linear(2, 2)},
		"relu":                widened(nn.ReLU()),
		"relu6":               widened(nn.ReLU6()),
		"clamp":               widened(nn.Clamp(-1, 2)),
		"leaky_relu":          widened(nn.LeakyReLU(0.2)),
		"hard_sigmoid":        widened(nn.HardSigmoid()),
		"hard_swish":          widened(nn.HardSwish()),
		"sigmoid":             widened(nn.Sigmoid()),
		"gelu":                widened(nn.GELU()),
		"gelu_tanh":           widened(nn.GELUTanh()),
		"silu":                widened(nn.SiLU()),
		"tanh":                widened(nn.Tanh()),
		"exp":                 nn.Exp(),
		"transposed_bn":       nn.ConvTranspose1d(4, 6, 3, nn.Dilation(2), nn.Groups(2), nn.WithBatchNorm()),
		"pixel_shuffle":       nn.PixelShuffle(2),
		"linear":              nn.Linear(5, 4),
		"linear_unbiased":     nn.Linear(5, 4, nn.Bias(false)),
		"linear_bn":           fused.LinearBn(5, 4),
		"linear_relu":         fused.LinearReLU(5, 4),
		"linear_bn_relu":      fused.LinearBnReLU(5, 4),
		"batch_norm_features": nn.BatchNorm1d(5),
	}
	maps.Copy(cases, sequenceCases())
	for i, suffix := range []string{"_1d", "_2d", "_3d"} {
		for name, module := range spatialCases(i + 1) {
			cases[name+suffix] = module
		}
	}
	return cases
}

func TestEveryLayerMatchesPyTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/pytorch.json")
	require.NoError(t, err)
	var records map[string]struct {
		Input, Shape []int
		Values       []float64
	}
	require.NoError(t, json.Unmarshal(text, &records))
	cases := recordedCases()
	require.Equal(t, slices.Sorted(maps.Keys(records)), slices.Sorted(maps.Keys(cases)))

	for name, model := range cases {
		t.Run(name, func(t *testing.T) {
			want := records[name]
			parameters, err := nn.Parameters(model)
			require.NoError(t, err)
			for path, p := range parameters {
				fillPattern(path, p.Float32s())
			}
			x := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(want.Input...))
			fillPattern("x", x.Float32s())
			matches := func(t *testing.T, shape []int, values []float32) {
				t.Helper()
				require.Equal(t, want.Shape, shape)
				for i, v := range want.Values {
					assert.InDelta(t, v, values[i], 1e-5*max(1, math.Abs(v)), "element %d", i)
				}
			}

			t.Run("lazy", func(t *testing.T) {
				y, err := nn.Run(model, x)
				require.NoError(t, err)
				matches(t, y[0].Shape(), y[0].Float32s())
			})
			t.Run("traced", func(t *testing.T) {
				g, err := nn.Trace(model, nn.Input("x", want.Input...))
				require.NoError(t, err)
				shape, values := runTraced(t, g, x)
				matches(t, shape, values)
			})
		})
	}
}

func runTraced(t *testing.T, g *graph.Graph, x *tensor.Dense) ([]int, []float32) {
	t.Helper()
	converted, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	outputs, err := reference.Run(converted, map[string]reference.Value{"x": reference.Of(x.Float32s(), x.Shape()...)})
	require.NoError(t, err)
	return outputs["y"].Shape, outputs["y"].Floats()
}

// PyTorch leaves an axis alone if the factor keeps its size.
func TestUpsamplingToTheSameSizeIsACopy(t *testing.T) {
	x := tensor.New(tensor.WithShape(1, 1, 10, 7), tensor.WithBacking(tensor.Range(tensor.Float32, 0, 70)))
	for _, sampling := range []nn.Sampling{nn.Interpolate, nn.Nearest} {
		y, err := nn.FromTensor(x).Apply(nn.Upsample(sampling, 1.05)).Tensor()
		require.NoError(t, err)
		require.Equal(t, x.Data(), y.Data())
	}
}
