package analyze

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// graded judges an output of a shape whose values, and those of the other model, come from a function of their index.
func graded(kind scores.Kind, shape []int, values func(i int) (want, got float64)) OutputVerdict {
	return judged(evidence{agreement: agreement{kind: kind, certain: kind != scores.Logits}}, shape, values)
}

func judged(e evidence, shape []int, values func(i int) (want, got float64)) (o OutputVerdict) {
	want, got := data.Array{Shape: shape}, data.Array{Shape: shape}
	for i := range graph.Elements(shape) {
		w, g := values(i)
		want.Floats, got.Floats = append(want.Floats, float32(w)), append(got.Floats, float32(g))
	}
	_ = e.spread.add(&want, &got) // it is small
	e.agreement.add(&want, &got, nil)
	e.judge(&o)
	return o
}

// features has channels of some sizes and signal-to-noise ratios, on a background that is the same in every sample.
func features(background float64, sizes, decibels []float64) OutputVerdict {
	const pixels = 300
	random := rand.New(rand.NewPCG(1, 2))
	return graded(scores.Logits, []int{64, len(sizes), pixels}, func(i int) (float64, float64) {
		c := i / pixels % len(sizes)
		want := sizes[c] * (random.NormFloat64() + background*math.Sin(float64(i%pixels)))
		return want, want + sizes[c]*random.NormFloat64()*math.Pow(10, -decibels[c]/20)
	})
}

func TestEachGradeBeginsAtItsRatio(t *testing.T) {
	for decibels, want := range map[float64]Grade{15.4: Close, 14.6: Degraded, 3.4: Degraded, 2.6: Collapsed} {
		o := features(0, []float64{1, 1}, []float64{decibels, decibels})
		assert.Equal(t, want, o.Grade, decibels)
		assert.InDelta(t, decibels, float64(o.Signal), 0.2)
	}
}

func TestWhatIsTheSameForEverySampleIsNoSignal(t *testing.T) {
	usable, useless := features(4, []float64{1, 1}, []float64{5, 5}), features(6, []float64{1, 1}, []float64{0, 0})
	assert.Equal(t, []Grade{Degraded, Collapsed}, []Grade{usable.Grade, useless.Grade})
}

func TestALargeChannelHidesNoOthers(t *testing.T) {
	sizes := []float64{100, 1, 1}
	assert.Equal(t, Degraded, features(0, sizes, []float64{40, 7, 12}).Grade)
	assert.Equal(t, Close, features(0, sizes, []float64{40, 11, 12}).Grade)
	assert.Equal(t, Degraded, features(0, sizes, []float64{40, 1.5, 40}).Grade)
	lost := features(0, sizes, []float64{40, 0.5, 40})
	assert.Equal(t, []any{Collapsed, "index 1 of axis 1"}, []any{lost.Grade, lost.Part})
}

func TestAStateMayLoseUnitsWhereAnAnswerMayNot(t *testing.T) {
	for state, want := range map[bool]Grade{true: Degraded, false: Collapsed} {
		o := judged(evidence{state: state}, []int{100, 4}, func(i int) (float64, float64) {
			v := math.Sin(float64(i))
			if i%4 == 0 {
				return v, 0
			}
			return 100 * v, 100 * v
		})
		assert.Equal(t, want, o.Grade)
	}
}

// detections has a high score at a tenth of its places. The other model misses a share of those, and shrinks the rest toward even odds.
func detections(missed, shrunk float64) OutputVerdict {
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	return graded(scores.Independent, []int{64, 1000}, func(int) (float64, float64) {
		if random.Float64() >= 0.1 {
			return 0, 0
		}
		if found++; float64(found%100) < 100*missed {
			return 0.75, 0.49
		}
		return 1, 1 - shrunk
	})
}

func TestScoresAreGradedByTheirDecisionsToo(t *testing.T) {
	for _, c := range []struct {
		missed, shrunk, kept float64
		want                 Grade
	}{
		{0, 0.32, 1, Close},    // at 9.4 dB
		{0, 0.35, 1, Degraded}, // at 8.7 dB
		{0.09, 0.25, 0.953, Close},
		{0.11, 0.25, 0.942, Degraded},
		{0.79, 0, 0.347, Degraded},
		{0.82, 0, 0.305, Collapsed},
	} {
		o := detections(c.missed, c.shrunk)
		assert.Equal(t, c.want, o.Grade, c)
		assert.InDelta(t, c.kept, *o.Kept, 0.005, c)
	}
}

func TestNoisyLogitsAreUsableWhileTheyChooseAlike(t *testing.T) {
	for changed, want := range map[int]Grade{32: Degraded, 35: Collapsed} {
		o := graded(scores.Logits, []int{100, 10}, func(i int) (want, got float64) {
			sample, class := i/10, i%10
			if class == sample%10 {
				want = 1
			}
			if sample < changed {
				sample++
			}
			if class == sample%10 {
				got = 3
			}
			return want, got
		})
		assert.Less(t, o.Signal, collapsedSNR)
		assert.Equal(t, want, o.Grade, changed)
	}
}
