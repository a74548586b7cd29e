package infer_test

import (
	"context"
	"errors"
	"image"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess"
)

// echo gives a model that returns its input, with some settings.
func echo(t *testing.T, settings interface{ Store(*graph.Graph) error }, dims ...int) *infer.Model {
	g := &graph.Graph{Stage: graph.Converted, Meta: map[string]string{"licence": "MIT"}}
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "x", Op: graph.Input, Attrs: graph.Attrs{Dims: dims}})}}
	require.NoError(t, settings.Store(g))
	return model(t, g)
}

func failure[T any](_ T, err error) error { return err }

func TestAServiceTellsBadInputFromItsOwnFailure(t *testing.T) {
	colour, sound, table := model(t, colours()), echo(t, preprocess.Sound{Rate: 8000}, 1, 4), echo(t, preprocess.Table{Columns: []string{"a", "b"}}, 1, 2)
	nan := []float32{float32(math.NaN()), 0}
	for i, err := range []error{
		failure(colour.Run(zeros(1, 5, 1, 1))), failure(colour.Run(infer.Tensor{Shape: []int{1, 3, 1, 1}})), failure(colour.RunNamed(t.Context(), nil)),
		failure(colour.Classify(image.NewGray(image.Rectangle{}))), failure(sound.PreprocessSound(nan, 8000)), failure(sound.Listen(3, 0)),
		failure(table.PreprocessRows([]float32{1})), failure(table.PreprocessRows(nan)),
	} {
		assert.ErrorAs(t, err, new(*infer.InputError), i)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for i, err := range []error{
		colour.RunInto(cancelled, new(infer.Tensor), pixel(0, 0, 0)), colour.RunInto(t.Context(), nil, pixel(0, 0, 0)),
		failure(colour.Listen(8000, 0)), failure(sound.PreprocessRows(nil)),
	} {
		require.Error(t, err, i)
		assert.NotErrorAs(t, err, new(*infer.InputError), i)
	}
}

func TestAListenerGivesClipsAndPassesOnErrors(t *testing.T) {
	m := echo(t, preprocess.Sound{Rate: 1000}, 1, 3)
	assert.Equal(t, "MIT", m.Meta()["licence"])
	l, err := m.Listen(1000, 2*time.Millisecond)
	require.NoError(t, err)
	var heard []float32
	stop := errors.New("enough")
	assert.Equal(t, stop, l.Feed([]float32{1, 2, 3, 4, 5, 6, 7}, func(x infer.Tensor, end time.Duration) error {
		if heard = append(heard, x.Floats...); end == 5*time.Millisecond {
			return stop
		}
		return nil
	}))
	assert.Equal(t, []float32{1, 2, 3, 3, 4, 5}, heard)
}

func TestSuppressKeepsTheBestOfEachCluster(t *testing.T) {
	box := func(left, score float32, class int) infer.Box {
		return infer.Box{Left: left, Right: left + 10, Bottom: 10, Score: score, Class: class}
	}
	assert.InDelta(t, 7.0/13, box(0, 0, 0).Overlap(box(3, 0, 0)), 1e-7)
	// The box at 6 overlaps only one that is itself suppressed.
	assert.Equal(t, []infer.Box{box(0, 0.9, 0), box(6, 0.7, 0), box(0, 0.1, 1)},
		infer.Suppress([]infer.Box{box(0, 0.1, 1), box(3, 0.8, 0), box(6, 0.7, 0), box(0, 0.9, 0)}, 0.5))
}

func TestToImageUndoesALetterbox(t *testing.T) {
	m := echo(t, preprocess.Settings{Letterbox: preprocess.Centre}, 1, 3, 40, 40)
	box, err := m.ToImage(infer.Box{Left: 4, Top: 5, Right: 20, Bottom: 25, Score: 1}, image.Rect(0, 0, 400, 200))
	require.NoError(t, err)
	assert.Equal(t, infer.Box{Left: 40, Top: 0, Right: 200, Bottom: 150, Score: 1}, box)
}

// Case 118.
func TestReadingsWithAnOriginTakeFloat64(t *testing.T) {
	m := echo(t, preprocess.Table{Columns: []string{"time", "b"}, Origin: []float64{1700000002.5, 0}, Deviation: []float32{0.5}}, 1, 2)
	x, err := m.PreprocessRows64([]float64{1700000001, 3})
	require.NoError(t, err)
	assert.Equal(t, []float32{-3, 6}, x.Floats)
	assert.ErrorContains(t, failure(m.PreprocessRows([]float32{1700000001, 3})), "PreprocessRows64")
}

func TestSuppressionGivesOnlyTheRowsThatItSelects(t *testing.T) {
	g := &graph.Graph{Stage: graph.Converted}
	boxes, scores := g.Add(&graph.Node{Name: "boxes", Op: graph.Input}), g.Add(&graph.Node{Name: "scores", Op: graph.Input})
	kept := g.Add(&graph.Node{Name: "kept", Op: graph.NMS, Inputs: []*graph.Node{boxes, scores}, Element: graph.I64, Attrs: graph.Attrs{Dims: []int{2}, Alpha: 0.5}})
	samples := g.Add(&graph.Node{Name: "samples", Op: graph.Param, Element: graph.I64, Value: &graph.Tensor{DType: graph.I64, Shape: []int{3, 2, 1}, Int64s: []int64{0, 0, 1, 1, 2, 2}}})
	rows := g.Add(&graph.Node{Name: "rows", Op: graph.Concat, Inputs: []*graph.Node{samples, kept}, Element: graph.I64, Attrs: graph.Attrs{Axis: 2}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "y", Op: graph.Reshape, Inputs: []*graph.Node{rows}, Element: graph.I64, Attrs: graph.Attrs{Dims: []int{6, 3}}})}}
	outputs, err := model(t, g).RunNamed(t.Context(), map[string]infer.Tensor{
		"boxes":  {Shape: []int{3, 2, 4}, Floats: slices.Repeat([]float32{0, 0, 1, 1, 2, 2, 3, 3}, 3)},
		"scores": {Shape: []int{3, 1, 2}, Floats: []float32{0, 1, 0, 0, 2, 3}},
	})
	require.NoError(t, err)
	assert.Equal(t, []int{3, 3}, outputs["y"].Shape)
	assert.Equal(t, []int64{0, 0, 1, 2, 0, 1, 2, 0, 0}, outputs["y"].Int64s)
}
