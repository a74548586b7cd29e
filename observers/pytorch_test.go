package observers_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/testkit"
)

type record struct {
	Activations []struct {
		Rectified bool
		Spreads   []float64
		Bits      int
		Found     map[string]struct{ Scale, Zero float64 }
		Error     float64
	}
	Weights map[string][]float32
}

func recorded(t *testing.T) (r record) {
	text, err := os.ReadFile("testdata/pytorch.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &r))
	require.NotEmpty(t, r.Activations)
	return r
}

// batch gives the values that testdata/pytorch.py used.
func batch(state uint32, spread float64, rectified bool) []float32 {
	values := make([]float32, 20000)
	for i := range values {
		product := spread
		for _, offset := range []float64{0.4, 0.5, 0.55} {
			state = state*1664525 + 1013904223
			product *= float64(state)/(1<<32) - offset
		}
		if values[i] = float32(product); rectified {
			values[i] = max(values[i], 0)
		}
	}
	return values
}

func handle(t testing.TB, state *graph.Observer) *observers.Observer {
	o, err := observers.New(state)
	require.NoError(t, err)
	return o
}

func squaredError(t *testing.T, o *observers.Observer, x []float32, shape ...int) (mean float64) {
	y := make([]float32, len(x))
	require.NoError(t, o.FakeQuantize(y, x, shape...))
	for i := range x {
		mean += float64(y[i]-x[i]) * float64(y[i]-x[i]) / float64(len(x))
	}
	return mean
}

func TestActivationScalesMatchPyTorch(t *testing.T) {
	for _, c := range recorded(t).Activations {
		for kind, want := range c.Found {
			t.Run(fmt.Sprint(kind, c.Bits, c.Spreads, c.Rectified), func(t *testing.T) {
				state, tolerance := &graph.Observer{Kind: kind, Bits: c.Bits}, 1e-6
				switch {
				case kind == observers.Percentile: // PyTorch sorts the values; a bin is 0.15% of this range
					state.Options, tolerance = map[string]float64{"percentile": 99}, 3e-3
				case kind == observers.Histogram && len(c.Spreads) > 1: // it widens bins approximately
					tolerance = 3e-3
				}
				for i, spread := range c.Spreads {
					require.NoError(t, handle(t, state).Update(batch(uint32(i+1), spread, c.Rectified)))
				}
				assert.InEpsilon(t, want.Scale, state.Scales[0], tolerance)
				assert.EqualValues(t, want.Zero, state.Zero)
			})
		}
	}
}

func TestLeastSquaresIsAsGoodAsAnExhaustiveSearch(t *testing.T) {
	for _, c := range recorded(t).Activations {
		if c.Bits != 4 {
			continue
		}
		o := handle(t, &graph.Observer{Kind: observers.LeastSquares, Bits: c.Bits})
		var all []float32
		for i, spread := range c.Spreads {
			x := batch(uint32(i+1), spread, c.Rectified)
			require.NoError(t, o.Update(x))
			all = append(all, x...)
		}
		assert.InEpsilon(t, c.Error, squaredError(t, o, all), 0.01)
	}
}

func TestWeightsMatchPyTorch(t *testing.T) {
	want, shape := recorded(t).Weights, []int{4, 2, 9}
	first, second := batch(7, 3, false)[:72], batch(8, 5, false)[:72]

	moving := &graph.Observer{Kind: observers.MovingAverage, Bits: 4, Weight: true, PerChannel: true}
	require.NoError(t, handle(t, moving).Update(first, shape...))
	require.NoError(t, handle(t, moving).Update(second, shape...))
	testkit.Close(t, want["moving_average"], moving.Scales, 1e-6*float64(slices.Min(moving.Scales)))

	state := &graph.Observer{Kind: observers.MinMax, Bits: 4, Weight: true, PerChannel: true}
	o := handle(t, state)
	require.NoError(t, o.Update(first, shape...))
	testkit.Close(t, want["min_max"], state.Scales, 1e-6*float64(slices.Min(state.Scales)))

	y, dx, dScales := make([]float32, 72), make([]float32, 72), make([]float32, 4)
	require.NoError(t, o.FakeQuantize(y, second, shape...))
	require.NoError(t, o.Gradient(dx, dScales, first, second, shape...))
	testkit.Close(t, want["y"], y, 1e-7)
	testkit.Close(t, want["dx"], dx, 0)
	assert.True(t, slices.Contains(dx, 0), "some weight must be clamped")
	testkit.Close(t, want["dscales"], dScales, 1e-6)
}
