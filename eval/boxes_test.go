package eval_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
)

type recordedMAP struct {
	MAP, MAP50 float64
	Classes    []float64
	Scenes     []struct{ Objects, Found [][6]float32 }
}

func recordedScenes(t testing.TB) (want recordedMAP, scenes []eval.Scene) {
	content, err := os.ReadFile("testdata/coco.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &want))
	box := func(v [6]float32) detect.Box {
		return detect.Box{Left: v[0], Top: v[1], Right: v[0] + v[2], Bottom: v[1] + v[3], Class: int(v[4]), Score: v[5] / 100}
	}
	for _, rows := range want.Scenes {
		var s eval.Scene
		for _, v := range rows.Objects {
			s.Objects = append(s.Objects, eval.Object{Box: box(v), Crowd: v[5] == 1})
		}
		for _, v := range rows.Found {
			s.Found = append(s.Found, box(v))
		}
		scenes = append(scenes, s)
	}
	return want, scenes
}

func TestMAPIsThatOfPycocotools(t *testing.T) {
	want, scenes := recordedScenes(t)
	var s eval.Scorer
	for _, scene := range scenes {
		s.AddScene(scene)
	}
	_, got := s.Result()
	assert.InDelta(t, want.MAP, *got.MAP, 1e-9)
	assert.InDelta(t, want.MAP50, *got.MAP50, 1e-9)
	for class, ap := range want.Classes {
		if ap < 0 {
			assert.Nil(t, got.Classes[class].AP)
		} else {
			assert.InDelta(t, ap, *got.Classes[class].AP, 1e-9)
		}
	}
}

func TestScenesAreCutOffAtTheImage(t *testing.T) {
	d := detect.Detector{Layout: detect.EndToEnd, Width: 64, Height: 64}
	outputs := []data.Array{{Shape: []int{1, 2, 6}, Floats: []float32{10, 10, 50, 60, 0.9, 2, 0, 40, 9, 50, 0.8, 0}}}
	boxes := data.Array{Shape: []int{1, 2, 6}, Floats: []float32{1, 2, 3, 4, 5, 1, 0, 0, 64, 32, data.Frame, 0}}
	scenes, err := eval.Scenes(d, outputs, boxes)
	require.NoError(t, err)
	assert.Equal(t, []eval.Scene{{
		Found:   []detect.Box{{Left: 10, Top: 10, Right: 50, Bottom: 32, Score: 0.9, Class: 2}},
		Objects: []eval.Object{{Box: detect.Box{Left: 1, Top: 2, Right: 3, Bottom: 4, Class: 5}, Crowd: true}},
	}}, scenes)
}

// BenchmarkMAP should take ten times as long for ten times the images.
func BenchmarkMAP(b *testing.B) {
	_, scenes := recordedScenes(b)
	for _, images := range []int{500, 5000, 50000} {
		b.Run(fmt.Sprint(images), func(b *testing.B) {
			all, random := make([]eval.Scene, images), rand.New(rand.NewPCG(1, 2))
			for i := range all { // with scores that differ, since equal ones are quick to sort
				all[i] = scenes[i%len(scenes)]
				all[i].Found = slices.Clone(all[i].Found)
				for j := range all[i].Found {
					all[i].Found[j].Score = random.Float32()
				}
			}
			for b.Loop() {
				var s eval.Scorer
				for _, scene := range all {
					s.AddScene(scene)
				}
				s.Result()
			}
		})
	}
}
