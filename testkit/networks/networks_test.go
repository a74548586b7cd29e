package networks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/testkit/networks"
	"github.com/qatkit/qatkit/testkit/reference"
)

func TestNetworksHaveTheirKnownSizesAndPaths(t *testing.T) {
	for name, c := range map[string]struct {
		model         nn.Module
		input, output []int
		trainable     int // torchvision's count, for the two that it has
		nodes         []string
	}{
		"digits": {networks.Digits(), []int{2, 1, 28, 28}, []int{2, 10}, 160 + 32 + 4640 + 64 + 15690, []string{"0", "4.bn.weight", "7.weight"}},
		"resnet18": {
			networks.ResNet18(1000), []int{1, 3, 224, 224}, []int{1, 1000}, 11_689_512,
			[]string{"layer1.0.conv1", "layer2.0.downsample.1.running_var", "layer4.1.add", "layer4.1.relu@2", "fc.bias"},
		},
		"mobilenetv2": {
			networks.MobileNetV2(1000), []int{1, 3, 224, 224}, []int{1, 1000}, 3_504_872,
			[]string{"features.1.conv.1.weight", "features.3.add", "features.18.1.bias", "classifier.1"},
		},
		"unet3d": {
			networks.UNet3d(1, 3, 1), []int{1, 1, 4, 8, 12}, []int{1, 3, 4, 8, 12},
			27*(1+1+2+4+8+16+8+4+2+1) + 2*(2+4+8+4+2) + (64 + 2 + 4) + (16 + 1 + 2) + 6,
			[]string{"body.concat", "body.below.concat", "body.below.up.0.weight"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, err := nn.Trace(c.model, nn.Input("x", c.input...))
			require.NoError(t, err)
			shapes, err := g.Shapes(nil)
			require.NoError(t, err)
			assert.Equal(t, c.output, shapes[g.Outputs[0].Node])
			trainable := 0
			for _, n := range g.Nodes {
				if n.Trainable {
					trainable += graph.Elements(n.Value.Shape)
				}
			}
			assert.Equal(t, c.trainable, trainable)
			for _, node := range c.nodes {
				assert.NotNil(t, g.Find(node), node)
			}
		})
	}
}

func TestLazyAndConvertedNetworksAgree(t *testing.T) {
	for name, c := range map[string]struct {
		model nn.Module
		input []int
	}{
		"digits": {networks.Digits(), []int{2, 1, 28, 28}},
		"unet3d": {networks.UNet3d(1, 3, 4), []int{1, 1, 4, 4, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, nn.Initialize(c.model, 1))
			x := make([]float32, graph.Elements(c.input))
			for i := range x {
				x[i] = float32(i*i%17 - 8)
			}
			lazy, err := nn.Run(c.model, tensor.New(tensor.WithShape(c.input...), tensor.WithBacking(x)))
			require.NoError(t, err)

			g, err := nn.Trace(c.model)
			require.NoError(t, err)
			g, err = convert.Graph(g, convert.Options{})
			require.NoError(t, err)
			want, err := reference.Run(g, map[string]reference.Value{"x": reference.Of(x, c.input...)})
			require.NoError(t, err)
			testkit.Close(t, want["y"].Floats(), lazy[0].Float32s(), 1e-5)
		})
	}
}
