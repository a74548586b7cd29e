package train

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
)

// scored has 16 blocks, whose losses lie that far to either side of their mean, so its loss has a standard error of spread/√15.
func scored(loss, spread, accuracy float64) measurement {
	m := measurement{Score: Score{Loss: loss, Balanced: accuracy}, Accuracies: slices.Repeat([]float64{accuracy / 16}, 16)}
	for i := range 16 {
		m.Losses = append(m.Losses, (loss+spread*float64(1-i%2*2))/16)
	}
	return m
}

func TestAGainCountsOnlyBeyondNoise(t *testing.T) {
	// With 15 degrees of freedom, Student's t is 1.753 at 95% and 2.947 at 99.5%.
	const noise = 0.1 / 3.873
	start := scored(1, 0, 0.8)
	for tries, critical := range map[int]float64{1: 1.753, 10: 2.947} {
		assert.True(t, Metric("").beats(scored(1-1.02*critical*noise, 0.1, 0.8), start, tries))
		assert.False(t, Metric("").beats(scored(1-0.98*critical*noise, 0.1, 0.8), start, tries))
	}
	assert.False(t, Metric("").beats(scored(0.5, 0.1, 0.79), start, 1), "the accuracy fell")
	assert.True(t, ByLoss.beats(scored(0.5, 0.1, 0.79), start, 1))
	assert.True(t, Metric("").beats(scored(2, 0.1, 0.9), start, 1), "the accuracy rose")
	assert.False(t, ByLoss.beats(scored(2, 0.1, 0.9), start, 1))
}

func TestTrainingSamplesDecideOnlyForAnEpochThatGeneralizes(t *testing.T) {
	wins := func(heldLoss, heldAccuracy, learnedLoss float64) bool {
		start := standing{measurement: scored(1, 0, 0.9), Learned: new(scored(1, 0, 0.9))}
		return improvesOnTrainingSamples(standing{measurement: scored(heldLoss, 0.01, heldAccuracy), Learned: new(scored(learnedLoss, 0.01, 0.9))}, start, 2)
	}
	assert.True(t, wins(1.09, 0.885, 0.9))
	assert.False(t, wins(1.1, 0.885, 0.9), "the gap, with its noise, is over a fifth")
	assert.False(t, wins(1.09, 0.875, 0.9), "it lost over two points")
	assert.False(t, wins(1.01, 0.9, 0.998), "it gained only noise")
}

func TestTheShareThatIsHeldOut(t *testing.T) {
	for n, want := range map[int]int{2: 1, 8: 2, 100: 20, 500: 64, 5000: 500, 1_000_000: 4096} {
		assert.Equal(t, want, heldOutOf(n))
	}
}

func TestTheTrialEndsOnARateThatIsBorne(t *testing.T) {
	for _, least := range []float64{0, 0.1, 3, 7.7} {
		octaves, err := leastSafe(func(octaves float64) (bool, error) { return octaves >= least, nil })
		require.NoError(t, err)
		assert.GreaterOrEqual(t, octaves, least)
		assert.Less(t, octaves, least+0.4)
	}
	_, err := leastSafe(func(float64) (bool, error) { return false, errors.New("broken") })
	assert.Error(t, err)
}

func TestTheRateOfScalesFallsWithTheRateUnlessItWasGiven(t *testing.T) {
	float, err := nn.Trace(nn.Linear(2, 2))
	require.NoError(t, err)
	for given, want := range map[float64]float64{0: DefaultScaleRate / 8, 0.02: 0.02} {
		g, err := prepare.Graph(float, prepare.Config{})
		require.NoError(t, err)
		trainer, err := New(g, Options{ScaleRate: given})
		require.NoError(t, err)
		trainer.lowerRates(trainer.baseRate, trainer.scaleRate, 3)
		assert.InEpsilon(t, want, trainer.scales.Rate, 1e-9)
	}
}
