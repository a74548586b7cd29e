package onnx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare"
)

// meanOf64 drafts conv(x).sum((2, 3)) / 64, which is the mean at 8×8 alone.
func meanOf64(shape ...int) (d *draft, features, y string) {
	d = newDraft(wire.F32, shape...)
	features = d.op("Conv", "x", d.store(wire.ArrayOf(wire.F32, []int{1}, 1, 1, 1, 1)))
	return d, features, d.op("Div", d.op("ReduceSum", features, d.store(wire.IntVector(2, 3))), d.store(wire.Scalar(wire.F32, 64)))
}

func requireOnly8By8(t *testing.T, g *graph.Graph) {
	t.Helper()
	require.NoError(t, fits(g, 5, 1, 8, 8))
	require.ErrorContains(t, fits(g, 1, 1, 16, 8), `fixes axis 2 of input "x" at 8`)
	require.ErrorContains(t, fits(g, 1, 1, 8, 7), `fixes axis 3 of input "x" at 8`)
	require.ErrorContains(t, fits(g, 1, 1, 16, 16), "--free-sizes or onnx.FreeSizes")
}

func TestFixedSizesHoldUntilTheyAreFreed(t *testing.T) {
	for _, batch := range []int{0, 1, 2} {
		d, _, y := meanOf64(batch, 1, 8, 8)
		requireOnly8By8(t, d.graph(t, y))
		requireOnly8By8(t, d.graph(t, y, InputShape("x", 3, 1, 8, 8)))
		assert.Equal(t, []float32{255 * 128 / 64}, run(t, d.graph(t, y, FreeSizes()), tensors{"x": ramp(1, 1, 16, 16)})[y].Floats)
	}

	d := newDraft(wire.F32, 1, 1, 8, 8)
	adaptive := d.Emit("y", "AveragePool", []string{"x"}, wire.IntsAttribute("kernel_shape", []int{2, 2}), wire.IntsAttribute("strides", []int{2, 2}))
	requireOnly8By8(t, d.graph(t, adaptive))
}

func TestOnlyTheAxesThatAFileFixesAreHeld(t *testing.T) {
	d, _, y := meanOf64(1, 1, 8, 0)
	g := d.graph(t, y)
	require.NoError(t, fits(g, 2, 1, 8, 21))
	require.ErrorContains(t, fits(g, 2, 1, 9, 21), "fixes axis 2")

	// Freeing would be no remedy for the wrong number of channels.
	err := fits(g, 1, 3, 8, 8)
	require.ErrorContains(t, err, `node "Conv"`)
	assert.NotContains(t, err.Error(), "--free-sizes")

	d = newDraft(wire.F32, 6)
	require.ErrorContains(t, fits(d.graph(t, d.op("Relu", "x")), 7), "fixes axis 0")
}

func TestAnotherShapeAtImportFreesItsAxes(t *testing.T) {
	d, _, y := meanOf64(1, 1, 8, 8)
	g := d.graph(t, y, InputShape("x", 1, 1, 8, 16))
	assert.Equal(t, []int{1, 1, 8, 16}, g.Find("x").Dims)
	require.NoError(t, fits(g, 1, 1, 8, 8))
	require.ErrorContains(t, fits(g, 1, 1, 16, 16), "fixes axis 2")
}

func TestACutKeepsTheFixedSizes(t *testing.T) {
	d, features, y := meanOf64(1, 1, 8, 8)
	larger := map[string][]int{features: {1, 1, 16, 16}}
	_, err := d.graph(t, y, Inputs(features)).Fit(larger)
	require.ErrorContains(t, err, `fixes axis 2 of input "Conv" at 8`)
	_, err = d.graph(t, y, Inputs(features), FreeSizes()).Fit(larger)
	require.NoError(t, err)
}

func TestFixedSizesSurviveConversionSavingAndExport(t *testing.T) {
	d, _, y := meanOf64(1, 1, 8, 8)
	saved, err := modelfile.Encode(quantize(t, d.graph(t, y), prepare.Config{}, tensors{"x": ramp(1, 1, 8, 8)}))
	require.NoError(t, err)
	g, err := modelfile.Decode(saved)
	require.NoError(t, err)
	requireOnly8By8(t, g)
	back := requireRoundTrip(t, g, tensors{"x": ramp(2, 1, 8, 8)})
	assert.Equal(t, g.Find("x").Requires, back.Find("x").Requires)

	exported, err := Encode(g)
	require.NoError(t, err)
	freed, err := Decode(exported, FreeSizes())
	require.NoError(t, err)
	require.NoError(t, fits(freed, 1, 1, 16, 16))
	requireRoundTrip(t, freed, tensors{"x": ramp(1, 1, 16, 16)})
}

func TestFixedSizesHoldWithinAModule(t *testing.T) {
	d, _, y := meanOf64(1, 1, 8, 8)
	within := func(g *graph.Graph, ahead ...nn.Module) *graph.Graph {
		whole, err := nn.Trace(nn.Sequential(append(ahead, nn.Import(g))...), nn.Input("x"))
		require.NoError(t, err)
		return whole
	}
	requireOnly8By8(t, within(d.graph(t, y)))
	behind := within(d.graph(t, y), nn.MaxPool2d(2))
	require.NoError(t, fits(behind, 3, 1, 16, 16))
	require.ErrorContains(t, fits(behind, 3, 1, 8, 32), "x.fixed_size") // which has as many elements
	require.NoError(t, fits(within(d.graph(t, y, FreeSizes()), nn.MaxPool2d(2)), 3, 1, 8, 32))

	d, _, y = meanOf64(1, 1, 8, 0)
	require.NoError(t, fits(within(d.graph(t, y), nn.MaxPool2d(2)), 1, 1, 16, 42))
}
