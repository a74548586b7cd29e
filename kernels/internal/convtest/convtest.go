// Package convtest lists the convolutions that every kernel is tested on, and defines a convolution
// as a plain loop over its products.
package convtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// Case is a convolution and the shape of its input.
type Case struct {
	kernels.Conv
	Batch   int
	Spatial []int
	// Nominal is the size to pack for. It steers small cases to the kernels of large ones. Weights with
	// zero points, which rule most kernels out, are drawn only for cases without one.
	Nominal []int
}

func (c Case) String() string { return fmt.Sprintf("%+v on %d × %v", c.Conv, c.Batch, c.Spatial) }

// Square gives a 2d convolution that is padded to keep the size, but for its stride.
func Square(in, out, groups, kernel, stride, size int) Case {
	pair := func(v int) []int { return []int{v, v} }
	w := graph.Window{Size: pair(kernel), Stride: pair(stride), Before: pair(kernel / 2), After: pair(kernel / 2)}
	return Case{kernels.Conv{Window: w, In: in, Out: out, Groups: groups}, 1, pair(size), nil}
}

// Cases gives every remainder of channels and of pixels, then random geometries of every rank, and
// unless tests are short, some that take several blocks and threads.
func Cases() []Case {
	var cases []Case
	const widest, tallest = 64, 8
	for channels := 1; channels <= widest+2; channels++ {
		pixels := 1 + channels*5%(2*tallest+1)
		w := graph.Window{Size: []int{1 + channels%5}, Same: graph.SameUpper}
		cases = append(cases,
			Case{kernels.Conv{In: 1 + channels%9, Out: channels, Groups: 1}, pixels, nil, nil},
			Case{kernels.Conv{Window: w, In: channels, Out: channels, Groups: channels}, 1, []int{pixels}, nil})
	}
	for pixels := 1; pixels <= tallest; pixels++ {
		for _, channels := range []int{8, 16, 32, 48, 64} {
			w := graph.Window{Size: []int{1}}
			cases = append(cases,
				Case{kernels.Conv{In: 4, Out: channels, Groups: 1}, pixels, nil, nil},
				Case{kernels.Conv{Window: w, In: channels, Out: channels, Groups: channels}, 1, []int{pixels}, nil})
		}
	}
	cases = slices.Concat(cases, winogradCases(), slidingCases(), guardedCases(), matrixCases())
	r, count := rand.New(rand.NewPCG(1, 2)), 400
	if testing.Short() {
		count = 40
	}
	for end := len(cases) + count; len(cases) < end; {
		c := random(r)
		if _, err := c.Window.Axes(c.Spatial, c.Transposed); err == nil {
			cases = append(cases, c)
		}
	}
	if testing.Short() {
		return append(cases, Square(16, 16, 1, 3, 1, 6))
	}
	return append(cases,
		Square(3, 32, 1, 7, 2, 70), Square(24, 40, 1, 1, 1, 41), Square(160, 136, 1, 3, 1, 5),
		Square(32, 48, 1, 3, 1, 19), Square(32, 64, 1, 1, 2, 30), Square(72, 72, 72, 3, 1, 37),
		Square(144, 144, 144, 3, 2, 21), Square(64, 64, 4, 3, 1, 12), Square(2, 2, 1, 1, 1, 93))
}

// winogradCases end in the middle of a tile, on every width of panel, with each size of tile,
// along two axes and one.
func winogradCases() []Case {
	var cases []Case
	for i, out := range []int{64, 48, 32, 16, 39} {
		c := Square(max(64, 2048/out/32*32), out, 1, 3, 1, 1)
		c.Spatial, c.Nominal = []int{1 + i, 5 - i}, []int{64, 64}
		cases = append(cases, c)
		c.Nominal = []int{2, 64}
		cases = append(cases, c)
		c.Spatial, c.Nominal = []int{3 + 4*i}, []int{4096}
		c.Window = graph.Window{Size: []int{3}, Dilation: []int{1 + i%3}, Same: graph.SameUpper}
		cases = append(cases, c)
	}
	if testing.Short() {
		return cases
	}
	unpadded, volume, large := Square(32, 72, 1, 3, 1, 12), Square(32, 32, 1, 3, 1, 1), Square(32, 32, 1, 3, 1, 45)
	unpadded.Batch, unpadded.Window.Before, unpadded.Window.After = 3, nil, []int{0, 2}
	volume.Spatial, volume.Batch = []int{5, 6, 9}, 2
	volume.Window = graph.Window{Size: []int{3, 3, 3}, Stride: []int{2, 1, 1}, Same: graph.SameUpper}
	dilated, long, pairs := Square(64, 64, 1, 3, 1, 13), Square(96, 64, 1, 3, 1, 1), Square(128, 64, 1, 3, 1, 1)
	dilated.Batch, dilated.Nominal, dilated.Window.Dilation, dilated.Window.Stride = 2, []int{64, 64}, []int{3, 2}, []int{2, 1}
	long.Batch, long.Spatial, long.Nominal = 2, []int{700}, []int{700}
	long.Window = graph.Window{Size: []int{3}, Dilation: []int{5}, Before: []int{10}, After: []int{0}}
	pairs.Spatial, pairs.Nominal, pairs.Window = []int{7}, []int{4}, graph.Window{Size: []int{3}}
	return append(cases, unpadded, volume, large, dilated, long, pairs)
}

// slidingCases have 3×3 and 5×5 depthwise windows, some dilated, on every width of panel and with lines of one pixel or more.
func slidingCases() []Case {
	var cases []Case
	for i, channels := range []int{2, 16, 19, 32, 40, 64, 67} {
		for form := range 4 {
			c := Square(channels, channels, channels, 3+form/2*2, 1+form%2, 1)
			c.Batch, c.Spatial, c.Window.Dilation = 1+i%2, []int{5 + i%3, 1 + i}, []int{1 + i%2, 1}
			c.Nominal = c.Spatial
			cases = append(cases, c)
		}
		c := Square(channels, channels, channels, 3+i%2*2, 1, 1)
		c.Spatial, c.Nominal = []int{2, 2 + 3*i}, []int{2, 2}
		c.Window = graph.Window{Size: c.Window.Size, Dilation: []int{1, 2 + i%3}, Same: graph.SameUpper}
		cases = append(cases, c)
	}
	for i, channels := range []int{3, 8, 16, 24, 42, 72} { // few enough for several pixels in a vector
		c := Square(channels, channels, channels, 3+i%2*2, 1, 1)
		c.Batch, c.Spatial = 1+i%3, []int{4 + i, 23 - 3*i}
		c.Nominal = c.Spatial
		cases = append(cases, c)
	}
	if testing.Short() {
		return cases
	}
	tall, long := Square(24, 24, 24, 3, 1, 75), Square(24, 24, 24, 3, 1, 1) // with blocks that end within the image, and a row
	tall.Nominal, long.Spatial, long.Nominal = tall.Spatial, []int{2, 2001}, []int{2, 2001}
	cases = append(cases, tall, long)
	wide, volume := Square(200, 200, 200, 3, 1, 1), Square(24, 24, 24, 3, 1, 1)
	wide.Spatial = []int{2, 131}
	volume.Spatial, volume.Window = []int{4, 3, 5}, graph.Window{Size: []int{3, 1, 3}, Same: graph.SameUpper}
	dilated := Square(400, 400, 400, 3, 1, 1) // with blocks that end within a row
	dilated.Spatial, dilated.Nominal, dilated.Window.Dilation = []int{6, 203}, []int{6, 203}, []int{2, 3}
	return append(cases, wide, volume, dilated)
}

// guardedCases have sums long enough to be guarded, for every height of tile.
func guardedCases() []Case {
	var cases []Case
	for pixels := 1; pixels <= 7; pixels++ {
		for _, out := range []int{7, 16} {
			cases = append(cases, Case{kernels.Conv{In: []int{32, 61, 96}[pixels%3], Out: out, Groups: 1}, pixels, nil, nil})
		}
	}
	grouped, transposed := Square(64, 48, 2, 2, 1, 2), Square(32, 20, 1, 2, 3, 3)
	transposed.Transposed = true
	return append(cases, grouped, transposed)
}

// matrixCases suit a matrix unit: with a last tile that overlaps and one too few pixels for that, with padding between rows,
// with a stride, and with a panel that it cannot take.
func matrixCases() []Case {
	linear := func(in, out, pixels int) Case {
		return Case{kernels.Conv{In: in, Out: out, Groups: 1}, pixels, nil, nil}
	}
	cases := []Case{linear(64, 64, 138), linear(128, 25, 169), linear(64, 112, 128), Square(64, 32, 1, 1, 2, 23)}
	if testing.Short() {
		return cases
	}
	padded, grouped, transposed := Square(64, 32, 1, 3, 1, 7), Square(128, 64, 2, 1, 1, 12), Square(64, 32, 1, 2, 2, 13)
	padded.Batch, padded.Nominal, transposed.Transposed = 3, []int{16, 16}, true
	return append(cases, padded, grouped, transposed, Square(64, 32, 1, 3, 2, 25), linear(64, 32, 1100))
}

func random(r *rand.Rand) Case {
	c := Case{Conv: kernels.Conv{Groups: 1 + r.IntN(2)*r.IntN(4), Transposed: r.IntN(3) == 0}, Batch: 1 + r.IntN(3)}
	c.In, c.Out = c.Groups*(1+r.IntN(6)), c.Groups*(1+r.IntN(10))
	if r.IntN(4) == 0 {
		c.Groups, c.In = c.Out, c.Out
	}
	w, rank := &c.Window, 1+r.IntN(3)
	for range rank {
		c.Spatial = append(c.Spatial, 1+r.IntN(18/rank-2))
		w.Size, w.Stride, w.Dilation = append(w.Size, 1+r.IntN(5-rank)), append(w.Stride, 1+r.IntN(3)), append(w.Dilation, 1+r.IntN(2)*r.IntN(4))
		w.Before, w.After = append(w.Before, r.IntN(2)*r.IntN(4)), append(w.After, r.IntN(2)*r.IntN(4))
		if c.Transposed {
			w.Extra = append(w.Extra, r.IntN(2))
		}
	}
	return c
}

// Sizes gives the number of inputs, weights and outputs.
func (c Case) Sizes() (x, w, y int) {
	axes, _ := c.Window.Axes(c.Spatial, c.Transposed)
	x, y = c.Batch*c.In, c.Batch*c.Out
	for _, a := range axes {
		x, y = x*a.In, y*a.Out
	}
	return x, c.FanIn() * c.Out, y
}

// MACs gives the number of products of a convolution that is not transposed, padding included.
func (c Case) MACs() int {
	_, _, y := c.Sizes()
	return y * c.FanIn()
}

// Products calls visit with the indices of the input, the weight and the output of every product.
func (c Case) Products(visit func(x, w, y int)) {
	axes, _ := c.Window.Axes(c.Spatial, c.Transposed)
	ins, outs := c.In/c.Groups, c.Out/c.Groups
	var walk func(axis, x, tap, y int)
	walk = func(axis, x, tap, y int) {
		if axis == len(axes) {
			for out := range c.Out {
				for in := range ins {
					visit(x*c.In+out/outs*ins+in, (tap*ins+in)*c.Out+out, y*c.Out+out)
				}
			}
			return
		}
		a := axes[axis]
		for i := range a.In {
			for o := range a.Out {
				distance := i + a.Before - o*a.Stride
				if c.Transposed {
					distance = o + a.Before - i*a.Stride
				}
				if distance >= 0 && distance%a.Dilation == 0 && distance/a.Dilation < a.Size {
					walk(axis+1, x*a.In+i, tap*a.Size+distance/a.Dilation, y*a.Out+o)
				}
			}
		}
	}
	for sample := range c.Batch {
		walk(0, sample, 0, sample)
	}
}

// Benchmarks names layers of common networks.
var Benchmarks = []struct {
	Name string
	Case
}{
	{"3x3-128x28", Square(128, 128, 1, 3, 1, 28)},
	{"3x3-64x56", Square(64, 64, 1, 3, 1, 56)},
	{"3x3-256x14", Square(256, 256, 1, 3, 1, 14)},
	{"3x3-512x7", Square(512, 512, 1, 3, 1, 7)},
	{"7x7-stem", Square(3, 64, 1, 7, 2, 224)},
	{"1x1-expand", Square(24, 144, 1, 1, 1, 56)},
	{"1x1-project", Square(144, 24, 1, 1, 1, 56)},
	{"1x1-1024x14", Square(1024, 256, 1, 1, 1, 14)},
	{"depthwise-144x56", Square(144, 144, 144, 3, 1, 56)},
	{"depthwise-384x14", Square(384, 384, 384, 3, 1, 14)},
	{"depthwise-4x4-stride2", Case{kernels.Conv{
		Window: graph.Window{Size: []int{4, 4}, Stride: []int{2, 2}, Same: graph.SameUpper}, In: 64, Out: 64, Groups: 64,
	}, 1, []int{56, 56}, nil}},
	{"depthwise-3x3-dilation2", Case{kernels.Conv{
		Window: graph.Window{Size: []int{3, 3}, Dilation: []int{2, 2}, Same: graph.SameUpper}, In: 64, Out: 64, Groups: 64,
	}, 1, []int{56, 56}, nil}},
	{"1d-7-dilation3", Case{kernels.Conv{
		Window: graph.Window{Size: []int{7}, Dilation: []int{3}, Same: graph.SameUpper}, In: 128, Out: 128, Groups: 1,
	}, 1, []int{4000}, nil}},
}

// ReportRate adds GMAC/s to a benchmark that has run c once an iteration, and gives it.
func (c Case) ReportRate(b *testing.B) float64 {
	rate := float64(c.MACs()) * float64(b.N) / float64(b.Elapsed().Nanoseconds())
	b.ReportMetric(rate, "GMAC/s")
	return rate
}
