package ans

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// normalCodes gives a matrix whose rows and columns differ in spread, and its entropy in bytes.
func normalCodes(rows, columns int, spread float64) (codes []int8, entropy float64) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range rows * columns {
		deviation := spread * math.Exp2(float64(i/columns%5)/2-1) * math.Exp2(float64(i%columns%7)/3-1)
		code := min(max(math.Round(random.NormFloat64()*deviation), -127), 127)
		codes = append(codes, int8(code))
		entropy -= math.Log2((math.Erf((code+0.5)/deviation/math.Sqrt2)-math.Erf((code-0.5)/deviation/math.Sqrt2))/2) / 8
	}
	return codes, entropy
}

func roundTrip(t *testing.T, codes []int8, rows, bits int) Matrix {
	t.Helper()
	m, got := Encode(codes, rows, bits), make([]int8, len(codes))
	require.NoError(t, m.Decode(got, bits))
	require.Equal(t, codes, got)
	return m
}

func TestCodesTakeAboutTheirEntropy(t *testing.T) {
	for _, spread := range []float64{0.4, 1, 3, 10} {
		codes, entropy := normalCodes(200, 301, spread)
		over := 8 * (float64(len(roundTrip(t, codes, 200, 8).Stream)) - entropy) / float64(len(codes))
		assert.Less(t, over, 0.07, "bits a code, at a spread of %v", spread)
	}
}

func TestAnyCodesComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		rows, bits, reach := 1+random.IntN(9), random.IntN(9), 1<<random.IntN(9)
		codes := make([]int8, rows*(1+random.IntN(40)))
		for i := range codes {
			if codes[i] = int8(random.IntN(reach) - reach/2); random.IntN(50) == 0 {
				codes[i] = int8(random.IntN(256))
			}
		}
		roundTrip(t, codes, rows, bits)
	}
}

func TestEvenCodesTakeLittleMoreThanTheirWidth(t *testing.T) {
	for bits := 2; bits <= 8; bits++ {
		codes := make([]int8, 1<<16)
		for i := range codes {
			codes[i] = int8(i*7/3) << (8 - bits) >> (8 - bits)
		}
		assert.Less(t, 8*float64(len(roundTrip(t, codes, 64, bits).Stream))/float64(len(codes)), float64(bits)+0.2)
	}
}

func TestStreamOfAnotherLengthIsRefused(t *testing.T) {
	codes, _ := normalCodes(6, 11, 5)
	m := Encode(codes, 6, 8)
	whole := m.Stream
	for length := range len(whole) + 2 {
		if m.Stream = append(slices.Clone(whole), 0)[:length]; length != len(whole) {
			assert.Error(t, m.Decode(codes, 8), length)
		}
	}
}

func FuzzDecode(f *testing.F) {
	codes, _ := normalCodes(3, 6, 5)
	m := Encode(codes, 3, 8)
	f.Add(m.Rows, m.Columns, m.Stream, 8)
	f.Fuzz(func(t *testing.T, rows, columns, stream []byte, bits int) {
		if codes := make([]int8, len(rows)*len(columns)); (Matrix{rows, columns, stream}).Decode(codes, bits) == nil && len(codes) > 0 {
			roundTrip(t, codes, len(rows), bits)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, spread := range []float64{3, 30} {
		codes, _ := normalCodes(512, 1152, spread)
		m := Encode(codes, 512, 8)
		b.Run(fmt.Sprint(spread), func(b *testing.B) {
			b.SetBytes(int64(len(codes)))
			for b.Loop() {
				require.NoError(b, m.Decode(codes, 8))
			}
		})
	}
}
