package fused_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

func TestModulesAreTheirPartsInOne(t *testing.T) {
	for _, c := range []struct {
		name, quantized string
		layer           *nn.Layer
		parts           []nn.Module
		rank            int
	}{
		{"ConvBnReLU1d", "QuantizedConvReLU1d", fused.ConvBnReLU1d(2, 3, 2), []nn.Module{nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.ReLU()}, 1},
		{"ConvBnReLU2d", "QuantizedConvReLU2d", fused.ConvBnReLU2d(2, 3, 2), []nn.Module{nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.ReLU()}, 2},
		{"ConvBnReLU3d", "QuantizedConvReLU3d", fused.ConvBnReLU3d(2, 3, 2), []nn.Module{nn.Conv3d(2, 3, 2), nn.BatchNorm3d(3), nn.ReLU()}, 3},
		{"ConvBn1d", "QuantizedConv1d", fused.ConvBn1d(2, 3, 2), []nn.Module{nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3)}, 1},
		{"ConvBn2d", "QuantizedConv2d", fused.ConvBn2d(2, 3, 2), []nn.Module{nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)}, 2},
		{"ConvBn3d", "QuantizedConv3d", fused.ConvBn3d(2, 3, 2), []nn.Module{nn.Conv3d(2, 3, 2), nn.BatchNorm3d(3)}, 3},
		{"ConvReLU1d", "QuantizedConvReLU1d", fused.ConvReLU1d(2, 3, 2), []nn.Module{nn.Conv1d(2, 3, 2), nn.ReLU()}, 1},
		{"ConvReLU2d", "QuantizedConvReLU2d", fused.ConvReLU2d(2, 3, 2), []nn.Module{nn.Conv2d(2, 3, 2), nn.ReLU()}, 2},
		{"ConvReLU3d", "QuantizedConvReLU3d", fused.ConvReLU3d(2, 3, 2), []nn.Module{nn.Conv3d(2, 3, 2), nn.ReLU()}, 3},
		{"LinearBnReLU", "QuantizedLinearReLU", fused.LinearBnReLU(2, 3), []nn.Module{nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU()}, 0},
		{"LinearBn", "QuantizedLinear", fused.LinearBn(2, 3), []nn.Module{nn.Linear(2, 3), nn.BatchNorm1d(3)}, 0},
		{"LinearReLU", "QuantizedLinearReLU", fused.LinearReLU(2, 3), []nn.Module{nn.Linear(2, 3), nn.ReLU()}, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			shape := append([]int{8, 2}, slices.Repeat([]int{3}, c.rank)...)
			values := make([]float32, graph.Elements(shape))
			for i := range values {
				values[i] = float32(4 * math.Sin(float64(i*i)))
			}
			x := tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
			require.NoError(t, nn.Initialize(c.layer, 1))
			first := c.parts[0].(*nn.Layer)
			if first.Weight, first.Bias = c.layer.Weight, c.layer.Bias; c.layer.BN != nil {
				c.parts[1] = c.layer.BN
			}
			want, err := nn.Run(nn.Sequential(c.parts...), x)
			require.NoError(t, err)
			got, err := nn.Run(c.layer, x)
			require.NoError(t, err)
			testkit.Close(t, want[0].Float32s(), got[0].Float32s(), 1e-5)

			prepared, err := qat.Prepare(nn.Sequential(c.layer, nn.Flatten(), nn.Linear(3<<c.rank, 2)))
			require.NoError(t, err)
			require.Regexp(t, `\n0 +`+c.name+`\(x.observer\) +w8\n0.observer +FakeQuantize\(0\) +a8 no scale yet`, prepared.String())
			set, err := data.FromTensors(x, nil)
			require.NoError(t, err)
			require.NoError(t, qat.Calibrate(t.Context(), prepared, set))
			converted, err := qat.Convert(prepared)
			require.NoError(t, err)
			require.Regexp(t, `\n0 +`+c.quantized+`\(x.observer\) +1x3[x2]* +w8 a8 scale [\d.]+`, converted.String())
		})
	}
}
