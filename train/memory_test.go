//go:build !race

package train_test

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit/networks"
	"github.com/qatkit/qatkit/train"
)

func inUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.Sys - stats.HeapIdle)
}

// withRoom does work under a limit that leaves so many bytes.
func withRoom(bytes int64, work func()) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit((inUse() + bytes) * 16 / 15))
	_ = memory.Check("to read the new limit", 1<<40)
	work()
}

type memoryCase struct {
	module        func() nn.Module
	input, labels []int
}

func (c memoryCase) build() (*train.Trainer, data.Set) {
	m := c.module()
	g := must(prepare.Graph(must(nn.Trace(must(m, nn.Initialize(m, 1)), nn.Input("x", c.input...))), prepare.Config{}))
	labels := make([]int, graph.Elements(c.labels))
	labels[0] = 1
	return trainer(g, train.Options{Force: true, Threads: 2}), must(data.FromTensors(waveTensor(0, c.input...), dense(labels, c.labels...)))
}

var memoryCases = map[string]memoryCase{
	"CNN":   {func() nn.Module { return networks.MobileNetV2(2) }, []int{16, 3, 160, 160}, []int{16}},
	"U-Net": {func() nn.Module { return networks.UNet3d(1, 2, 8) }, []int{16, 1, 16, 32, 32}, []int{16, 16, 32, 32}},
	"encoder": {func() nn.Module {
		var blocks []nn.Module
		for range 6 {
			blocks = append(blocks, nn.MultiheadAttention(32, 4), nn.LayerNorm(32), nn.GELU())
		}
		return nn.Sequential(append(blocks, nn.Flatten(), nn.Linear(96*32, 2))...)
	}, []int{16, 96, 32}, []int{16}},
}

func numberIn(t *testing.T, err error, pattern string) int {
	t.Helper()
	require.ErrorIs(t, err, train.ErrMemory)
	require.Regexp(t, pattern, err)
	return must(strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(err.Error())[1]))
}

func TestTheEstimateOfMemoryIsNearThePeakAndItsAdviceWorks(t *testing.T) {
	for name, c := range memoryCases {
		t.Run(name, func(t *testing.T) {
			tr, set := c.build()
			before, peak := inUse(), int64(0)
			look := func() { peak = max(peak, inUse()-before) }
			loop := train.Loop{Batch: 16, KeepLast: true, Stage: func(string, int, int) { look() }, Progress: func(train.Progress) { look() }}
			must(tr.Run(t.Context(), set, loop))

			tr, set = c.build()
			withRoom(peak*3/4, func() {
				_, err := tr.Run(t.Context(), set, train.Loop{Batch: 16, KeepLast: true})
				estimate := numberIn(t, err, `batch of 16 needs (\d+) MB`)
				t.Logf("the estimate is %d MB, and the peak %d", estimate, peak/1e6)
				assert.InEpsilon(t, peak, estimate*1e6, 0.25)
				_, err = tr.Run(t.Context(), set, train.Loop{Batch: numberIn(t, err, `lower the batch to (\d+)`), KeepLast: true})
				require.NoError(t, err)
			})
		})
	}
}

func TestAStepOfYourOwnIsRefusedAndTheNextWorks(t *testing.T) {
	tr, _ := memoryCases["U-Net"].build()
	step := func(samples int) error {
		_, err := tr.Step(train.Tensors{"x": waveTensor(0, samples, 1, 16, 32, 32)}, train.Tensors{tr.Graph().Outputs[0].Name: waveTensor(1, samples, 2, 16, 32, 32)})
		return err
	}
	withRoom(50e6, func() {
		require.ErrorIs(t, step(32), train.ErrMemory)
		_, err := tr.Forward(train.Tensors{"x": waveTensor(0, 64, 1, 16, 32, 32)})
		require.ErrorIs(t, err, train.ErrMemory)
	})
	require.NoError(t, step(1))
}

func TestATrainerThatHasSteppedIsCollected(t *testing.T) {
	before := inUse()
	tr, set := memoryCases["U-Net"].build()
	must(tr.Run(t.Context(), set, train.Loop{Batch: 16, KeepLast: true}))
	require.Less(t, inUse()-before, int64(20e6))
}

func TestTheTrialAndTheBatchesOfAStepShowProgress(t *testing.T) {
	tr, seen := trainer(floatBars(), train.Options{}), []string{}
	must(tr.Run(t.Context(), barSet(960, 1), train.Loop{Batch: 16})) // since an untrained model gets no trial
	must(tr.Run(t.Context(), barSet(32, 1), train.Loop{Batch: 16, Accumulate: 2, KeepLast: true, Stage: func(name string, done, total int) {
		seen = append(seen, fmt.Sprint(name, " ", done, "/", total))
	}}))
	require.Greater(t, len(seen), 5)
	assert.Equal(t, []string{"rate trial 0/9", "rate trial 1/9", "rate trial 2/9", "rate trial 3/9"}, seen[:4])
	assert.Equal(t, []string{"step 0/2", "step 1/2"}, seen[len(seen)-2:])
}
