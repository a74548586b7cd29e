package convert_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit/reference"
)

func TestModuleAloneGivesTheBitsOfTheModel(t *testing.T) {
	for name, c := range map[string]struct {
		layer nn.Module
		build func(*graph.Graph, string) (*convert.Module, error)
		rank  int
	}{
		"ConvReLU1d": {fused.ConvBnReLU1d(2, 4, 3, nn.Stride(2)), convert.ConvReLU1d, 1},
		"ConvReLU2d": {fused.ConvBnReLU2d(2, 4, 3, nn.Padding(1), nn.Groups(2)), convert.ConvReLU2d, 2},
		"ConvReLU3d": {fused.ConvReLU3d(2, 4, 3, nn.Padding(1), nn.PaddingMode(graph.Circular)), convert.ConvReLU3d, 3},
		"LinearReLU": {fused.LinearReLU(2, 4), convert.LinearReLU, 0},
		"Conv1d":     {nn.Conv1d(2, 4, 2, nn.SamePadding(), nn.PaddingMode(graph.Reflect)), convert.Conv1d, 1},
		"Conv2d":     {nn.ConvTranspose2d(2, 4, 2, nn.Stride(2)), convert.Conv2d, 2},
		"Conv3d":     {fused.ConvBn3d(2, 4, 1), convert.Conv3d, 3},
		"Linear":     {nn.Linear(2, 4), convert.Linear, 0},
	} {
		t.Run(name, func(t *testing.T) {
			shape := append([]int{3, 2}, slices.Repeat([]int{5}, c.rank)...)
			x := convert.Input{Shape: shape, Floats: newBuilder().noise(0, 1, graph.Elements(shape))}
			quantize := func(model nn.Module) *graph.Graph {
				g, err := nn.Trace(model)
				require.NoError(t, err)
				return calibrated(t, g, prepare.Config{}, x)
			}

			alone := quantize(c.layer)
			m, err := c.build(alone, "")
			require.NoError(t, err)
			y, _, err := m.Run(x.Floats, shape...)
			require.NoError(t, err)
			assert.Equal(t, run(t, alone, x), y)
			_, _, err = m.RunCodes(make([]uint8, len(x.Floats)), shape...)
			require.ErrorContains(t, err, "gives floats")
			_, _, err = m.Run(x.Floats, append(slices.Clone(shape), 1)...)
			require.ErrorContains(t, err, []string{"(N, 2)", "(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"}[c.rank])

			inner := quantize(nn.Sequential(c.layer, nn.Reshape(-1, 1), nn.Linear(1, 1)))
			m, err = c.build(inner, "0")
			require.NoError(t, err)
			values, err := reference.Trace(converted(t, inner, convert.Options{}), map[string]reference.Value{
				inner.Inputs()[0].Name: reference.Of(x.Floats, shape...),
			})
			require.NoError(t, err)
			codes := make([]uint8, len(x.Floats))
			for i, v := range x.Floats {
				codes[i] = m.Input().Quantize(v)
			}
			codes, yShape, err := m.RunCodes(codes, shape...)
			require.NoError(t, err)
			assert.Equal(t, values["0"], reference.Of(codes, yShape...))
			y, _, err = m.Run(x.Floats, shape...)
			require.NoError(t, err)
			out, has := m.Output()
			require.True(t, has)
			for i, code := range codes {
				require.InDelta(t, out.Dequantize(code), y[i], 0)
			}
			again, err := c.build(converted(t, inner, convert.Options{}), "0")
			require.NoError(t, err)
			same, _, err := again.Run(x.Floats, shape...)
			require.NoError(t, err)
			assert.Equal(t, y, same, "from the converted model")
			assert.Len(t, m.Bias(), 4)
			assert.Len(t, m.Weight().Scales, 4)
		})
	}
}

func TestModuleWithAScaleForEachChannelStillTakesCodes(t *testing.T) {
	b := newBuilder()
	g := b.done(b.conv(b.relu(b.conv(b.input(), b.weights(4, 2, 3))), b.weights(1, 4, 1)))
	x := convert.Input{Shape: []int{2, 2, 500}, Floats: b.noise(0, 1, 2000)}
	m, err := convert.ConvReLU1d(calibrated(t, g, prepare.Config{Activations: prepare.Quantizer{PerChannel: new(true)}}, x), "conv")
	require.NoError(t, err)
	var codes []uint8
	for _, v := range x.Floats {
		codes = append(codes, m.Input().Quantize(v))
	}
	codes, _, err = m.RunCodes(codes, x.Shape...)
	require.NoError(t, err)
	want, _, err := m.Run(x.Floats, x.Shape...)
	require.NoError(t, err)
	out, _ := m.Output()
	var got []float32
	for _, code := range codes {
		got = append(got, out.Dequantize(code))
	}
	assert.Greater(t, decibels(want, got), 28.0)
}

func TestModuleThatPadsReportsTheShapeGiven(t *testing.T) {
	g, err := nn.Trace(nn.Sequential(fused.ConvReLU2d(2, 4, 3, nn.Padding(1), nn.PaddingMode(nn.Reflect)), nn.Conv2d(4, 1, 1)))
	require.NoError(t, err)
	x := convert.Input{Shape: []int{1, 2, 5, 5}, Floats: newBuilder().noise(0, 1, 50)}
	m, err := convert.ConvReLU2d(calibrated(t, g, prepare.Config{}, x), "0")
	require.NoError(t, err)
	for _, shape := range [][]int{{2, 5, 5}, {10, 5}, {50}, {1, 1, 2, 5, 5}, {2, 1, 5, 5}} {
		_, _, err = m.Run(x.Floats, shape...)
		require.ErrorContains(t, err, fmt.Sprint(shape))
		assert.NotContains(t, err.Error(), "7]", "that is the padded shape")
		_, _, err = m.RunCodes(make([]uint8, 50), shape...)
		require.ErrorContains(t, err, fmt.Sprint(shape))
		assert.NotContains(t, err.Error(), "7]", "that is the padded shape")
	}
}

func TestModuleErrors(t *testing.T) {
	g, x := classifier()
	q := calibrated(t, g, prepare.Config{}, x)
	_, err := convert.ConvReLU1d(q, "conv")
	require.ErrorContains(t, err, "it is a ConvReLU2d, not a ConvReLU1d")
	_, err = convert.ConvReLU2d(q, "")
	require.ErrorContains(t, err, `quantized layers ["conv" "conv@2"`)
	_, err = convert.ConvReLU2d(g, "conv")
	require.ErrorContains(t, err, "give a prepared or a converted one")
	_, err = convert.ConvReLU2d(prepared(t, g, prepare.Config{}), "conv")
	require.ErrorContains(t, err, "calibrate or train")
}
