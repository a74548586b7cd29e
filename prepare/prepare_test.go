package prepare_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
)

func traced(t *testing.T, modules ...nn.Module) *graph.Graph {
	t.Helper()
	g, err := nn.Trace(nn.Sequential(modules...))
	require.NoError(t, err)
	return g
}

func prepared(t *testing.T, g *graph.Graph, config prepare.Config) *graph.Graph {
	t.Helper()
	g, err := prepare.Graph(g, config)
	require.NoError(t, err)
	return g
}

// outline lists the activations of a chain, with the width of each observer: "8 conv_relu:4 8".
func outline(g *graph.Graph) string {
	var words []string
	for n := g.Outputs[0].Node; n.Op != graph.Input; n = n.Inputs[0] {
		word := n.Kind()
		if n.Op == graph.Observe {
			word = fmt.Sprint(n.Observer.Bits)
		}
		if n.Op.Weighted() {
			w := n.Inputs[graph.SlotWeight]
			if w.Op == graph.Transpose {
				w = w.Inputs[0]
			}
			if w.Op == graph.Observe {
				word += fmt.Sprint(":", w.Observer.Bits)
			}
		}
		words = append([]string{word}, words...)
	}
	return strings.Join(words, " ")
}

func conv() nn.Module { return nn.Conv2d(2, 2, 1) }

func network(t *testing.T) *graph.Graph {
	return traced(t,
		nn.Named("stem", conv()), nn.Named("bn", nn.BatchNorm2d(2)), nn.MaxPool2d(2), nn.ReLU(),
		nn.Named("layer1", nn.Sequential(fused.ConvBnReLU2d(2, 2, 1), conv(), nn.ReLU6())),
		nn.Named("layer10", conv()), nn.GlobalAvgPool2d(), nn.Flatten(), nn.Named("fc", nn.Linear(2, 3)))
}

func TestPlacementOfObservers(t *testing.T) {
	for want, modules := range map[string][]nn.Module{
		"8 conv_bn_relu:8 8 max_pool flatten addmm:8": {
			conv(), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 2)},
		"8 conv_relu:8 8 dropout max_pool conv:8":   {conv(), nn.Dropout(0.5), nn.MaxPool2d(2), nn.ReLU(), conv()},
		"8 conv:8 8 dropout relu6 8 conv:8":         {conv(), nn.Dropout(0.5), nn.ReLU6(), conv()},
		"8 conv_relu6:8 8 max_pool max_pool conv:8": {conv(), nn.MaxPool2d(2), nn.ReLU6(), nn.MaxPool2d(2), nn.ReLU6(), conv()},
		"batch_norm_relu 8 conv:8":                  {nn.BatchNorm2d(2), nn.ReLU(), conv()},
		"8 addmm_bn_relu:8":                         {nn.Linear(2, 2), nn.BatchNorm1d(2), nn.ReLU()},
		"8 conv_relu:8 flatten softmax":             {conv(), nn.ReLU(), nn.Flatten(), nn.Softmax(1)},
		"8 conv:8 pixel_shuffle":                    {nn.Conv2d(2, 4, 1), nn.PixelShuffle(2)},
		"8 conv:8 sigmoid":                          {conv(), nn.Sigmoid()},
		"8 conv:8 global_avg_pool flatten softmax":  {conv(), nn.GlobalAvgPool2d(), nn.Flatten(), nn.Softmax(1)},
		"8 conv:8 silu 8 conv:8":                    {conv(), nn.SiLU(), conv()},
		"8 conv:8 softmax 8 conv:8":                 {conv(), nn.Softmax(1), conv()},
		"8 conv:8 log_softmax exp":                  {conv(), nn.LogSoftmax(1), nn.Exp()},
		"8 resize resize 8 conv:8":                  {nn.Upsample(nn.Nearest, 2), nn.Upsample(nn.Nearest+1, 2), conv()},
		"8 conv:8 batch_norm":                       {conv(), nn.BatchNorm3d(2)},
	} {
		assert.Equal(t, want, outline(prepared(t, traced(t, modules...), prepare.Config{})))
	}
}

func TestOneScaleATensorRoundsBeforeActivations(t *testing.T) {
	g := traced(t, nn.BatchNorm2d(2), conv(), nn.SiLU(), conv(), nn.Sigmoid())
	assert.Equal(t, "8 batch_norm 8 conv:8 8 silu 8 conv:8 sigmoid", outline(prepared(t, g, prepare.Config{Activations: prepare.Quantizer{PerChannel: new(false)}})))
}

func TestConfiguration(t *testing.T) {
	bits := func(n int) prepare.Quantizer { return prepare.Quantizer{Bits: n} }
	type rules = []prepare.Rule
	const pool = " global_avg_pool "
	for want, config := range map[string]prepare.Config{
		"8 conv_bn_relu:8 4 max_pool conv_bn_relu:3 4 conv_relu6:3 4 conv:3 8" + pool + "8 flatten addmm:8": {
			Weights: bits(3), Activations: bits(4)},
		"4 conv_bn_relu:3 4 max_pool conv_bn_relu:3 4 conv_relu6:3 4 conv:3 4" + pool + "4 flatten addmm:3": {
			Weights: bits(3), Activations: bits(4), EdgeBits: 2},
		"8 conv_bn_relu:8 8 max_pool conv_bn_relu:5 8 conv_relu6:2 6 conv:8 8" + pool + "8 flatten addmm:7": {Layers: rules{
			{Name: "layer1", Weights: bits(5)}, {Name: "l*1.1", Weights: bits(2), Activations: bits(6)}, {Type: "Linear", Weights: bits(7)}}},
		"2 conv_bn_relu:4 8 max_pool conv_bn_relu:5 8 conv_relu6:4 8 conv:4 8" + pool + "8 flatten addmm:8": {Layers: rules{
			{Type: "Conv2d", Weights: bits(4)}, {Name: "layer*", Type: "ConvBnReLU2d", Weights: bits(5)}, {Type: "input", Activations: bits(2)}}},
		"conv_bn_relu max_pool conv_bn_relu 8 conv_relu6:8 conv 8" + pool + "8 flatten addmm:8": {Layers: rules{
			{Type: "conv", Float: new(true)}, {Name: "layer1.1", Float: new(false)}, {Type: "conv", Weights: bits(8)}}},
		"conv_bn_relu 8 max_pool conv_bn_relu:8 8 conv_relu6:8 8 conv:8 8" + pool + "8 flatten addmm:8": {Layers: rules{
			{Type: "input", Float: new(true)}}},
		"8 conv_bn_relu:8 8 max_pool conv_bn_relu:8 8 conv_relu6:8 8 conv:8" + pool + "flatten addmm": {Layers: rules{
			{Name: "fc", Float: new(true)}}},
	} {
		assert.Equal(t, want, outline(prepared(t, network(t), config)))
	}
}

func TestDefaultAndChosenObservers(t *testing.T) {
	g := prepared(t, network(t), prepare.Config{
		Weights:     prepare.Quantizer{Bits: 4},
		Activations: prepare.Quantizer{Observer: observers.Percentile, Options: map[string]float64{"percentile": 99}},
		Layers:      []prepare.Rule{{Name: "layer10", Activations: prepare.Quantizer{Observer: observers.MinMax}}},
	})
	assert.Equal(t, observers.MinMax, g.Find("stem.weight_observer").Observer.Kind)
	assert.Equal(t, observers.Learned, g.Find("layer10.weight_observer").Observer.Kind)
	assert.Equal(t, map[string]float64{"percentile": 99}, g.Find("stem.observer").Observer.Options)
	assert.Equal(t, &graph.Observer{Kind: observers.MinMax, Bits: 8, Split: graph.SplitIfUneven}, g.Find("layer10.observer").Observer)
}

func TestWeightsAreObservedAsTheFoldNeedsThem(t *testing.T) {
	g := traced(t, nn.Conv1d(1, 2, 1), nn.BatchNorm1d(2, nn.Epsilon(0)))
	copy(g.Find("0.weight").Value.Floats, []float32{127, -254})
	copy(g.Find("1.weight").Value.Floats, []float32{-10, 1})
	assert.Equal(t, []float32{1, 2}, prepared(t, g, prepare.Config{}).Find("0.weight_observer").Observer.Scales)
	perTensor := prepare.Config{Weights: prepare.Quantizer{PerChannel: new(false)}}
	assert.Equal(t, []float32{10}, prepared(t, g, perTensor).Find("0.weight_observer").Observer.Scales)
}

func TestWeightObserverMovesAheadOfTheTranspose(t *testing.T) {
	for _, otherUser := range []bool{false, true} {
		g := traced(t, nn.Linear(3, 2))
		copy(g.Find("0.weight").Value.Floats, []float32{127, 0, 0, 1, 254, 1})
		old := g.Find("0").Inputs[graph.SlotWeight]
		if otherUser {
			g.Outputs = append(g.Outputs, graph.Output{Name: "matrix", Node: old})
		}
		g = prepared(t, g, prepare.Config{})
		matrix := g.Find("0").Inputs[graph.SlotWeight]
		observe := matrix.Inputs[0]
		require.Equal(t, []graph.Op{graph.Transpose, graph.Observe, graph.Param}, []graph.Op{matrix.Op, observe.Op, observe.Inputs[0].Op})
		assert.Equal(t, []float32{1, 2}, observe.Observer.Scales)
		require.Equal(t, otherUser, g.Find(old.Name) != nil)
		if otherUser {
			assert.Same(t, observe.Inputs[0], g.Outputs[1].Node.Inputs[0])
		}
	}
}

type dense struct{ A, B, C, Head nn.Module }

func (d *dense) Forward(x *nn.Value) *nn.Value {
	inner := nn.Concat(1, x, nn.MaxPool2d(1).Forward(d.A.Forward(x)), d.B.Forward(x))
	return d.Head.Forward(nn.Concat(1, inner, d.C.Forward(x)))
}

func TestConcatSharesOneObserverWhereItCan(t *testing.T) {
	g, err := nn.Trace(&dense{conv(), conv(), conv(), nn.Conv2d(8, 1, 1)})
	require.NoError(t, err)
	g = prepared(t, g, prepare.Config{Layers: []prepare.Rule{{Name: "b", Activations: prepare.Quantizer{Bits: 4}}}})
	var sharers []string
	for _, n := range g.Nodes {
		if n.Observer == g.Find("head").Inputs[0].Observer {
			sharers = append(sharers, n.Inputs[0].Name)
		}
	}
	assert.Equal(t, []string{"a", "concat", "c", "concat@2"}, sharers)
}

func TestErrors(t *testing.T) {
	float, computed, untracked := network(t), network(t), network(t)
	w := computed.Find("fc").Inputs[graph.SlotWeight]
	w.Op = graph.Tanh
	untracked.Find("bn").Inputs = untracked.Find("bn").Inputs[:graph.SlotMean]
	rule := func(r prepare.Rule) prepare.Config { return prepare.Config{Layers: []prepare.Rule{r}} }
	for message, c := range map[string]struct {
		g      *graph.Graph
		config prepare.Config
	}{
		`already prepared`:                              {prepared(t, float, prepare.Config{}), prepare.Config{}},
		`"fc".*computed.*leave this layer in float`:     {computed, prepare.Config{}},
		`"bn".*no running statistics`:                   {untracked, prepare.Config{}},
		`rule 1: the name "Stme".*nearest is "stem"`:    {float, rule(prepare.Rule{Name: "Stme"})},
		`the name "layer" matches no layer`:             {float, rule(prepare.Rule{Name: "layer"})},
		`"bn" is fused into "stem"`:                     {float, rule(prepare.Rule{Name: "bn"})},
		`"Conv1d" matches no layer.*conv_relu6.*linear`: {float, rule(prepare.Rule{Type: "Conv1d"})},
		`"conv" matches no layer.*"fc" has linear`:      {float, rule(prepare.Rule{Name: "fc", Type: "conv"})},
		`sets weights`:                                  {float, rule(prepare.Rule{Type: "max_pool", Weights: prepare.Quantizer{Bits: 4}})},
		`needs a name or a type`:                        {float, rule(prepare.Rule{})},
		`16 bits`:                                       {float, prepare.Config{Weights: prepare.Quantizer{Bits: 16}}},
		`equalize only helps`:                           {float, prepare.Config{Equalize: true}},
	} {
		_, err := prepare.Graph(c.g, c.config)
		require.Error(t, err, message)
		assert.Regexp(t, message, err.Error())
	}
}
