package infer_test

import (
	"context"
	"image/color"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/testkit/mutate"
)

// wave gives another input, of another shape, for each number.
func wave(number int) infer.Tensor {
	x := zeros(1+number/4, 1, 8+number%2, 8+number/2%2)
	for i := range x.Floats {
		x.Floats[i] = float32(math.Sin(float64(i * (number + 1))))
	}
	return x
}

func TestOneModelServes64GoroutinesWithMixedShapes(t *testing.T) {
	const path = "../modelfile/testdata/v1/trained/int8.safetensors"
	alone, err := infer.Load(path, infer.Threads(1))
	require.NoError(t, err)
	shared, err := infer.Load(path, infer.Threads(2))
	require.NoError(t, err)
	img := plain(color.RGBA{200, 100, 0, 255})
	classes, err := alone.Classify(img)
	require.NoError(t, err)
	want := make([]infer.Tensor, 40) // more shapes than are remembered
	for i := range want {
		want[i], err = alone.Run(wave(i))
		require.NoError(t, err)
	}
	var all sync.WaitGroup
	for first := range 64 {
		all.Go(func() {
			predictions, err := shared.Classify(img)
			assert.NoError(t, err)
			assert.Equal(t, classes, predictions)
			var y infer.Tensor
			for turn := range 8 {
				i := (first + 7*turn) % len(want)
				assert.NoError(t, shared.RunInto(t.Context(), &y, wave(i)))
				assert.Equal(t, want[i], y)
				runtime.Gosched()
			}
		})
	}
	all.Wait()
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Every thousandth input has a shape that the model has not met before, and so needs a new plan.
func TestMemoryIsFlatOverAMillionRuns(t *testing.T) {
	const runs, warm = 1_000_000, 25_000
	m, usual, values := model(t, colours()), pixel(1, 0.5, 0), make([]float32, 3*25*40)
	var before int64
	for run := range runs {
		x := usual
		if run%1000 == 0 {
			height, width := 1+run/1000%25, 1+run/25_000
			x = infer.Tensor{Shape: []int{1, 3, height, width}, Floats: values[:3*height*width]}
		}
		if _, err := m.Run(x); err != nil {
			t.Fatal(err)
		}
		if run == warm {
			before = liveHeap()
		}
	}
	growth := liveHeap() - before
	runtime.KeepAlive(m)
	t.Logf("the heap grew by %d bytes", growth)
	require.Less(t, growth, int64(128<<10), "the largest arena is allowed for, but not a byte a run")
}

// cancelledWhen cancels itself at the first look after a condition has come true.
type cancelledWhen struct {
	context.Context
	cancel context.CancelFunc
	holds  func() bool
}

func (c cancelledWhen) Done() <-chan struct{} {
	_ = c.Err()
	return c.Context.Done()
}

func (c cancelledWhen) Err() error {
	if c.holds() {
		c.cancel()
	}
	return c.Context.Err()
}

func TestCancellingStopsALongBatchOnItsWay(t *testing.T) {
	const batch = 2000
	m, x := model(t, colours(), infer.Threads(1)), zeros(batch, 3, 32, 32)
	y := infer.Tensor{Floats: slices.Repeat([]float32{-1}, 3*batch)}
	scores := y.Floats
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, m.RunInto(cancelledWhen{ctx, cancel, func() bool { return scores[0] == 0 }}, &y, x), context.Canceled)
	done := slices.Index(scores, -1) / 3
	require.True(t, done > 0 && done < batch/4, "%d samples were done", done)

	require.NoError(t, m.RunInto(t.Context(), &y, x))
	require.NotContains(t, y.Floats, float32(-1))
}

// FuzzImageSettings changes the image settings and the class names that a model carries.
func FuzzImageSettings(f *testing.F) {
	for seed := range uint64(20) {
		f.Add(`{"channels":3,"height":4,"width":2,"short_side":5,"filter":"bicubic","mean":[0.5],"deviation":[1,2,3],"channels_last":false}`,
			`["red","green","blue"]`, seed)
	}
	f.Fuzz(func(t *testing.T, settings, classes string, seed uint64) {
		g := colours()
		g.Meta = map[string]string{"preprocess": mutate.JSON(settings, seed), "classes": classes}
		if s, err := preprocess.ForModel(g); err == nil && graph.Elements(s.Shape()) > 1<<16 {
			return
		}
		if predictions, err := model(t, g).Classify(plain(color.RGBA{255, 9, 0, 255})); err == nil {
			require.Len(t, predictions, 3)
		}
	})
}
