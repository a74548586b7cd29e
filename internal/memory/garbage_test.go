package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGarbageIsBoundedOnlyOnALargeHeap(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, mostGarbage: 100, 4 * mostGarbage: 25, 100 * mostGarbage: leastPercent} {
		require.Equal(t, want, gcPercent(live))
	}
}
