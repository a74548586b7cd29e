package passes

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

func fastest() *Passes { return New(slices.Max(kernels.Available()), kernels.NewTeam(3)) }

func normal(count int, mean float64) []float32 {
	random, values := rand.New(rand.NewPCG(uint64(count), 0)), make([]float32, count)
	for i := range values {
		values[i] = float32(mean + random.NormFloat64())
	}
	return values
}

// The sizes give one task and several, rows that are and are not full vectors, and a short last row.
var sizes = []struct{ pixels, channels int }{{2, 1}, {70001, 1}, {5, 3}, {20003, 3}, {1501, 24}, {300, 128}, {37, 1001}}

func TestMeasureIsAccurateFarFromZero(t *testing.T) {
	s := fastest()
	for _, size := range sizes {
		y, m := normal(size.pixels*size.channels, 1e4), NewMoments(size.channels)
		s.Measure(m, y)
		for c := range size.channels {
			var column []float32
			var mean, variance float64
			for i := c; i < len(y); i += size.channels {
				column = append(column, y[i])
				mean += float64(y[i]) / float64(size.pixels)
			}
			for _, v := range column {
				variance += (float64(v) - mean) * (float64(v) - mean) / float64(size.pixels)
			}
			require.InDelta(t, mean, m.Mean[c], 1e-5, size)
			require.InDelta(t, variance, m.Variance[c], 1e-4, size)
			require.Equal(t, [2]float32{slices.Min(column), slices.Max(column)}, [2]float32{m.Lo[c], m.Hi[c]}, size)
		}
		assert.True(t, m.Finite())
		for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
			y[len(y)-1] = float32(bad)
			s.Measure(m, y)
			assert.False(t, m.Finite())
		}
	}
}

func TestCodesAreThoseOfPackageQuant(t *testing.T) {
	s, out := fastest(), quant.Params{Scale: 1, Zero: 9, Lo: 4, Hi: 15}
	for _, size := range sizes {
		y, value := normal(size.pixels*size.channels, 1), Affine{normal(size.channels, 3), normal(size.channels, 0)}
		codes, marks, signed := make([]uint8, len(y)), make([]int16, len(y)), make([]int8, len(y))
		grid := NewGrid(1)
		grid.Set(0, out, out, Interval{Lo: -1, Hi: 2})
		s.ToCodes(codes, marks, y, value, NewAffine(size.channels), grid)
		s.QuantizeWeights(signed, y, value.Offset, -7, 7)
		for i, x := range y {
			a, b := value.Gain[i%size.channels], value.Offset[i%size.channels]
			v := float32(x*a) + b
			if codes[i] != out.Affine(x, a, b) || signed[i] != quant.QuantizeWeight(x, b, 7) || marks[i] > 0 != (v > -1 && v < 2) {
				require.Failf(t, "wrong element", "%d of %v", i, size)
			}
		}
	}
}

func TestPoolingFindsTheFirstLargestTap(t *testing.T) {
	const batch, channels, height, width = 2, 19, 18, 17
	s := fastest()
	for _, window := range []graph.Window{
		{Size: []int{2, 2}, Stride: []int{2, 2}},
		{Size: []int{3, 3}, Stride: []int{2, 2}, Before: []int{1, 1}, After: []int{1, 1}, Ceil: true},
		{Size: []int{2, 3}, Stride: []int{5, 1}, Dilation: []int{3, 2}, Before: []int{4, 2}},
		{Size: []int{height, width}},
	} {
		axes, err := window.Axes([]int{height, width}, false)
		require.NoError(t, err)
		rows, cols := axes[0], axes[1]
		x, dy := normal(batch*height*width*channels, 0), normal(batch*rows.Out*cols.Out*channels, 0)
		codes := make([]uint8, len(x))
		for i, v := range x {
			codes[i] = uint8(10 + 2*v)
			x[i] = float32(codes[i])
		}
		wantY, wantCodes, wantDx := make([]float32, len(dy)), make([]uint8, len(dy)), make([]float32, len(x))
		for i := range dy {
			c, col, row, sample := i%channels, i/channels%cols.Out, i/channels/cols.Out%rows.Out, i/channels/cols.Out/rows.Out
			best := -1
			for tap := range rows.Size * cols.Size {
				r, q := row*rows.Stride+tap/cols.Size*rows.Dilation-rows.Before, col*cols.Stride+tap%cols.Size*cols.Dilation-cols.Before
				at := ((sample*height+r)*width+q)*channels + c
				if r >= 0 && r < height && q >= 0 && q < width && (best < 0 || x[at] > x[best]) {
					best = at
				}
			}
			if wantY[i] = -infinity; best >= 0 {
				wantY[i], wantCodes[i] = x[best], codes[best]
				wantDx[best] += dy[i]
			}
		}

		p := NewPool(kernels.Pool{Batch: batch, Channels: channels, Axes: axes})
		y, pooled, winners := make([]float32, len(dy)), make([]uint8, len(dy)), kernels.Aligned[byte](p.WinnerBytes())
		for _, forward := range []func(){func() { s.PoolFloats(p, y, winners, x) }, func() { s.PoolCodes(p, pooled, winners, codes) }} {
			clear(winners)
			forward()
			dx := normal(len(x), 5)
			s.Unpool(p, dx, dy, winners)
			assert.True(t, slices.Equal(wantDx, dx), window)
		}
		assert.True(t, slices.Equal(wantY, y), window)
		assert.Equal(t, wantCodes, pooled, window)
	}
}
