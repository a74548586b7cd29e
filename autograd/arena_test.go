package autograd

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoansNeverOverlapAndAllMemoryReturns(t *testing.T) {
	var a arena
	random, loans := rand.New(rand.NewPCG(1, 2)), make([]buffer[int32], 12)
	for range 2000 {
		i := random.IntN(len(loans))
		require.False(t, slices.ContainsFunc(loans[i].data, func(owner int32) bool { return owner != int32(i) }))
		loans[i].release(&a)
		loans[i] = allocate[int32](&a, 1+random.IntN(300))
		for j := range loans[i].data {
			loans[i].data[j] = int32(i)
		}
	}
	for i := range loans {
		loans[i].release(&a)
	}
	joined := slices.Clone(a.free)
	a.reset()
	require.Equal(t, a.free, joined)
	require.Less(t, len(a.chunks), 3*len(loans))
}
