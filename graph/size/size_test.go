package size

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// randomText gives an expression over two axes, with every operator.
func randomText(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(6) == 0 {
		return []string{"x0.0", "x0.1", "x0.0", "1", "2", "3", "8", "-1", "-4", "0", "0.7"}[random.IntN(11)]
	}
	word := slices.Concat(slices.Sorted(maps.Keys(operators)), []string{"+", "+", "*", "//", "//"})[random.IntN(len(operators)+5)]
	var text string
	for range operators[word].arity {
		text += randomText(random, depth-1) + " "
	}
	return text + word
}

// finite evaluates as Eval does, and reports whether every step gave a number.
func finite(text string, shape []int) (v float64, ok bool) {
	ok = true
	v, _ = Reader[float64]{
		Number: func(v float64) float64 { return v },
		Axis:   func(_, axis int) (float64, error) { return float64(shape[axis]), nil },
		Apply: func(word string, operands ...float64) float64 {
			v := compute(word, operands...)
			ok = ok && math.Abs(v) < 1<<50
			return v
		},
	}.Read(text)
	return v, ok
}

func TestSimplifyingChangesNoValue(t *testing.T) {
	random, compared := rand.New(rand.NewPCG(1, 2)), 0
	for range 20000 {
		text := randomText(random, 4)
		e, err := Parse(text, []Shape{{Axis(0, 0, 16), Axis(0, 1, 1)}})
		require.NoError(t, err, text)
		for _, shape := range [][]int{{16, 1}, {1, 1}, {7, 33}, {2, 5}} {
			if want, ok := finite(text, shape); ok {
				got, err := Eval(e.String(), [][]int{shape})
				require.NoError(t, err)
				require.InDelta(t, want, got, 0, "%s became %s, at %v", text, e, shape)
				require.False(t, got < e.Least(), text)
				compared++
			}
		}
	}
	require.Greater(t, compared, 40000)
}

func TestSizesThatArePlainlyEqualAreTheSame(t *testing.T) {
	h, w, two := Axis(0, 0, 9), Axis(0, 1, 5), Of(2)
	assert.True(t, h.Over(two).Over(two).Same(h.Over(Of(4))))
	assert.True(t, Shape{h.Plus(two), w, two}.Product().Over(w.Times(two)).Same(h.Plus(two)))
	assert.True(t, Equal(h, Of(-1)).Is(0))
	assert.False(t, h.Over(two).Times(two).Same(h))
}

func TestBadTextsAndLimits(t *testing.T) {
	for text, cause := range map[string]string{
		"": "no meaning", "1 +": "lacks an operand", "1 2": "one value", "x0.1": "axis 1 of input 0", "x1": "no meaning",
		strings.Repeat("1 ", MaxDepth+1): "deeper than the limit", "1" + strings.Repeat(" floor", MaxText): "longer than the limit",
	} {
		_, err := Eval(text, [][]int{{3}})
		require.ErrorContains(t, err, cause)
	}
}

func FuzzExpression(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		f.Add(randomText(random, 5))
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, evalErr := Eval(text, [][]int{{16, 1}})
		e, err := Parse(text, []Shape{{Axis(0, 0, 16), Axis(0, 1, 1)}})
		require.Equal(t, evalErr == nil, err == nil)
		require.LessOrEqual(t, len(e.String()), MaxText+1)
	})
}
