package pass

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

const (
	// poolGrain is the number of inputs that one task reads. Each costs less than in other passes.
	poolGrain = 4 * Grain
	// A call takes as many taps as fit poolGrain, but within these bounds.
	minTaps, maxTaps = 64, 4096
)

// Windows is a run of outputs along the last axis whose windows overlap the padding alike.
type Windows struct {
	// Dst is the first output, and Src the first input that it reads.
	Dst, Src int
	// Pixels is the number of windows, and Step the distance between them in the input.
	Pixels, Step int
	// Taps is the number of input pixels under each window, and Divisor that of an average.
	Taps, Divisor int

	pool    *kernels.Pool
	part    Part
	first   int // the index of the first output pixel
	perCall int
}

// PoolTasks checks the buffers of a pooling, and gives the number of output pixels and how many
// make a task.
func PoolTasks(g kernels.Pool, dst, src int) (total, grain int) {
	in, out := g.Shapes()
	CheckLengths(in.Elements(), src)
	CheckLengths(out.Elements(), dst)
	grain = poolGrain / max(g.Channels, 1)
	for _, a := range g.Axes {
		grain /= min(a.Size, a.In)
	}
	return out.Batch * out.Pixels, max(grain, 1)
}

// EachWindows calls run on the windows of a part of the output pixels.
func EachWindows(p Part, g *kernels.Pool, run func(Windows)) {
	last := &g.Axes[len(g.Axes)-1]
	perCall := min(max(poolGrain/max(g.Channels, 1), minTaps), maxTaps)
	for pixel := p.Lo; pixel < p.Hi; {
		w := Windows{
			Dst: pixel * g.Channels, Pixels: 1, Step: last.Stride * g.Channels, Taps: 1, Divisor: 1,
			pool: g, part: p, first: pixel, perCall: perCall,
		}
		rest, stride := pixel, g.Channels
		for i := len(g.Axes) - 1; i >= 0; i-- {
			a := &g.Axes[i]
			o := rest % a.Out
			first, taps := Inside(a, o, 0, a.In)
			divisor := taps
			if g.CountPad {
				_, divisor = Inside(a, o, -a.Before, a.In+a.After)
			}
			if a == last && taps == a.Size {
				w.Pixels = min((a.In-first-a.Reach())/a.Stride+1, a.Out-o, p.Hi-pixel)
			}
			w.Src, w.Taps, w.Divisor = w.Src+first*stride, w.Taps*taps, w.Divisor*divisor
			rest, stride = rest/a.Out, stride*a.In
		}
		w.Src += rest * stride
		if w.Taps == 0 {
			w.Src, w.Divisor = 0, 1
		}
		if w.Large() {
			w.Pixels = 1
		}
		run(w)
		pixel += w.Pixels
	}
}

// Inside gives the position of the first tap of output o that lies in [lo, hi), and how many do.
func Inside(a *graph.Axis, o, lo, hi int) (first, taps int) {
	first = o*a.Stride - a.Before
	end := first + a.Reach()
	if first >= lo && end <= hi {
		return first, a.Size
	}
	if first < lo {
		first += ceilDiv(lo-first, a.Dilation) * a.Dilation
	}
	return first, ceilDiv(max(min(end, hi)-first, 0), a.Dilation)
}

// Large reports a window with too many taps for one call. It comes alone, and is done by InPieces.
func (w *Windows) Large() bool { return w.Taps > w.perCall }

// Offsets lists the distances of the taps from Src.
func (w *Windows) Offsets() []int {
	scratch, _ := Scratch[uint8, uint8](w.part, w.Taps*intSize, 0)
	return w.list(view[int](scratch), 0)
}

// list fills offsets with those of the taps from the given one on.
func (w *Windows) list(offsets []int, tap int) []int {
	axes, channels := w.pool.Axes, w.pool.Channels
	last := &axes[len(axes)-1]
	if len(offsets) == 0 {
		return nil
	}
	_, width := Inside(last, w.first%last.Out, 0, last.In)
	for i, row, col := 0, tap/width, tap%width; i < len(offsets); row, col = row+1, 0 {
		start, pixel, rest, stride := 0, w.first/last.Out, row, last.In*channels
		for k := len(axes) - 2; rest > 0; k-- {
			a := &axes[k]
			_, taps := Inside(a, pixel%a.Out, 0, a.In)
			start += rest % taps * a.Dilation * stride
			pixel, rest, stride = pixel/a.Out, rest/taps, stride*a.In
		}
		for ; col < width && i < len(offsets); col, i = col+1, i+1 {
			offsets[i] = start + col*last.Dilation*channels
		}
	}
	return offsets
}

// InPieces reduces a large window in chunks of taps. It gives, per channel, the sum or the maximum of the kernel's
// results. A float64 holds any sum of codes exactly.
func InPieces[T kernels.Number](w *Windows, maximum bool, kernel func(dst []T, offsets []int)) []float64 {
	channels := w.pool.Channels
	scratch, piece := Scratch[uint8, T](w.part, 8*channels+w.perCall*intSize, channels)
	totals, offsets := view[float64](scratch[:8*channels]), view[int](scratch[8*channels:])
	for tap := 0; tap < w.Taps; tap += len(offsets) {
		kernel(piece, w.list(offsets[:min(len(offsets), w.Taps-tap)], tap))
		for c, x := range piece {
			switch {
			case tap == 0:
				totals[c] = float64(x)
			case maximum: // of codes or floats, which a float32 holds exactly
				totals[c] = float64(larger(float32(totals[c]), float32(x)))
			default:
				totals[c] += float64(x)
			}
		}
	}
	return totals
}

// MaxPool runs a max pooling kernel on a part of the output pixels.
func MaxPool[T kernels.Number](p Part, g *kernels.Pool, dst, src []T, kernel func(dst, src []T, offsets []int, pixels, step, channels int)) {
	EachWindows(p, g, func(w Windows) {
		dst, src := dst[w.Dst:], src[w.Src:]
		if !w.Large() {
			kernel(dst, src, w.Offsets(), w.Pixels, w.Step, g.Channels)
			return
		}
		for c, x := range InPieces(&w, true, func(dst []T, offsets []int) { kernel(dst, src, offsets, 1, 0, g.Channels) }) {
			dst[c] = T(x)
		}
	})
}

// AvgPool runs a kernel that averages in float, from a place in its input on, on a part of the output pixels.
func AvgPool(p Part, g *kernels.Pool, dst []float32, kernel func(dst []float32, from int, offsets []int, pixels, step int, divisor float32)) {
	EachWindows(p, g, func(w Windows) {
		if !w.Large() {
			kernel(dst[w.Dst:], w.Src, w.Offsets(), w.Pixels, w.Step, float32(w.Divisor))
			return
		}
		for c, sum := range InPieces(&w, false, func(dst []float32, offsets []int) { kernel(dst, w.Src, offsets, 1, 0, 1) }) {
			dst[w.Dst+c] = float32(sum / float64(w.Divisor))
		}
	})
}
