package analyze

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
)

func TestADetectorIsGradedByItsDetections(t *testing.T) {
	// rows gives 20 boxes in a line, of which the first few are changed.
	rows := func(changed, column int, by float32) []data.Array {
		a := data.Array{Shape: []int{1, 20, 6}}
		for i := range 20 {
			row := []float32{float32(20 * i), 0, float32(20*i + 10), 10, 0.26, 0}
			if i < changed {
				row[column] += by
			}
			a.Floats = append(a.Floats, row...)
		}
		return []data.Array{a}
	}
	for name, c := range map[string]struct {
		got  []data.Array
		want Grade
	}{
		"just below the threshold": {rows(20, 4, -0.02), Close},
		"one has another class":    {rows(1, 5, 1), Close},
		"two have":                 {rows(2, 5, 1), Degraded},
		"too wide":                 {rows(14, 2, 5), Collapsed},
		"gone":                     {rows(20, 4, -0.2), Collapsed},
	} {
		e := evidence{boxes: &sightings{}}
		want := rows(0, 0, 0)
		require.NoError(t, e.spread.add(&want[0], &c.got[0]))
		require.NoError(t, e.boxes.add(detect.Detector{Layout: detect.EndToEnd, Width: 400, Height: 400}, want, c.got))
		var v OutputVerdict
		e.judge(&v)
		assert.Equal(t, c.want, v.Grade, name)
	}
}
