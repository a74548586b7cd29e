package train_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/train"
)

// barsOfMagnitude is a prepared model whose weights are all of one size, and whose biases are huge.
func barsOfMagnitude(magnitude float32) *graph.Graph {
	g := preparedBars(4)
	for _, n := range g.Nodes {
		if n.Op != graph.Param {
			continue
		}
		for i := range n.Value.Floats {
			if n.Value.Floats[i] = 100; len(n.Value.Shape) > 1 {
				n.Value.Floats[i] = magnitude * float32(1-2*(i%2))
			}
		}
	}
	return g
}

func TestTheDefaultRateFollowsTheWeightsOfAPreparedModel(t *testing.T) {
	for magnitude, want := range map[float32]float64{0.02: 3e-4, 0.3: 4.5e-3, 50: 1e-2, 0: train.DefaultRate} {
		require.InEpsilon(t, want, trainer(barsOfMagnitude(magnitude), train.Options{}).Rate(), 1e-6, magnitude)
	}
	require.InEpsilon(t, 0.5, trainer(preparedBars(4), train.Options{Rate: 0.5}).Rate(), 1e-6)
	require.InEpsilon(t, train.DefaultSGDRate, trainer(preparedBars(4), train.Options{Optimizer: train.SGD(0.9)}).Rate(), 1e-6)
	require.InEpsilon(t, train.DefaultRate, trainer(floatBars(), train.Options{}).Rate(), 1e-6)
}

func TestARunResumedFromItsMovedWeightsKeepsItsDefaultRate(t *testing.T) {
	whole, broken := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	run := func(ctx context.Context, g *graph.Graph, path string, progress func(train.Progress)) error {
		_, err := trainer(g, train.Options{}).Run(ctx, barSet(32, 0), train.Loop{Batch: 4, Checkpoint: path, Resume: true, Progress: progress})
		return err
	}
	require.NoError(t, run(t.Context(), preparedBars(4), whole, nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, run(ctx, preparedBars(4), broken, func(train.Progress) { cancel() }), context.Canceled)
	require.NoError(t, run(t.Context(), must(modelfile.Load(broken)), broken, nil))
	require.Equal(t, must(os.ReadFile(whole)), must(os.ReadFile(broken)))
}
