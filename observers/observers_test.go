package observers_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/observers"
)

var watching = []string{
	observers.MinMax, observers.MovingAverage, observers.Histogram, observers.Percentile, observers.LeastSquares, observers.Learned,
}

func TestDegenerateRangesKeepBoundedStateAndExactZero(t *testing.T) {
	for _, kind := range watching {
		for _, batches := range [][][]float32{
			{{0, 0}, {0, 0}, {0, 1}},
			{{0, 1e-12}, {0, 1000}},
			{{5, 5}, {-3, -3}},
			{{0, 1e-45}, {-math.MaxFloat32, math.MaxFloat32}},
		} {
			state := &graph.Observer{Kind: kind, Bits: 8}
			o := handle(t, state)
			for _, x := range batches {
				require.NoError(t, o.Calibrate(x))
				p := state.Params()
				require.NoError(t, p.Validate(), "%s on %v", kind, batches)
				assert.Zero(t, p.Dequantize(p.Quantize(0)))
				assert.LessOrEqual(t, len(state.State), 2053)
			}
			if top := batches[len(batches)-1][1]; top > 0 && top < 1e6 {
				assert.InEpsilon(t, top/255, state.Scales[0], 0.01, "%s on %v", kind, batches)
			}
			_, err := json.Marshal(state)
			require.NoError(t, err, "the state must stay finite")
		}
	}
}

func TestSavedStateGoesOnAlike(t *testing.T) {
	for _, kind := range watching {
		kept, loaded := &graph.Observer{Kind: kind, Bits: 5}, &graph.Observer{}
		o := handle(t, kept)
		require.NoError(t, o.Update(batch(1, 10, false)))
		text, err := json.Marshal(kept)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, loaded))
		require.NoError(t, o.Update(batch(2, 30, false)))
		require.NoError(t, handle(t, loaded).Update(batch(2, 30, false)))
		assert.Equal(t, kept, loaded)
	}
}

func TestFrozenOrRefusedUpdatesChangeNothing(t *testing.T) {
	for _, kind := range watching {
		state := &graph.Observer{Kind: kind, Bits: 8}
		o := handle(t, state)
		require.NoError(t, o.Update([]float32{0, 1}))
		before := state.Clone()
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
			require.ErrorIs(t, o.Calibrate([]float32{50, float32(bad), 2}), observers.ErrNotFinite)
		}
		observers.SetFrozen(&graph.Graph{Nodes: []*graph.Node{{Observer: state}}}, true)
		assert.Equal(t, observers.Nothing, o.Needs())
		require.NoError(t, o.Update([]float32{0, 100}))
		require.NoError(t, o.Calibrate([]float32{0, 100}))
		require.NoError(t, o.UpdateRange([]float32{0}, []float32{100}))
		o.Reset()
		before.Frozen = true
		assert.Equal(t, before, state)
	}
}

func TestRangesAloneServeWithoutAllocating(t *testing.T) {
	for _, kind := range []string{observers.MinMax, observers.MovingAverage} {
		fromRange := &graph.Observer{Kind: kind, Bits: 8, Weight: true, PerChannel: true}
		fromValues := fromRange.Clone()
		o := handle(t, fromRange)
		require.Equal(t, observers.Range, o.Needs())
		lo, hi := []float32{-1, 2}, []float32{0.5, 4}
		require.NoError(t, o.UpdateRange(lo, hi))
		require.NoError(t, handle(t, fromValues).UpdateChannels([]float32{-1, 3, 0, 2, 0.5, 4}, 2, 1))
		assert.Equal(t, fromValues, fromRange)
		assert.Equal(t, []float32{1.0 / 127, 4.0 / 127}, fromRange.Scales)
		assert.Zero(t, testing.AllocsPerRun(10, func() { _ = o.UpdateRange(lo, hi) }))
		require.ErrorContains(t, o.UpdateRange(lo[:1], hi[:1]), "2 scales cannot watch 1 channels")
	}
	o := handle(t, &graph.Observer{Kind: observers.Histogram, Bits: 8})
	require.ErrorContains(t, o.UpdateRange([]float32{0}, []float32{1}), "needs the values")
}

func TestWeightScalesFollowShrinkingWeights(t *testing.T) {
	for _, kind := range []string{observers.MinMax, observers.Histogram, observers.Percentile, observers.LeastSquares} {
		state := &graph.Observer{Kind: kind, Bits: 8, Weight: true}
		require.NoError(t, handle(t, state).Update([]float32{-10, 5}))
		require.NoError(t, handle(t, state).Update([]float32{-1, 0.5}))
		assert.InEpsilon(t, 1.0/127, state.Scales[0], 0.01, kind)
	}
}

func TestSharedObserverCoversEveryNode(t *testing.T) {
	state := &graph.Observer{Kind: observers.MovingAverage, Bits: 8}
	small, large := &graph.Node{Op: graph.Observe, Observer: state}, &graph.Node{Op: graph.Observe, Observer: state}
	handles, err := observers.Attach(&graph.Graph{Nodes: []*graph.Node{small, large}})
	require.NoError(t, err)
	for range 50 {
		require.NoError(t, handles[small].Update([]float32{-2, 1}))
		require.NoError(t, handles[large].Update([]float32{0, 100}))
	}
	assert.InEpsilon(t, 102.0/255, state.Scales[0], 1e-6)
	assert.EqualValues(t, 5, state.Zero)
}

func TestRecordingAndThenSettingScalesEqualsCalibrating(t *testing.T) {
	for _, kind := range watching {
		for _, perChannel := range []bool{false, true} {
			calibrated := func(see func(*observers.Observer, []float32, ...int) error, finish func(*observers.Observer)) *graph.Observer {
				state := &graph.Observer{Kind: kind, Bits: 8, PerChannel: perChannel, Axis: 1}
				nodes := []*graph.Node{{Op: graph.Observe, Observer: state}, {Op: graph.Observe, Observer: state}}
				handles, err := observers.Attach(&graph.Graph{Nodes: nodes})
				require.NoError(t, err)
				for i, x := range [][]float32{{-2, 1, 0, 3}, {0, 9, 1, 4}, {-1, 2, -3, 1}, {1, 5, 0, 7}} {
					require.NoError(t, see(handles[nodes[i%2]], x, 2, 2))
				}
				finish(handles[nodes[0]])
				return state
			}
			want := calibrated((*observers.Observer).Calibrate, func(*observers.Observer) {})
			assert.Equal(t, want, calibrated((*observers.Observer).Record, (*observers.Observer).SetScales), kind)
		}
	}
}

func TestLearnedStartsFromLeastSquaresAndThenLeavesItsScales(t *testing.T) {
	w, shape := batch(3, 2, false)[:600], []int{3, 200}
	errors := map[string]float64{}
	for _, kind := range []string{observers.MinMax, observers.Learned} {
		o := handle(t, &graph.Observer{Kind: kind, Bits: 3, Weight: true, PerChannel: true})
		require.NoError(t, o.Update(w, shape...))
		errors[kind] = squaredError(t, o, w, shape...)
	}
	least := 0.0
	for row := range slices.Chunk(w, 200) {
		best := math.Inf(1)
		for scale := float32(0.001); scale < 0.2; scale *= 1.01 {
			best = min(best, squaredError(t, handle(t, &graph.Observer{Kind: observers.MinMax, Bits: 3, Weight: true, Scales: []float32{scale}}), row))
		}
		least += best / 3
	}
	assert.InEpsilon(t, least, errors[observers.Learned], 0.005)
	assert.Less(t, errors[observers.Learned], 0.8*errors[observers.MinMax])

	state := &graph.Observer{Kind: observers.Learned, Bits: 4}
	o := handle(t, state)
	assert.Equal(t, observers.Values, o.Needs())
	require.NoError(t, o.Update(w))
	state.Scales[0] = 7
	assert.Equal(t, observers.Nothing, o.Needs())
	require.NoError(t, o.Update(w))
	assert.Equal(t, []float32{7}, state.Scales)
}

func TestFixedNeedsNoData(t *testing.T) {
	state := &graph.Observer{Kind: observers.Fixed, Bits: 8, Options: map[string]float64{"min": -128, "max": 127}}
	o := handle(t, state)
	require.NoError(t, o.Calibrate([]float32{1000}))
	o.Reset()
	assert.Equal(t, []float32{1}, state.Scales)
	assert.EqualValues(t, 128, state.Zero)
}

func TestBadSettingsAreNamed(t *testing.T) {
	with := func(kind, option string, value float64) graph.Observer {
		return graph.Observer{Kind: kind, Bits: 8, Options: map[string]float64{option: value}}
	}
	for message, state := range map[string]graph.Observer{
		`"entropy" is not one of`:   {Kind: "entropy", Bits: 8},
		"9 bits":                    {Kind: observers.MinMax, Bits: 9},
		"are axis 1":                {Kind: observers.MinMax, Bits: 8, PerChannel: true},
		`no option "momentum"`:      with(observers.MovingAverage, "momentum", 0.1),
		"rate 0 must":               with(observers.MovingAverage, "rate", 0),
		"not a finite":              with(observers.MovingAverage, "rate", math.NaN()),
		"such as 99.99":             with(observers.Percentile, "percentile", 0.999),
		"bins = 1e+09":              with(observers.Histogram, "bins", 1e9),
		"min = 2 must be below max": with(observers.Fixed, "min", 2),
	} {
		_, err := observers.New(&state)
		require.ErrorContains(t, err, message)
	}
	damaged := &graph.Observer{Kind: observers.Histogram, Bits: 8, State: []float64{1, 2, 3}}
	require.ErrorContains(t, handle(t, damaged).Update([]float32{1}), "has 3 numbers")
	require.ErrorContains(t, observers.Register(observers.MinMax, nil, newSigmas), "already")
}
