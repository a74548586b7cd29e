package train_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/train"
)

// embedder has a table of three rows of four values, and a layer norm with BERT's epsilon.
func embedder(options ...nn.Option) *graph.Graph {
	m := nn.Sequential(nn.Embedding(3, 4, options...), nn.LayerNorm(4, nn.Epsilon(1e-12)))
	return must(nn.Trace(must(m, nn.Initialize(m, 1)), nn.Input("x", 1, 2)))
}

// rowsThatLearn takes a step on each pair of tokens, through a file each time, and lists the rows of the table that have moved.
func rowsThatLearn(g *graph.Graph, pairs ...[]int) (rows []int) {
	before := slices.Clone(tableOf(g).Value.Floats)
	for _, pair := range pairs {
		tr := trainer(g, train.Options{Rate: 0.1})
		must(tr.Step(train.Only(dense(pair, 1, 2)), train.Only(waveTensor(1, 1, 2, 4))))
		g = must(modelfile.Decode(state(tr)))
	}
	for row := range 3 {
		if !slices.Equal(before[4*row:][:4], tableOf(g).Value.Floats[4*row:][:4]) {
			rows = append(rows, row)
		}
	}
	return rows
}

func TestThePaddingRowOfAnEmbeddingStartsAsZerosAndDoesNotLearn(t *testing.T) {
	pairs := [][]int{{0, 1}, {2, -1}}
	require.Equal(t, []int{0, 1, 2}, rowsThatLearn(embedder(), pairs...))
	require.Equal(t, []int{1, 2}, rowsThatLearn(embedder(nn.PaddingIndex(0)), pairs...))

	g := embedder(nn.PaddingIndex(-1))
	table := tableOf(g).Value.Floats
	require.Equal(t, slices.Concat(tableOf(embedder()).Value.Floats[:8], make([]float32, 4)), table)
	copy(table[8:], []float32{1, 2, 3, 4}) // as loaded weights may have it
	require.Equal(t, []int{0, 1}, rowsThatLearn(g, pairs...))
}

func TestAPaddingIndexMustBeARow(t *testing.T) {
	for _, index := range []int{3, -4} {
		_, err := nn.Trace(nn.Embedding(3, 4, nn.PaddingIndex(index)))
		require.ErrorContains(t, err, "is not among its 3 rows")

		g := embedder()
		firstOf(g, graph.Take).Dims = []int{index}
		require.ErrorContains(t, g.Verify(), "are not among its 3 rows")
	}
}

func TestZeroRowsOfAnImportedTableDoNotLearnUnlessAllAreZeros(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int // the values that are zeros
		learn    []int
	}{
		"one row":      {4, 8, []int{0, 2}},
		"two rows":     {4, 12, []int{0}},
		"nearly a row": {4, 7, []int{0, 1, 2}},
		"all":          {0, 12, []int{0, 1, 2}},
	} {
		g := embedder()
		clear(tableOf(g).Value.Floats[c.from:c.to])
		imported := must(onnx.Decode(must(onnx.Encode(g))))
		require.Equal(t, c.learn, rowsThatLearn(imported, []int{0, 1}, []int{1, 2}), name)
	}
}
