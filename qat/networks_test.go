package qat_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit/networks"
	"github.com/qatkit/qatkit/train"
)

func TestNetworksTrainAndConvertWithNoLayerInFloat(t *testing.T) {
	for name, c := range map[string]struct {
		model         nn.Module
		input, labels []int
		layers        int
	}{
		"resnet18":    {networks.ResNet18(10), []int{2, 3, 32, 32}, []int{2}, 21},
		"mobilenetv2": {networks.MobileNetV2(10), []int{2, 3, 32, 32}, []int{2}, 53},
		"unet3d":      {networks.UNet3d(1, 3, 4), []int{2, 1, 4, 8, 8}, []int{2, 4, 8, 8}, 13},
	} {
		t.Run(name, func(t *testing.T) {
			x, labels := noise(1, c.input...), dense(make([]int, graph.Elements(c.labels)), c.labels...)
			float := must(qat.Trace(initialized(c.model)))
			prepared := must(qat.Prepare(float))
			require.NoError(t, qat.Train(t.Context(), prepared, must(data.FromTensors(x, labels)), qat.Batch(2)))
			first := firstWeight(float.Graph())
			assert.NotEqual(t, first.Value.Floats, prepared.Graph().Find(first.Name).Value.Floats, "the gradient did not reach the first layer")

			converted := must(qat.Convert(prepared))
			assert.Empty(t, floatLayers(converted))
			layers := 0
			for _, n := range converted.Graph().Nodes {
				if n.Op.Weighted() && n.Inputs[graph.SlotWeight].Value.DType == graph.I8 {
					layers++
				}
			}
			assert.Equal(t, c.layers, layers)

			trained := must(must(train.New(prepared.Graph(), train.Options{})).Forward(train.Only(x))).Only()
			assert.Equal(t, bits(trained.Float32s()), bits(must(converted.Run(t.Context(), x)).Float32s()))
		})
	}
}

func firstWeight(g *graph.Graph) *graph.Node {
	return g.Users()[g.Inputs()[0]][0].Inputs[graph.SlotWeight]
}

func TestResNet18WithFourBitWeightsIsSevenTimesSmaller(t *testing.T) {
	float := must(qat.Trace(initialized(networks.ResNet18(1000))))
	quick := prepare.Config{Weights: prepare.Quantizer{Observer: observers.MinMax}} // the observer has no bearing on the size
	prepared := must(qat.Prepare(float, qat.WeightBits(4), qat.Config(quick)))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, must(data.FromTensors(noise(1, 1, 3, 32, 32), nil))))
	large, small := len(file(must(qat.Convert(float)))), len(file(must(qat.Convert(prepared))))
	t.Logf("%d bytes in float and %d at 4 bits", large, small)
	assert.GreaterOrEqual(t, large, 7*small)
}
