package train_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

func takeSteps(tr *train.Trainer, first, end, batch int) {
	for step := first; step < end; step++ {
		x, y := bars(batch, uint64(100+step))
		must(tr.Step(train.Only(x), train.Only(y)))
	}
}

// fragile is a good model of bars with a channel so loud that a step at the ceiling of the rate drowns the others.
func fragile(t *testing.T) *graph.Graph {
	g := pretrained(t)
	for _, name := range []string{"0.weight", "0.bias", "2.weight"} {
		values := g.Find(name).Value.Floats
		for i := range values {
			values[i] *= map[bool]float32{true: 300, false: 1. / 300}[name != "2.weight"]
		}
	}
	return g
}

func TestStepsFindARateThatSparesATrainedModel(t *testing.T) {
	test := barSet(300, 5)
	start := calibrated(t, fragile(t), barSet(128, 1), prepare.Config{})
	require.Greater(t, accuracyOf(t, start.Clone(), test), 0.97)
	found := trainer(start.Clone(), train.Options{})
	ceiling := found.Rate()
	given := trainer(start.Clone(), train.Options{Rate: ceiling})
	takeSteps(given, 0, 10, 4)
	assert.Less(t, accuracyOf(t, given.Graph(), test), 0.8)

	takeSteps(found, 0, 10, 4)
	assert.Greater(t, accuracyOf(t, found.Graph(), test), 0.97)
	rate := found.Rate()
	found.SetRate(ceiling)
	assert.Equal(t, rate, found.Rate(), "a schedule that began from the ceiling")
	found.SetRate(rate / 2)
	assert.Equal(t, rate/2, found.Rate())
}

func TestStepsFromScratchTakeTheCeiling(t *testing.T) {
	tr := trainer(preparedBars(8), train.Options{})
	ceiling := tr.Rate()
	takeSteps(tr, 0, 2, 4)
	assert.Equal(t, ceiling, tr.Rate())
	assert.NotZero(t, tr.Graph().Find("1.running_mean").Value.Floats[0])
}

func TestStepsCalibrateATrainedModelAndHoldItsNorms(t *testing.T) {
	float := trainedBars(t)
	for _, c := range []struct {
		rate        float64
		batch       int
		thaw, still bool
	}{{0, 32, false, true}, {1e-4, 15, false, true}, {1e-4, 16, false, false}, {0, 4, true, false}} {
		for _, g := range []*graph.Graph{float.Clone(), must(prepare.Graph(float, prepare.Config{}))} {
			tr := trainer(g, train.Options{Rate: c.rate})
			if c.thaw {
				tr.Thaw()
			}
			takeSteps(tr, 0, 3, c.batch)
			assert.Equal(t, c.still, slices.Equal(float.Find("1.running_mean").Value.Floats, g.Find("1.running_mean").Value.Floats), c)
			requireFrozen(t, g, false)
			assert.Equal(t, g.Stage == graph.Prepared && !c.thaw, slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
				return n.Observer != nil && n.Observer.Shifts != nil // which only calibration sets
			}), c)
		}
	}
}

func TestTheGraphHasTheWeightsAfterEveryStep(t *testing.T) {
	g := preparedBars(8)
	tr := trainer(g, train.Options{Rate: 0.05})
	takeSteps(tr, 0, 3, 16)
	x, _ := bars(4, 0)
	converted := must(eval.New(must(convert.Graph(g, convert.Options{})), 1))
	got := must(converted.Run(t.Context(), []data.Array{must(data.FromTensor("x", x))}))
	assert.Equal(t, must(tr.Forward(train.Only(x))).Only().Float32s(), got[0].Floats)
}

func TestStepsGoOnFromTheirCheckpointWithTheRateThatTheyFound(t *testing.T) {
	float, path := trainedBars(t), filepath.Join(t.TempDir(), "model")
	whole, broken := trainer(must(prepare.Graph(float, prepare.Config{})), train.Options{}), trainer(must(prepare.Graph(float, prepare.Config{})), train.Options{})
	takeSteps(whole, 0, 4, 8)
	takeSteps(broken, 0, 2, 8)
	require.NoError(t, broken.Save(path))
	broken = must(train.Load(path, train.Options{}))
	takeSteps(broken, 2, 4, 8)
	assert.Equal(t, state(whole), state(broken))
}

func TestAFirstStepOnDataOfAnotherScaleIsRefused(t *testing.T) {
	x, y := bars(8, 0)
	for i := range x.Float32s() {
		x.Float32s()[i] *= 255
	}
	float := trainedBars(t)
	_, err := trainer(float.Clone(), train.Options{}).Step(train.Only(x), train.Only(y))
	assert.ErrorIs(t, err, data.ErrMisfit)
	must(trainer(float, train.Options{Force: true}).Step(train.Only(x), train.Only(y)))
}
