// Package text embeds, classifies and ranks strings with a model that carries its tokenizer.
//
// A text's result has the same bits whatever it is batched with, since its padding depends on its own length alone.
package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

// batchTokens bounds the memory of a run, however many texts a call has.
const batchTokens = 1024

// Model is a model of text, ready to run. Any number of goroutines may use it at once.
type Model struct {
	model   *infer.Model
	encoder *tokens.Encoder
	embeds  bool
}

// Load reads a converted model from a file.
func Load(path string, options ...infer.Option) (*Model, error) {
	g, err := modelfile.Load(path)
	if err != nil {
		return nil, err
	}
	m, err := New(g, options...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// FromBytes is Load for the bytes of a file, such as an embedded one.
func FromBytes(content []byte, options ...infer.Option) (*Model, error) {
	g, err := modelfile.Decode(content)
	if err != nil {
		return nil, err
	}
	return New(g, options...)
}

// New makes a model from a converted graph. Its methods use the first output.
func New(g *graph.Graph, options ...infer.Option) (*Model, error) {
	model, err := infer.New(g, options...)
	if err != nil {
		return nil, err
	}
	encoder, err := tokens.NewEncoder(g)
	if err != nil {
		return nil, err
	}
	return &Model{model, encoder, tokens.IsEncoder(g)}, nil
}

// Embed returns an embedding for each text. Texts over the model's token limit are truncated.
func (m *Model) Embed(ctx context.Context, texts ...string) ([][]float32, error) {
	return m.run(ctx, texts, m.encoder.Encode)
}

// Classify returns every class for each text, the likeliest first.
func (m *Model) Classify(ctx context.Context, texts ...string) ([][]infer.Prediction, error) {
	if m.embeds {
		return nil, fmt.Errorf("%w: it is an encoder; call Embed, or train a new head", infer.ErrNotClassifier)
	}
	rows, err := m.Embed(ctx, texts...)
	if err != nil {
		return nil, err
	}
	predictions := make([][]infer.Prediction, len(rows))
	for i, row := range rows {
		if predictions[i], err = m.model.Interpret(infer.Tensor{Shape: []int{1, len(row)}, Floats: row}); err != nil {
			return nil, err
		}
	}
	return predictions, nil
}

// Match is a document's index and its relevance to a query.
type Match struct {
	Index int
	Score float32
}

// Rank sorts documents by relevance to the query. An encoder scores them by cosine similarity, and a cross-encoder
// scores each pair of query and document.
func (m *Model) Rank(ctx context.Context, query string, documents ...string) ([]Match, error) {
	if m.embeds {
		vectors, err := m.Embed(ctx, append([]string{query}, documents...)...)
		if err != nil {
			return nil, err
		}
		return Nearest(vectors[0], vectors[1:])
	}
	rows, err := m.run(ctx, documents, func(document string) wordpiece.Sequence { return m.encoder.EncodePair(query, document) })
	if err != nil {
		return nil, err
	}
	if len(rows) > 0 && len(rows[0]) != 1 {
		return nil, fmt.Errorf("the model gives %d scores, and a cross-encoder one; call Classify", len(rows[0]))
	}
	return ranked(slices.Concat(rows...)), nil
}

// Nearest sorts embeddings by cosine similarity to the query, the highest first.
func Nearest(query []float32, vectors [][]float32) ([]Match, error) {
	scores, own := make([]float32, len(vectors)), dot(query, query)
	for i, v := range vectors {
		if len(v) != len(query) {
			return nil, fmt.Errorf("vector %d has %d values, but the query has %d; embed both with one model", i, len(v), len(query))
		}
		scores[i] = float32(dot(query, v) / cmp.Or(math.Sqrt(own*dot(v, v)), 1))
	}
	return ranked(scores), nil
}

// dot has the same bits on every CPU, since its products are exact.
func dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}

func ranked(scores []float32) []Match {
	matches := make([]Match, len(scores))
	for i, score := range scores {
		matches[i] = Match{i, score}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.Score, a.Score) })
	return matches
}

// run batches the texts that are padded to one length.
func (m *Model) run(ctx context.Context, texts []string, encode func(string) wordpiece.Sequence) ([][]float32, error) {
	sequences, byLength := make([]wordpiece.Sequence, len(texts)), map[int][]int{}
	for i, text := range texts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		sequences[i] = encode(text)
		length := m.encoder.Length(len(sequences[i].IDs))
		byLength[length] = append(byLength[length], i)
	}
	rows := make([][]float32, len(texts))
	for _, length := range slices.Sorted(maps.Keys(byLength)) {
		for batch := range slices.Chunk(byLength[length], max(batchTokens/length, 1)) {
			inputs := map[string]infer.Tensor{}
			for input, name := range m.encoder.Inputs {
				inputs[name] = infer.Tensor{Shape: []int{len(batch), length}, Floats: make([]float32, len(batch)*length)}
				for row, i := range batch {
					m.encoder.Pad(inputs[name].Floats[row*length:][:length], input, sequences[i])
				}
			}
			outputs, err := m.model.RunNamed(ctx, inputs)
			if err != nil {
				return nil, err
			}
			y := outputs[m.model.Outputs()[0].Name]
			if len(y.Shape) > 2 || y.Floats == nil {
				return nil, errors.New("the model does not give a vector of floats for each text; convert it with --pooling mean, cls or max")
			}
			width := len(y.Floats) / len(batch)
			for row, i := range batch {
				rows[i] = y.Floats[row*width:][:width:width]
			}
		}
	}
	return rows, nil
}
