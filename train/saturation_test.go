package train_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// saturationReference is what testdata/saturation.py records.
type saturationReference struct {
	Clips map[string]map[string]struct {
		Bias, Gradient []float32
		Loss           float64
	}
	Sigmoids []struct {
		Logit, Target  float32
		Loss, Gradient float64
	}
}

func readSaturation(t *testing.T) (r saturationReference) {
	readJSON(t, "saturation.json", &r)
	return r
}

var clips = map[string]func() *nn.Layer{
	"clamp(0, 1)":  func() *nn.Layer { return nn.Clamp(0, 1) },
	"clamp(-1, 0)": func() *nn.Layer { return nn.Clamp(-1, 0) },
	"clamp(max=0)": func() *nn.Layer { return nn.Clamp(float32(math.Inf(-1)), 0) },
	"relu":         nn.ReLU,
	"relu6":        nn.ReLU6,
}

// clipped has a clip between two layers, of which the first gives its bias.
func clipped(clip nn.Module, bias []float32) *graph.Graph {
	first, second := nn.Linear(3, 6), nn.Linear(6, 2, nn.Bias(false))
	clear(first.Weight.Tensor().Float32s())
	copy(first.Bias.Tensor().Float32s(), bias)
	copy(second.Weight.Tensor().Float32s(), wave([]int{2, 6}, 0, 1))
	return must(nn.Trace(nn.Sequential(first, clip, second), nn.Input("x", 4, 3)))
}

func TestClipsHavePyTorchsGradientAtTheirBounds(t *testing.T) {
	for name, clip := range clips {
		for _, start := range []string{"zeros", "bounds"} {
			t.Run(name+", "+start, func(t *testing.T) {
				want := readSaturation(t).Clips[name][start]
				tr := trainer(clipped(clip(), want.Bias), train.Options{Rate: 0.1})
				require.InEpsilon(t, want.Loss, must(tr.Backward(train.Only(waveTensor(2, 4, 3)), train.Only(waveTensor(1, 4, 2)))), 1e-6)
				requireClose(t, want.Gradient, must(tr.Gradient("0.bias")).Float32s(), 1e-5, "gradient")
			})
		}
	}
}

func TestQuantizedClipsHavePyTorchsGradientAfterALayerOfZeros(t *testing.T) {
	x := waveTensor(2, 4, 3)
	batch := func(yield func([]convert.Input, error) bool) {
		yield([]convert.Input{{Shape: x.Shape(), Floats: x.Float32s()}}, nil)
	}
	for name, clip := range clips {
		for _, perChannel := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, per channel %v", name, perChannel), func(t *testing.T) {
				want := readSaturation(t).Clips[name]["zeros"]
				g := must(prepare.Graph(clipped(clip(), want.Bias), prepare.Config{Activations: prepare.Quantizer{PerChannel: &perChannel}}))
				tr := trainer(must(convert.Calibrate(t.Context(), g, batch, convert.Calibration{})), train.Options{Rate: 0.1})
				must(tr.Backward(train.Only(x), train.Only(waveTensor(1, 4, 2))))
				requireClose(t, want.Gradient, must(tr.Gradient("0.bias")).Float32s(), 0.02, "gradient") // through 8-bit weights
			})
		}
	}
}

func TestAClampStaysWithinItsBoundsInTraining(t *testing.T) {
	g := then(bare([]float32{-3, 0, 0.5, 1, 3}, 1, 5), graph.Clip, graph.Attrs{Clip: &graph.Bounds{Lo: 0, Hi: 1}})
	tr := trainer(g, train.Options{Rate: 0.1})
	must(tr.Backward(nil, train.Only(waveTensor(0, 1, 5))))
	require.Equal(t, []float32{0, 0, 0.5, 1, 1}, tr.Outputs().Only().Float32s())
}

func TestBinaryCrossEntropyMatchesPyTorchAfterASaturatedSigmoid(t *testing.T) {
	cases := readSaturation(t).Sigmoids
	require.NotEmpty(t, cases)
	for _, c := range cases {
		tr := trainer(then(bare([]float32{c.Logit}, 1, 1), graph.Sigmoid, graph.Attrs{}), train.Options{Loss: train.BinaryCrossEntropy(), Rate: 0.1})
		loss := must(tr.Backward(nil, train.Only(dense([]float32{c.Target}, 1, 1))))
		assert.InDelta(t, c.Loss, loss, 1e-5*c.Loss, "loss of %+v", c)
		assert.InDelta(t, c.Gradient, must(tr.Gradient("w")).Float32s()[0], 1e-5*math.Abs(c.Gradient), "gradient of %+v", c)
	}
}
