package autograd

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoansNeverOverlapAndAllMemoryReturns(t *testing.T) {
	var a arena
	random, loans := rand.New(rand.NewPCG(1, 2)), make([]Buffer[int32], 12)
	for range 2000 {
		i := random.IntN(len(loans))
		require.False(t, slices.ContainsFunc(loans[i].Data, func(owner int32) bool { return owner != int32(i) }))
		loans[i].Release(&a)
		loans[i] = borrow[int32](&a, 1+random.IntN(300))
		for j := range loans[i].Data {
			loans[i].Data[j] = int32(i)
		}
	}
	for i := range loans {
		loans[i].Release(&a)
	}
	joined := slices.Clone(a.free)
	a.reset()
	require.Equal(t, a.free, joined)
	require.Less(t, len(a.chunks), 3*len(loans))
}
