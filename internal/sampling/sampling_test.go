package sampling

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// skewed has some samples of class 1 at the end, and the rest of class 0.
func skewed(n, rare int) []int {
	return append(make([]int, n-rare), slices.Repeat([]int{1}, rare)...)
}

func count(indices, classes []int, class int) (found int) {
	for _, i := range indices {
		if classes[i] == class {
			found++
		}
	}
	return found
}

func TestAPickHoldsEveryClassAndIsOtherwiseUniform(t *testing.T) {
	for seed := range uint64(5) {
		for rare, want := range map[int]int{10: 10, 100: perClass} {
			classes := skewed(40_000, rare)
			picked := Pick(len(classes), 1024, classes, seed)
			require.Len(t, slices.Compact(picked), 1024)
			assert.InDelta(t, want+2, count(picked, classes, 1), 5)
			assert.GreaterOrEqual(t, count(picked, classes, 1), want)
			assert.Equal(t, 4, count(Interleave(picked, classes, seed)[:8], classes, 1))
		}
		classes := skewed(40_000, 10_000)
		assert.InDelta(t, 256, count(Pick(len(classes), 1024, classes, seed), classes, 1), 50)
	}
	assert.Equal(t, []int{0, 1, 2}, Pick(3, 0, nil, 0))
}

func TestAClassIsRareOnlyIfItIsBothSmallAndUneven(t *testing.T) {
	assert.Len(t, Rare(skewed(1000, 79), 100), 79)
	assert.Empty(t, Rare(skewed(1000, 81), 100), "a pick of 100 would hold eight")
	assert.Len(t, Rare(skewed(1000, 124), 10), 124)
	assert.Empty(t, Rare(skewed(1000, 126), 10), "it has a quarter of an even share")
}

func TestNoKeptWindowOverlapsAHeldOne(t *testing.T) {
	kept, held := SplitWindows(20, 4, skewed(20, 10), 2)
	assert.Equal(t, []int{8, 9, 18, 19}, held)
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 12, 13, 14, 15}, kept)
}
