package train

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
