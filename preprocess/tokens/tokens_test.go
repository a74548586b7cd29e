package tokens_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/hub"
	"github.com/qatkit/qatkit/preprocess/tokens"
)

const encoder = "../../hub/testdata/encoder"

func Example() {
	g, err := hub.Load(encoder)
	if err != nil {
		log.Fatal(err)
	}
	e, err := tokens.NewEncoder(g)
	if err != nil {
		log.Fatal(err)
	}
	sequence := e.Encode("My card")
	mask := make([]float32, e.Length(len(sequence.IDs)))
	e.Pad(mask, 1, sequence)
	fmt.Println(e.Inputs[1], mask)
	// Output: attention_mask [1 1 1 1 0 0 0 0]
}

func TestAModelOfOneLengthIsAlwaysPaddedToIt(t *testing.T) {
	g, err := hub.Load(encoder)
	require.NoError(t, err)
	s, err := tokens.Of(g.Meta)
	require.NoError(t, err)
	for _, in := range g.Inputs() {
		in.Dims = []int{1, 20}
	}
	g.Inputs()[0].Requires = []graph.Condition{{Holds: "x0.1 20 =", Otherwise: "it takes 20 tokens"}}
	require.NoError(t, s.Store(g))
	e, err := tokens.NewEncoder(g)
	require.NoError(t, err)
	assert.Equal(t, 20, e.Length(3))

	g.Inputs()[1].Name = "position_ids"
	assert.ErrorContains(t, s.Store(g), "attention_mask")
}
