package autograd

import (
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/kernels/training"
)

// Broadcasting, slicing, concatenation, padding, resizing and average pooling are linear and separable. Along each axis
// they multiply by a sparse matrix, so their gradients all multiply by its transpose.

// link is a diagonal run of that matrix: y[out+i] += weight·x[in+i] for i below length.
type link struct {
	in, out, length int
	weight          float32
}

// links is the sparse matrix of one axis.
type links []link

// with adds one position, as part of the last link if it can.
func (l links) with(in, out int, weight float32) links {
	if len(l) > 0 {
		if last := &l[len(l)-1]; last.in+last.length == in && last.out+last.length == out && last.weight == weight {
			last.length++
			return l
		}
	}
	return append(l, link{in, out, 1, weight})
}

// backwardAlong multiplies the gradient t by the transposed matrix of an axis. size is the input's size on that axis.
func (f *formula) backwardAlong(t *expr, axis, size int, through links) *expr {
	if size == t.shape[axis] && slices.Equal(through, links{{0, 0, size, 1}}) {
		return t
	}
	shape := slices.Clone(t.shape)
	shape[axis] = size
	// dy is stored as (outer, out, inner), and dx as (outer, size, inner).
	stored, at := inMemory(t.shape), storedAxis(axis, len(shape))
	outer, out, inner := graph.Elements(stored[:at]), stored[at], graph.Elements(stored[at+1:])
	var dx, dy []float32
	task := func(part pass.Part) {
		for row := part.Lo; row < part.Hi; row++ {
			through.backward(dx[row*size*inner:][:size*inner], dy[row*out*inner:], inner, f.kernels)
		}
	}
	return newExpr(shape, func(dst []float32, operands [][]float32) {
		dx, dy = dst, operands[0]
		f.model.loop.For(outer, max(pass.Grain/(max(size, out)*inner), 1), task)
	}, t)
}

// backward overwrites dx with the transposed matrix times dy. Each position has inner values.
func (l links) backward(dx, dy []float32, inner int, k *training.Kernels) {
	clear(dx)
	for _, run := range l {
		if run.length*inner == 1 { // not worth a call
			dx[run.in] += float32(dy[run.out] * run.weight)
			continue
		}
		dst, src := dx[run.in*inner:][:run.length*inner], dy[run.out*inner:]
		for from := 0; from < len(dst); from += pass.Grain {
			to := min(from+pass.Grain, len(dst))
			k.AddScaled(dst[from:to], src[from:to], run.weight)
		}
	}
}

// backwardOfCopy is backwardAlong where each output position copies the input at source, or nothing if that is negative.
func (f *formula) backwardOfCopy(t *expr, axis, size int, source func(out int) int) *expr {
	var through links
	for out := range t.shape[axis] {
		if in := source(out); in >= 0 {
			through = through.with(in, out, 1)
		}
	}
	return f.backwardAlong(t, axis, size, through)
}

// sumTo reduces t to a shape that was broadcast to it, like PyTorch's sum_to_size.
func (f *formula) sumTo(t *expr, shape []int) *expr {
	rank := len(t.shape)
	padded := append(slices.Repeat([]int{1}, rank-len(shape)), shape...)
	// The spatial axes go first, which have long runs and a batch to share between threads.
	for i := range rank {
		if axis := (i + 2) % rank; padded[axis] == 1 {
			t = f.sumAlong(t, axis)
		}
	}
	return f.reshaped(t, shape)
}

func (f *formula) sumAlong(t *expr, axis int) *expr {
	return f.backwardOfCopy(t, (axis+len(t.shape))%len(t.shape), 1, func(int) int { return 0 })
}

func concatGradient(f *formula, slot int) *expr {
	axis, start := (f.Node.Axis+len(f.dy.shape))%len(f.dy.shape), 0
	for _, earlier := range f.x[:slot] {
		start += earlier.shape[axis]
	}
	span := graph.Span{Axis: axis, Start: start, End: start + f.x[slot].shape[axis], Step: 1}
	return f.node(graph.Slice, graph.Attrs{Spans: []graph.Span{span}}, f.dy)
}

func sliceGradient(f *formula, _ int) *expr {
	t, shape := f.dy, f.x[0].shape
	for _, span := range f.sized.Spans {
		axis := (span.Axis + len(shape)) % len(shape)
		first, _ := span.Resolve(shape[axis])
		t = f.backwardOfCopy(t, axis, shape[axis], func(out int) int { return first + out*span.Step })
	}
	return t
}

func gatherGradient(f *formula, _ int) *expr {
	shape := f.x[0].shape
	axis := (f.Node.Axis + len(shape)) % len(shape)
	return f.backwardOfCopy(f.dy, axis, shape[axis], func(out int) int { return (f.Node.Dims[out] + shape[axis]) % shape[axis] })
}

func padGradient(f *formula, _ int) *expr {
	t, shape, pad := f.dy, f.x[0].shape, f.sized.Pad
	for i, before := range pad.Before {
		axis := len(shape) - len(pad.Before) + i
		t = f.backwardOfCopy(t, axis, shape[axis], func(out int) int { return pad.Mode.Source(out-before, shape[axis]) })
	}
	return t
}

func resizeGradient(f *formula, _ int) *expr {
	t := f.dy
	for i, size := range f.x[0].shape[2:] {
		var through links
		for out, taps := range f.sized.Resize.Taps(i, size) {
			for _, tap := range taps {
				if tap.Weight != 0 {
					through = through.with(tap.Index, out, tap.Weight)
				}
			}
		}
		t = f.backwardAlong(t, 2+i, size, through)
	}
	return t
}

// averageGradient relies on a window's divisor being the product of one count per axis.
func averageGradient(f *formula, _ int) *expr {
	t := f.dy
	axes, err := f.Node.Window.Axes(f.x[0].shape[2:], false)
	if err != nil {
		f.err = err
	}
	for i, a := range axes {
		shares := tapWeights(a, f.Node.CountPad)
		var through links
		for tap := range a.Size { // outermost, so that with a stride of 1 a tap is one long link
			for out, share := range shares {
				if in := out*a.Stride + tap*a.Dilation - a.Before; in >= 0 && in < a.In {
					through = through.with(in, out, share)
				}
			}
		}
		t = f.backwardAlong(t, 2+i, a.In, through)
	}
	return t
}

// tapWeights gives the weight of a tap in each window along an axis.
func tapWeights(a graph.Axis, countPad bool) []float32 {
	lo, hi := 0, a.In
	if countPad {
		lo, hi = -a.Before, a.In+a.After
	}
	shares := make([]float32, a.Out)
	for out := range shares {
		_, count := pass.Inside(&a, out, lo, hi)
		shares[out] = 1 / float32(max(count, 1))
	}
	return shares
}

func globalAverageGradient(f *formula, _ int) *expr {
	spatial := f.x[0].shape[2:]
	share := f.apply(graph.Div, f.dy, scalar(float32(graph.Elements(spatial))))
	return f.node(graph.Resize, graph.Attrs{Resize: &graph.Resampling{Sizes: spatial, Sampling: graph.Floor, Alignment: graph.Asymmetric}}, share)
}

func reshapeGradient(f *formula, _ int) *expr { return f.reshaped(f.dy, f.x[0].shape) }

func unshuffleGradient(f *formula, _ int) *expr {
	return f.node(graph.PixelShuffle, graph.Attrs{Block: f.Node.Block, BlocksFirst: f.Node.BlocksFirst}, f.dy)
}

func choiceGradient(f *formula, slot int) *expr {
	if slot == f.sized.Axis {
		return f.dy
	}
	return zeros(f.x[slot].shape)
}

func transposeGradient(f *formula, _ int) *expr {
	inverse := make([]int, len(f.Node.Dims))
	for i, axis := range f.Node.Dims {
		inverse[axis] = i
	}
	return f.node(graph.Transpose, graph.Attrs{Dims: inverse}, f.dy)
}

// shuffleGradient sees a pixel shuffle as the transposition of a tensor with an axis for each block.
// Both sides of it are the memory of channels-last values as it lies, with no copy.
func shuffleGradient(f *formula, _ int) *expr {
	x, block := f.x[0].shape, f.Node.Block
	spatial := len(x) - 2
	// The stored axes of dy are (N, size, block, size, block..., C). Those of dx take them in this order.
	stored, sizes, blocks := []int{x[0]}, []int{0}, []int{}
	for i, size := range x[2:] {
		stored, sizes, blocks = append(stored, size, block), append(sizes, 1+2*i), append(blocks, 2+2*i)
	}
	stored = append(stored, f.dy.shape[1])
	order := slices.Concat(sizes, []int{1 + 2*spatial}, blocks)
	if f.Node.BlocksFirst {
		order = slices.Concat(sizes, blocks, []int{1 + 2*spatial})
	}
	rank := len(stored)
	shape, dims := make([]int, rank), make([]int, rank)
	axisOf := make([]int, rank)
	for axis := range rank {
		shape[axis], axisOf[storedAxis(axis, rank)] = stored[storedAxis(axis, rank)], axis
	}
	for axis := range rank {
		dims[axis] = axisOf[order[storedAxis(axis, rank)]]
	}
	moved := f.node(graph.Transpose, graph.Attrs{Dims: dims}, &expr{shape: shape})
	return newExpr(x, moved.compute, f.dy)
}
