package convert_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

// uneven gives noise that is eight times smaller at each index of axis 1 than at the one before.
func (b *builder) uneven(shape ...int) convert.Input {
	x := convert.Input{Shape: shape, Floats: b.noise(0, 1, graph.Elements(shape))}
	for i := range x.Floats {
		x.Floats[i] *= float32(math.Pow(8, -float64(i/graph.Elements(shape[2:])%shape[1])))
	}
	return x
}

func (b *builder) reshape(x *graph.Node, dims ...int) *graph.Node {
	return b.node(graph.Reshape, graph.Attrs{Dims: dims}, x)
}

func (b *builder) transpose(x *graph.Node, order ...int) *graph.Node {
	return b.node(graph.Transpose, graph.Attrs{Dims: order}, x)
}

func TestScalesFollowTheirChannelsThroughAShuffle(t *testing.T) {
	b := newBuilder()
	channels := b.conv(b.input(), b.param([]float32{512, 64, 8, 1}, 4, 1, 1))
	shuffled := b.reshape(b.transpose(b.reshape(channels, 0, 2, 2, -1), 0, 2, 1, 3), 0, 4, -1)
	// The layer reads only the smallest channel, of which one scale for all would leave nothing.
	g, x := b.done(b.conv(shuffled, b.param([]float32{0, 0, 0, 1}, 1, 4, 1))), b.uneven(2, 1, 200)
	q := calibrated(t, g, prepare.Config{}, x)
	assert.Equal(t, []string{"quantize", "conv*", "gather*", "conv*"}, kinds(converted(t, q, convert.Options{})))
	assert.Greater(t, decibels(run(t, g, x), run(t, q, x)), 35.0)
}

func TestAnAxisOfTimeGetsNoScaleForEachStep(t *testing.T) {
	b := newBuilder()
	steps := b.input()
	g := b.done(b.conv(b.transpose(b.op(graph.Add, steps, steps), 0, 2, 1), b.weights(2, 8, 1)))
	q, longer := calibrated(t, g, prepare.Config{}, b.uneven(32, 3, 8)), b.uneven(1, 5, 8)
	assert.Greater(t, decibels(run(t, g, longer), run(t, q, longer)), 25.0)
}

func TestChannelsThatOnlyABatchMixesKeepOneScale(t *testing.T) {
	b := newBuilder()
	g := b.done(b.conv(b.reshape(b.input(), 1, 3, -1), b.weights(2, 3, 1)))
	q, pair := calibrated(t, g, prepare.Config{}, b.uneven(1, 3, 200)), b.uneven(2, 3, 50)
	assert.Greater(t, decibels(run(t, g, pair), run(t, q, pair)), 25.0)
}
