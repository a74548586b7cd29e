package autograd_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit"
)

func TestFloatGradientsMatchFiniteDifferences(t *testing.T) {
	for name, model := range models {
		for _, frozen := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, frozen %v", name, frozen), func(t *testing.T) {
				g := traced(t, model.build(), model.shape...)
				if frozen {
					freezeNorms(g)
				}
				compareWithDifferences(t, open(t, g, model.shape...))
			})
		}
	}
}

// compareWithDifferences skips an element where the differences to its two sides disagree, since a
// ReLU or a maximum has its kink between them. It insists that few do.
func compareWithDifferences(t *testing.T, s *session) {
	const h, tolerance = 1e-3, 1e-2
	x, dy := s.randomBatch(1)
	loss := func() (sum float64) {
		for i, y := range s.forward(autograd.Training, x) {
			sum += float64(y) * float64(dy[i])
		}
		return sum
	}
	s.step(x, dy)
	middle, checked, skipped := loss(), 0, 0
	for _, p := range s.Params() {
		for i := 0; i < len(p.Values); i += 1 + len(p.Values)/16 {
			value := p.Values[i]
			p.Values[i] = value + h
			above := (loss() - middle) / h
			p.Values[i] = value - h
			below := (middle - loss()) / h
			p.Values[i] = value
			slack := tolerance * max(1, math.Abs(above))
			if math.Abs(above-below) > 2*slack {
				skipped++
				continue
			}
			checked++
			assert.InDelta(t, (above+below)/2, p.Gradient()[i], slack, "%s[%d]", p.Node.Name, i)
		}
	}
	assert.Greater(t, checked, 5*skipped)
}

// fusedLayer builds x + shift → Observe → ConvBnReLU → Observe. The gradient of shift is that of x.
func fusedLayer(values map[string][]float32, x, weight []int, clip *graph.Bounds, sx, sw, sy *graph.Observer) *graph.Graph {
	g := &graph.Graph{Stage: graph.Prepared}
	param := func(name string, shape ...int) *graph.Node {
		value := graph.Floats(make([]float32, graph.Elements(shape)), shape...)
		copy(value.Floats, values[name])
		return g.Add(&graph.Node{Name: name, Op: graph.Param, Value: value, Attrs: graph.Attrs{Trainable: name != "mean" && name != "variance"}})
	}
	observe := func(name string, o *graph.Observer, n *graph.Node) *graph.Node {
		return g.Add(&graph.Node{Name: name, Op: graph.Observe, Observer: o, Inputs: []*graph.Node{n}})
	}
	input := g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: x}})
	shifted := g.Add(&graph.Node{Name: "shifted", Op: graph.Add, Inputs: []*graph.Node{input, param("shift", x...)}})
	operands := []*graph.Node{observe("sx", sx, shifted), observe("sw", sw, param("weight", weight...))}
	for _, name := range []string{"bias", "gamma", "beta", "mean", "variance"} {
		operands = append(operands, param(name, weight[0]))
	}
	padding := []int{weight[2] / 2, weight[3] / 2}
	conv := g.Add(&graph.Node{Name: "conv", Op: graph.Conv, Inputs: operands, Attrs: graph.Attrs{
		Window: &graph.Window{Size: weight[2:], Before: padding, After: padding}, Groups: 1, Epsilon: 1e-5, Momentum: 0.1, Clip: clip,
	}})
	g.Outputs = []graph.Output{{Name: "y", Node: observe("sy", sy, conv)}}
	return g
}

func liveObservers(perChannel bool) (sx, sw, sy *graph.Observer) {
	return &graph.Observer{Kind: observers.MovingAverage, Bits: 8},
		&graph.Observer{Kind: observers.MinMax, Bits: 8, Weight: true, PerChannel: perChannel},
		&graph.Observer{Kind: observers.MovingAverage, Bits: 8}
}

// tolerance is rounding for results, and the resolution of the 15-bit marks for gradients.
func tolerance(key string, want []float32) float64 {
	largest := float64(max(slices.Max(want), -slices.Min(want), 1))
	switch {
	case key == "dsy":
		// Three standard errors of Σ dy·(code − v), where ‖dy‖ is 8.5 and the marks round v to a
		// 32767th of its range of about 30 steps.
		return 3 * 8.5 * 30 / 32767 / math.Sqrt(12)
	case key[0] == 'd':
		return 3e-4 * largest
	default:
		return 1e-6 * largest
	}
}

const byChannel = ", by channel"

// splitEvenly gives each channel the scale of the whole. The results stay, and the scales share its gradient.
func splitEvenly(o *graph.Observer, channels int) {
	o.PerChannel, o.Axis, o.Scales, o.Zeros, o.Zero = true, 1, slices.Repeat(o.Scales, channels), slices.Repeat([]uint8{o.Zero}, channels), 0
	o.Extremes = make([]float32, 2*channels)
}

func TestFusedStepMatchesPyTorch(t *testing.T) {
	text, err := os.ReadFile("testdata/fused_step.json")
	require.NoError(t, err)
	var cases map[string]map[string][]float32
	require.NoError(t, json.Unmarshal(text, &cases))
	given, shape := cases["given"], []int{2, 2, 4, 3}
	delete(cases, "given")
	require.Len(t, cases, 5)

	for name, want := range maps.Clone(cases) {
		if name != "module" {
			cases[name+byChannel] = want
		}
	}
	for name, want := range cases {
		t.Run(name, func(t *testing.T) {
			clip := graph.ReLU()
			sx, sw, sy := liveObservers(true)
			if name != "module" {
				clip = graph.ReLU6()
				sx = &graph.Observer{Kind: observers.Learned, Bits: 4, Scales: want["sx"], Zero: 7}
				sw = &graph.Observer{Kind: observers.Learned, Bits: 4, Scales: want["sw"], Weight: true, PerChannel: len(want["sw"]) > 1}
				sy = &graph.Observer{Kind: observers.Learned, Bits: 4, Scales: want["sy"]}
			}
			if strings.HasSuffix(name, byChannel) {
				splitEvenly(sx, 2)
				splitEvenly(sy, 3)
			}
			g := fusedLayer(given, shape, []int{3, 2, 3, 3}, clip, sx, sw, sy)
			g.Find("conv").Frozen = strings.HasPrefix(name, "frozen")
			s := open(t, g, shape...)
			got := map[string][]float32{"y": s.step(given["x"], given["dy"]), "scale": sy.Scales[:1], "dx": s.gradient("shift")}
			for key, values := range want {
				switch {
				case key == "mean", key == "variance":
					got[key] = g.Find(key).Value.Floats
				case key == "dsx", key == "dsy":
					got[key] = []float32{0}
					for _, share := range s.gradient(key[1:]) {
						got[key][0] += share
					}
				case got[key] == nil && key[0] == 'd':
					got[key] = s.gradient(key[1:])
				case got[key] == nil:
					continue
				}
				testkit.Close(t, values, got[key], tolerance(key, values), key)
			}
		})
	}
}

func TestZeroAndNegativeGamma(t *testing.T) {
	for _, perChannel := range []bool{true, false} {
		values := map[string][]float32{"weight": {1, 1}, "gamma": {0, -1}, "beta": {0.5, 0}, "variance": {1, 1}}
		sx, sw, sy := liveObservers(perChannel)
		shape, x, dy := []int{2, 1, 1, 1}, []float32{1, 3}, []float32{1, 2, -3, 4}
		g := fusedLayer(values, shape, []int{2, 1, 1, 1}, nil, sx, sw, sy)
		s := open(t, g, shape...)
		y := s.step(x, dy)
		testkit.Close(t, []float32{0.5, 1, 0.5, -1}, y, float64(sy.Scales[0]))
		assert.InDelta(t, -4, s.gradient("gamma")[0], 1e-3, "Σ dy·x̂, with x̂ = [−1, 1]")

		freezeAll(g)
		y = s.step(x, dy)
		testkit.Close(t, []float32{0.5, 0.5}, []float32{y[0], y[2]}, float64(sy.Scales[0]))
		// The running mean is now 0.2 and the variance 1.1.
		assert.InDelta(t, (1*(1-0.2)-3*(3-0.2))/math.Sqrt(1.1), s.gradient("gamma")[0], 0.02)
		for _, p := range s.Params() {
			for _, gradient := range p.Gradient() {
				assert.Less(t, math.Abs(float64(gradient)), 100.0, p.Node.Name)
			}
		}
		assert.Positive(t, slices.Min(slices.Concat(sx.Scales, sw.Scales, sy.Scales)))
	}
}

// At 8 bits the straight-through gradient is the float one, but for noise.
func TestQuantizedGradientsFollowFloatOnes(t *testing.T) {
	for name, model := range models {
		for _, form := range []string{"live", "frozen", "frozen" + byChannel} {
			g := traced(t, model.build(), model.shape...)
			if form != "live" {
				freezeNorms(g)
			}
			float := open(t, g, model.shape...)
			x, dy := float.randomBatch(2)
			q := prepared(t, g, prepare.Config{})
			if strings.HasSuffix(form, byChannel) {
				q = byChannels(t, prepared(t, g, configs["channels"]), x, model.shape)
			}
			quantized := open(t, q, model.shape...)
			float.step(x, dy)
			quantized.step(x, dy)
			largest := 0.0
			for _, p := range float.Params() {
				largest = max(largest, norm(p.Gradient()))
			}
			for _, p := range float.Params() {
				want, off := float.gradient(p.Node.Name), quantized.gradient(p.Node.Name)
				for i := range want {
					off[i] -= want[i]
				}
				// The second term is for gradients that cancel to nothing, as a bias's before a live batch norm.
				assert.Less(t, norm(off), 0.15*norm(want)+1e-3*largest, "%s of %s, %s", p.Node.Name, name, form)
			}
		}
	}
}

func TestGradientsAddUpUntilCleared(t *testing.T) {
	model := models["branching"]
	g := prepared(t, traced(t, model.build(), model.shape...), prepare.Config{})
	s := open(t, g, model.shape...)
	x, dy := s.randomBatch(3)
	s.step(x, dy)
	freezeAll(g)
	s.step(x, dy)
	var once [][]float32
	for _, p := range s.Params() {
		once = append(once, slices.Clone(p.Gradient()))
	}
	require.NoError(t, s.accumulate(x, dy))
	for i, p := range s.Params() {
		for j, gradient := range p.Gradient() {
			assert.InDelta(t, 2*once[i][j], gradient, 1e-4, p.Node.Name)
		}
	}
}

// One parameter is the (in, out) matrix of a layer, and another is both weights and an activation.
func TestWeightsInOtherRolesGetTheirGradients(t *testing.T) {
	g := &graph.Graph{Stage: graph.Float}
	add := func(name string, op graph.Op, inputs ...*graph.Node) *graph.Node {
		return g.Add(&graph.Node{Name: name, Op: op, Inputs: inputs})
	}
	x, matrix, weight := add("x", graph.Input), add("matrix", graph.Param), add("weight", graph.Param)
	matrix.Value, matrix.Trainable = graph.Floats(normal(1, 12), 4, 3), true
	weight.Value, weight.Trainable = graph.Floats(normal(2, 6), 2, 3), true
	shifted := add("shifted", graph.Add, add("first", graph.AddMM, x, matrix), weight)
	g.Outputs = []graph.Output{{Name: "y", Node: add("second", graph.Linear, shifted, weight)}}
	s := open(t, g, 2, 4)
	compareWithDifferences(t, s)
	input, _ := s.randomBatch(1)
	testkit.Close(t, s.converted(input), s.forward(autograd.Evaluation, input), 1e-4)
}

func norm(values []float32) (length float64) {
	for _, v := range values {
		length = math.Hypot(length, float64(v))
	}
	return length
}

func TestFrozenLayersNeedNoGradient(t *testing.T) {
	width := prepare.Quantizer{Bits: 4} // whose scales are learned
	g := prepared(t, traced(t, nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)), 2, 2, 4, 4),
		prepare.Config{Weights: width, Activations: width, EdgeBits: 4})
	s := open(t, g, 2, 2, 4, 4)
	s.step(s.randomBatch(1))
	s.Store()
	freezeAll(g)
	g.Find("0.weight").Trainable, g.Find("0.bias").Trainable = false, false
	plan := open(t, g, 2, 2, 4, 4).plans[autograd.Training]
	for _, u := range plan.Units {
		require.Equal(t, u.Node.Name == "3", u.Out.NeedsGradient, u.Node.Name)
	}
	require.False(t, plan.Stale())
	observers.SetFrozen(g, false)
	require.True(t, plan.Stale())
}
