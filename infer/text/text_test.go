package text_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/infer/text"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

const models, int8Model = "../../hub/testdata/", "../../examples/search/model.safetensors"

func Example() {
	m, err := text.Load(int8Model)
	if err != nil {
		log.Fatal(err)
	}
	matches, err := m.Rank(context.Background(), "reset password", "My card is lost", "How do I reset my password?")
	fmt.Println(matches[0].Index, err)
	// Output: 1 <nil>
}

func expected(t *testing.T) (e struct {
	Texts   []string
	Results map[string][][]float32
}) {
	content, err := os.ReadFile(models + "expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &e))
	return e
}

// load gives an ONNX file the tokenizer that a folder has.
func load(t *testing.T, path string) *graph.Graph {
	m, err := qat.Load(models + path)
	require.NoError(t, err)
	if strings.HasSuffix(path, ".onnx") {
		config, err := wordpiece.Load(models + "encoder/tokenizer.json")
		require.NoError(t, err)
		config.MaxTokens = 40
		require.NoError(t, tokens.Settings{Tokenizer: config}.Store(m.Graph()))
	}
	return m.Graph()
}

func compile(t *testing.T, g *graph.Graph) *text.Model {
	g, err := eval.Converted(g)
	require.NoError(t, err)
	m, err := text.New(g)
	require.NoError(t, err)
	return m
}

func TestVectorsAreThoseOfPyTorchAndONNXRuntime(t *testing.T) {
	e := expected(t)
	graphs := map[string]*graph.Graph{"normalized": load(t, "encoder"), "dynamic": load(t, "dynamic.onnx"), "qoperator": load(t, "qoperator.onnx")}
	for _, how := range []tokens.Pooling{tokens.Mean, tokens.CLS, tokens.Max} {
		graphs[string(how)] = load(t, "encoder/onnx/model.onnx")
		require.NoError(t, tokens.Pool(graphs[string(how)], how))
	}
	assert.Equal(t, graph.Float, graphs["dynamic"].Stage)
	for name, g := range graphs {
		got, err := compile(t, g).Embed(t.Context(), e.Texts...)
		require.NoError(t, err)
		tolerance := 2e-5 + map[string]float64{"dynamic": 0.01}[name] // where ONNX Runtime rounds the activations too
		testkit.Close(t, slices.Concat(e.Results[name]...), slices.Concat(got...), tolerance, name)
	}
}

func TestClassifies(t *testing.T) {
	e := expected(t)
	got, err := compile(t, load(t, "classifier")).Classify(t.Context(), e.Texts...)
	require.NoError(t, err)
	for i, want := range e.Results["probabilities"] {
		require.Len(t, got[i], 3)
		for _, p := range got[i] {
			assert.InDelta(t, want[slices.Index([]string{"cards", "orders", "accounts"}, p.Label)], p.Probability, 2e-5)
		}
	}
}

func TestRanksByPairsOrByCosine(t *testing.T) {
	e := expected(t)
	var cosines []float32
	for _, v := range e.Results["normalized"] {
		var sum float32
		for i, x := range e.Results["normalized"][0] {
			sum += x * v[i]
		}
		cosines = append(cosines, sum)
	}
	unnormalized := load(t, "encoder/onnx/model.onnx")
	require.NoError(t, tokens.Pool(unnormalized, tokens.Mean))
	for _, c := range []struct {
		g     *graph.Graph
		query string
		want  []float32
	}{{load(t, "ranker.onnx"), "my card", slices.Concat(e.Results["relevance"]...)}, {unnormalized, e.Texts[0], cosines}} {
		matches, err := compile(t, c.g).Rank(t.Context(), c.query, e.Texts...)
		require.NoError(t, err)
		require.Len(t, matches, len(c.want))
		for place, match := range matches {
			assert.InDelta(t, c.want[match.Index], match.Score, 1e-4)
			assert.LessOrEqual(t, match.Score, matches[max(place-1, 0)].Score)
		}
	}
}

func TestBitsDoNotDependOnTheBatch(t *testing.T) {
	var texts []string
	for i := range 120 {
		texts = append(texts, strings.Repeat("lost card ", i*7%23)+string(rune('b'+i%25)))
	}
	quantized, err := text.Load(int8Model)
	require.NoError(t, err)
	for _, m := range []*text.Model{quantized, compile(t, load(t, "encoder"))} {
		together, err := m.Embed(t.Context(), texts...)
		require.NoError(t, err)
		for i := range texts {
			alone, err := m.Embed(t.Context(), texts[i])
			require.NoError(t, err)
			require.Equal(t, alone[0], together[i], texts[i])
		}
	}
}

func TestRefusals(t *testing.T) {
	_, err := compile(t, load(t, "encoder")).Classify(t.Context(), "a")
	assert.ErrorIs(t, err, infer.ErrNotClassifier)
	_, err = compile(t, load(t, "classifier")).Rank(t.Context(), "a", "b")
	assert.ErrorContains(t, err, "gives 3 scores")
	_, err = compile(t, load(t, "encoder/onnx/model.onnx")).Embed(t.Context(), "a")
	assert.ErrorContains(t, err, "--pooling")
	_, err = text.Load("../../examples/embed/int8.safetensors")
	assert.ErrorIs(t, err, tokens.ErrNoTokenizer)
	_, err = text.Nearest([]float32{1}, [][]float32{{1, 2}})
	assert.ErrorContains(t, err, "vector 0 has 2 values")
}
