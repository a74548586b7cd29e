package analyze_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
)

// analysisOfDepth gives a function that analyzes a chain of so many small convolutions.
func analysisOfDepth(tb testing.TB, layers, samples int) func() {
	var modules []nn.Module
	for range layers {
		modules = append(modules, nn.Conv2d(8, 8, 3, nn.Padding(1), nn.Bias(false)), nn.GroupNorm(1, 8), nn.ReLU())
	}
	m := nn.Sequential(modules...)
	require.NoError(tb, nn.Initialize(m, 1))
	g, err := nn.Trace(m, nn.Input("x", 1, 8, 4, 4))
	require.NoError(tb, err)
	x := noise(samples, 8, 4, 4)
	x.Name = "x"
	set, err := data.FromArrays([]data.Array{x}, nil)
	require.NoError(tb, err)
	return func() {
		a, err := analyze.Model(tb.Context(), g, set, analyze.Options{Threads: 1, Force: true})
		require.NoError(tb, err)
		require.Len(tb, a.Curve, 5)
	}
}

// Every run of a model, copy of a graph and plan allocates, so allocations count the work.
func TestTenTimesTheLayersAreAtMostTwelveTimesTheWork(t *testing.T) {
	work := func(layers int) (count, bytes float64) {
		run := analysisOfDepth(t, layers, 2)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run()
		runtime.ReadMemStats(&after)
		return float64(after.Mallocs - before.Mallocs), float64(after.TotalAlloc - before.TotalAlloc)
	}
	count, bytes := work(12)
	deepCount, deepBytes := work(120)
	t.Logf("%.1f times the allocations, and %.1f times their bytes", deepCount/count, deepBytes/bytes)
	require.LessOrEqual(t, max(deepCount/count, deepBytes/bytes), 12.0)
}

func BenchmarkDepth(b *testing.B) {
	for _, layers := range []int{20, 200} {
		b.Run(fmt.Sprint(layers, "layers"), func(b *testing.B) {
			run := analysisOfDepth(b, layers, 64)
			for b.Loop() {
				run()
			}
		})
	}
}
