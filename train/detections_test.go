package train

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
)

func TestDistillationWeighsDetectionsAndNotBackground(t *testing.T) {
	const cells, columns = 21, 7
	teacher := slices.Repeat([]float32{9, 9, 8, 8, 1e-4, 0.5, 0.3}, cells)
	teacher[4] = 0.6 // the only object
	outputs := []data.Array{{Shape: []int{1, cells, columns}, Floats: teacher}}
	layout, err := eval.Candidates(detect.Detector{Layout: detect.YOLOv5, Width: 32, Height: 32}, outputs)
	require.NoError(t, err)
	d := &detector{layout: layout}
	require.NoError(t, d.weigh(outputs, nil))
	moved := func(at int, by float32) (loss float64, slope float32) {
		y, dy := slices.Clone(teacher), make([]float32, len(teacher))
		y[at] += by
		loss, err := detectionError{d, 0}.measure(dy, y, teacher, 1)
		require.NoError(t, err)
		return loss, dy[at]
	}
	for column := range columns {
		object, slope := moved(column, 0.1)
		above, _ := moved(column, 0.11)
		below, _ := moved(column, 0.09)
		assert.InEpsilon(t, (above-below)/0.02, slope, 0.01, column)
		if background, _ := moved(columns+column, 0.1); column != 4 {
			assert.Greater(t, object, 1000*background, column)
		}
	}
}

func TestTheBestEpochOfADetectorHasTheHighestMAP(t *testing.T) {
	better, worse := Score{Loss: 2, MAP: 0.31}, Score{Loss: 1, MAP: 0.3}
	assert.True(t, Metric("").prefers(better, worse))
	assert.True(t, ByLoss.prefers(worse, better))
}

func TestRanksPoolTheScenesOfADetector(t *testing.T) {
	box := detect.Box{Right: 4, Bottom: 4, Score: 0.9, Class: 1}
	scenes := blockScenes{
		{eval.Scene{Found: []detect.Box{box}, Objects: []eval.Object{{Box: box}}}, 0},
		{eval.Scene{Found: []detect.Box{box}, Objects: []eval.Object{{Box: box, Crowd: true}}}, 1},
		{eval.Scene{Objects: []eval.Object{{Box: box}}}, 1},
	}
	want := measurement{Accuracies: make([]float64, 2)}
	require.NoError(t, scenes.fill(&want, nil))
	require.Equal(t, 2, want.Boxes)
	require.InDelta(t, 0.5, want.MAP, 0.01)

	shares := []blockScenes{scenes[:1], nil, scenes[1:]}
	for _, err := range ranks.InProcess(t.Context(), len(shares), func(ctx context.Context, rank int) error {
		return ranks.Run(ctx, func(group *ranks.Group) error {
			got := measurement{Accuracies: make([]float64, 2)}
			err := shares[rank].fill(&got, group)
			assert.Equal(t, want, got)
			return err
		})
	}) {
		require.NoError(t, err)
	}
}
