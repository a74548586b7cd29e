package mutate

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResultsDifferAndAreJSON(t *testing.T) {
	const text = `{"name":"a","inputs":["b","c"],"dims":[1,2,3],"scale":1.5e-7,"frozen":true}`
	require.Equal(t, text, JSON(text, 0))
	results := map[string]bool{}
	for seed := range uint64(200) {
		results[JSON(text, seed)] = true
		require.True(t, json.Valid([]byte(JSON(text, seed))), JSON(text, seed))
	}
	require.Greater(t, len(results), 50)
}
