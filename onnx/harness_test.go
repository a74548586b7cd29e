package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/onnx/internal/importer"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare"
)

// floatDecibels is the signal-to-noise ratio at which floats agree.
const floatDecibels = 70

// roundedStateDecibels is what rounding to 8 bits leaves. Our quantized LSTM and GRU do that to h, and ONNX's cannot.
const roundedStateDecibels = 48

type tensors = map[string]engine.Tensor

func glob(t testing.TB, parts ...string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(parts...))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "no file matches %v", parts)
	return paths
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), ".onnx") }

func load(t testing.TB, path string, opts ...Option) *graph.Graph {
	t.Helper()
	g, err := Load(path, opts...)
	require.NoError(t, err)
	return g
}

func run(t *testing.T, g *graph.Graph, feeds tensors) tensors {
	t.Helper()
	g, err := convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	isa, err := kernels.DefaultISA()
	require.NoError(t, err)
	e, err := engine.New(g, engine.Options{ISA: isa, Threads: 1, Squeezes: true})
	require.NoError(t, err)
	var inputs []engine.Tensor
	for _, port := range e.Inputs() {
		inputs = append(inputs, feeds[port.Name])
	}
	outputs, results := make([]engine.Tensor, len(e.Outputs())), tensors{}
	require.NoError(t, e.Run(t.Context(), outputs, inputs))
	for i, port := range e.Outputs() {
		results[port.Name] = outputs[i]
	}
	return results
}

func randomFeeds(g *graph.Graph) tensors {
	random, feeds := rand.New(rand.NewPCG(1, 2)), tensors{}
	for _, in := range g.Inputs() {
		x := engine.Tensor{Shape: in.Dims}
		if in.Codes == nil {
			x.Floats = make([]float32, 0, graph.Elements(in.Dims))
		}
		for range graph.Elements(in.Dims) {
			switch {
			case in.Type().IsInteger():
				x.Floats = append(x.Floats, float32(random.IntN(2)))
			case in.Codes == nil:
				x.Floats = append(x.Floats, float32(random.NormFloat64()))
			case in.Signed:
				x.Int8s = append(x.Int8s, int8(random.Uint32()))
			default:
				x.Uint8s = append(x.Uint8s, uint8(random.Uint32()))
			}
		}
		feeds[in.Name] = x
	}
	return feeds
}

// recording is a run of ONNX Runtime, as testdata/parity.py stores it in a model.
type recording struct{ in, out tensors }

func recordings(t *testing.T, path string) []recording {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	model, err := importer.Parse(data)
	require.NoError(t, err)
	_, noted, err := wire.ReadMetadata(model)
	require.NoError(t, err)
	runs := map[string]recording{}
	for _, stored := range model.Graph.Initializers {
		parts := strings.SplitN(stored.GetName(), "/", 4)
		if parts[0] != "test" {
			continue
		}
		a, err := importer.Tensor(stored)
		require.NoError(t, err)
		x := engine.Tensor{Shape: a.Shape}
		switch a.Element {
		case wire.U8:
			x.Uint8s = a.Data
		case wire.I8:
			x.Int8s = rawbytes.View[int8](a.Data)
		default:
			x.Floats = a.Floats()
			for i := 0; a.IsInteger() && i < a.Len(); i++ {
				x.Int64s = append(x.Int64s, a.Int(i))
			}
		}
		if runs[parts[1]].in == nil {
			runs[parts[1]] = recording{tensors{}, tensors{}}
		}
		map[string]tensors{"in": runs[parts[1]].in, "out": runs[parts[1]].out}[parts[2]][cmp.Or(noted.Outputs[parts[3]], parts[3])] = x
	}
	require.NotEmpty(t, runs)
	return slices.Collect(maps.Values(runs))
}

func numbers(x engine.Tensor) []float64 {
	var list []float64
	for _, v := range x.Floats {
		list = append(list, float64(v))
	}
	for _, v := range x.Uint8s {
		list = append(list, float64(v))
	}
	for _, v := range x.Int8s {
		list = append(list, float64(v))
	}
	return list
}

// agreement sums up how the outputs of a model compare with those of ONNX Runtime.
type agreement struct {
	// decibels is the worst signal-to-noise ratio of an output that is not quantized.
	decibels float64
	// steps is the worst difference among the quantized values, of which some differ at all.
	steps, values, differ  int
	worstFloat, worstCodes string
}

func (a agreement) String() string {
	if a.values == 0 {
		return fmt.Sprintf("%.1f dB", a.decibels)
	}
	return fmt.Sprintf("%d of %d codes differ, by at most %d; floats %.1f dB", a.differ, a.values, a.steps, a.decibels)
}

// step gives the distance between the values of a quantized output, and 0 for any other.
func step(n *graph.Node, shape []int, i int) float64 {
	switch {
	case n.Codes != nil:
		return 1
	case n.Op == graph.Dequantize && n.Inputs[0].Type().IsPerChannel():
		return float64(n.Inputs[0].Channels[i/graph.Elements(shape[2:])%shape[1]].Scale)
	case n.Op == graph.Dequantize:
		return float64(n.Inputs[0].Codes.Scale)
	}
	return 0
}

func compare(t *testing.T, g *graph.Graph, runs []recording) agreement {
	t.Helper()
	a := agreement{decibels: math.Inf(1)}
	for _, recorded := range runs {
		results := run(t, g, recorded.in)
		require.Len(t, results, len(recorded.out))
		for _, out := range g.Outputs {
			require.Equal(t, recorded.out[out.Name].Shape, results[out.Name].Shape, out.Name)
			want, got := numbers(recorded.out[out.Name]), numbers(results[out.Name])
			var signal, noise float64
			for i := range want {
				signal, noise = signal+want[i]*want[i], noise+(want[i]-got[i])*(want[i]-got[i])
				if step := step(out.Node, results[out.Name].Shape, i); step > 0 {
					steps := int(math.Round(math.Abs(want[i]-got[i]) / step))
					if a.values, a.differ = a.values+1, a.differ+min(steps, 1); steps > a.steps {
						a.steps, a.worstCodes = steps, out.Name
					}
				}
			}
			require.False(t, math.IsNaN(noise), out.Name)
			if decibels := 10 * math.Log10(signal/noise); step(out.Node, results[out.Name].Shape, 0) == 0 && decibels < a.decibels {
				a.decibels, a.worstFloat = decibels, out.Name
			}
		}
	}
	return a
}

// requireAgreement checks a model against the results that are stored in it.
func requireAgreement(t *testing.T, path string, opts ...Option) agreement {
	t.Helper()
	g, least := load(t, path, opts...), float64(floatDecibels)
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op.Recurrent() && n.Bits > 0 }) {
		least = roundedStateDecibels
	}
	a := compare(t, g, recordings(t, path))
	require.GreaterOrEqual(t, a.decibels, least, a.worstFloat)
	require.LessOrEqual(t, a.steps, 1, a.worstCodes)
	return a
}

// quantize calibrates a float model on one batch and converts it.
func quantize(t testing.TB, g *graph.Graph, config prepare.Config, feeds tensors) *graph.Graph {
	t.Helper()
	g, err := prepare.Graph(g, config)
	require.NoError(t, err)
	var batch []convert.Input
	for _, in := range g.Inputs() {
		batch = append(batch, convert.Input{Name: in.Name, Shape: feeds[in.Name].Shape, Floats: feeds[in.Name].Floats})
	}
	g, err = convert.Calibrate(t.Context(), g, func(yield func([]convert.Input, error) bool) { yield(batch, nil) }, convert.Calibration{})
	require.NoError(t, err)
	g, err = convert.Graph(g, convert.Options{})
	require.NoError(t, err)
	return g
}

// requireRoundTrip exports a model and checks that it comes back with the same bits.
func requireRoundTrip(t *testing.T, g *graph.Graph, feeds tensors) *graph.Graph {
	t.Helper()
	data, err := Encode(g)
	require.NoError(t, err)
	back, err := Decode(data)
	require.NoError(t, err)
	want, got := run(t, g, feeds), run(t, back, feeds)
	for name := range want {
		require.Equal(t, want[name], got[name], name)
	}
	return back
}

// kinds lists the operations of a model, with a star on those that take codes and give codes.
func kinds(g *graph.Graph) string {
	var list []string
	for _, n := range g.Nodes {
		if len(n.Inputs) > 0 {
			kind := n.Kind()
			if n.Codes != nil && n.Inputs[0].Codes != nil {
				kind += "*"
			}
			list = append(list, kind)
		}
	}
	return strings.Join(list, " ")
}

func requireIntegerLayers(t *testing.T, g *graph.Graph) {
	t.Helper()
	for _, n := range g.Nodes {
		if n.Op.Weighted() {
			require.NotNil(t, n.Inputs[graph.SlotX].Codes, "%s is left in float", n.Name)
		}
	}
}
