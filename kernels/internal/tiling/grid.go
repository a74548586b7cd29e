package tiling

import (
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// grid is one phase of a convolution over an input of known size, cut into blocks. A block spans
// whole inner axes, part of one axis, and one index of each axis further out, so the pixels of a
// short block are the first of a full one.
type grid struct {
	axes      []axis // the batch first
	cut       int    // the axis of which a block holds a part
	blocks    int
	pixels    []tile.Pixel
	taps      []int32 // the byte offset of each tap from its pixel
	firstDst  int     // the pixel at which the outputs of this phase start
	channels  int
	dstBytes  int // of a pixel
	element   int // the size of what the kernel reads
	stageSize int // 0 if the kernel reads the input in place
}

// axis is an ordinary convolution along one axis. Strides in memory count pixels.
type axis struct {
	graph.Axis
	srcStride, dstStride int
	block                int
	// Index j of a staged block holds input stagedInputs[j], counted from the first that the block reads. Output o
	// finds its tap k at o·outStep + k·tapStep.
	stagedInputs     []int
	outStep, tapStep int
	stagedStride     int
}

// overreadSlack covers the widest load of any kernel.
const overreadSlack = 256

// newGrid lays a phase over an input. It gives nil if the phase has no outputs.
func newGrid(l *Layout, p *phase, batch int, window []graph.Axis, dstSize int) *grid {
	g := &grid{channels: l.In, dstBytes: l.Out * dstSize, element: l.Reads().Size()}
	g.axes = make([]axis, 1+len(window))
	srcStride, dstStride := 1, 1
	for i, w := range slices.Backward(window) {
		a := axis{Axis: w, srcStride: srcStride, dstStride: dstStride}
		if l.Transposed {
			part := p.axes[i]
			first := ((part.residue-w.Before)%w.Stride + w.Stride) % w.Stride
			if first >= w.Out {
				return nil
			}
			a.Out, a.Size, a.Stride, a.Dilation = ceilDiv(w.Out-first, w.Stride), max(len(part.taps), 1), 1, part.dilation
			if a.Before = 0; len(part.taps) > 0 {
				a.Before = (part.taps[0]*w.Dilation - first - w.Before) / w.Stride
			}
			g.firstDst += first * dstStride
			a.dstStride *= w.Stride
		}
		if l.winograd != nil && i >= len(window)-l.winograd.axes {
			a.Axis = l.winograd.tiled(w)
			a.dstStride *= a.Stride
		}
		g.axes[1+i] = a
		srcStride, dstStride = srcStride*w.In, dstStride*w.Out
	}
	g.axes[0] = axis{Axis: pointwise(batch), srcStride: srcStride, dstStride: dstStride}
	g.joinPointwiseAxes()
	return g
}

func pointwise(size int) graph.Axis {
	return graph.Axis{In: size, Out: size, Size: 1, Stride: 1, Dilation: 1}
}

// joinPointwiseAxes makes one axis of leading axes that the window does not see, so that blocks
// need not end where rows do.
func (g *grid) joinPointwiseAxes() {
	for len(g.axes) > 1 {
		outer, inner := g.axes[0], &g.axes[1]
		if inner.Size != 1 || inner.Stride != 1 || inner.Before != 0 || inner.In != inner.Out ||
			outer.dstStride != inner.dstStride*inner.Out {
			return
		}
		inner.Axis = pointwise(outer.In * inner.In)
		g.axes = g.axes[1:]
	}
}

// padded reports whether any tap falls outside the input.
func (g *grid) padded() bool {
	return slices.ContainsFunc(g.axes, func(a axis) bool { return a.Before > 0 || a.span(a.Out)-a.Before > a.In })
}

// span gives the distance from the first input that count outputs read to just past the last.
func (a *axis) span(count int) int { return (count-1)*a.Stride + a.Reach() }

// extent gives the staged size of axis i for count outputs. Where taps lie far apart it is cheaper
// to stage what each one reads than all that is between them, but rows stay whole.
func (g *grid) extent(i, count int) int {
	a := &g.axes[i]
	if i == len(g.axes)-1 {
		return a.span(count)
	}
	return min(a.span(count), count*a.Size)
}

// outputs gives the number of output pixels.
func (g *grid) outputs() int {
	count := 1
	for _, a := range g.axes {
		count *= a.Out
	}
	return count
}

// cutBlocks makes the blocks as large as a number of pixels and of input bytes allows, and even.
func (g *grid) cutBlocks(maxPixels, maxBytes int) {
	for i := range g.axes {
		g.axes[i].block = 1
	}
	fits := func() bool {
		pixels, bytes := 1, float64(g.channels*g.element)
		for i, a := range g.axes {
			pixels, bytes = pixels*a.block, bytes*float64(g.extent(i, a.block))
		}
		return pixels <= maxPixels && (bytes <= float64(maxBytes) || pixels <= minBlockPixels)
	}
	for g.cut = len(g.axes) - 1; ; g.cut-- {
		a := &g.axes[g.cut]
		for step := 1 << 12; step > 0; step /= 2 {
			if a.block += step; a.block > a.Out || !fits() {
				a.block -= step
			}
		}
		a.block = ceilDiv(a.Out, ceilDiv(a.Out, a.block))
		if a.block < a.Out || g.cut == 0 {
			break
		}
	}
	g.blocks = 1
	for _, a := range g.axes {
		g.blocks *= ceilDiv(a.Out, a.block)
	}
}

// minBlockPixels keeps tiles full when the inputs of a few pixels already overflow the cache.
const minBlockPixels = 48

var errTooLarge = errors.New("the window spans more than 2 GB of memory; use a smaller window, stride or dilation")

// address fills the tables of offsets, into the input itself or into a staged block.
func (g *grid) address(staged bool) error {
	pixelBytes, stride := g.channels*g.element, 1
	for i := range slices.Backward(g.axes) {
		a := &g.axes[i]
		a.outStep, a.tapStep, a.stagedStride = a.Stride, a.Dilation, a.srcStride
		if !staged {
			continue
		}
		extent := g.extent(i, a.block)
		if extent > (math.MaxInt32-overreadSlack)/pixelBytes/stride {
			return errTooLarge
		}
		a.stagedStride, stride = stride, stride*extent
		g.stageSize = stride * pixelBytes
		if i < len(g.axes)-1 {
			a.listStagedInputs(extent)
		}
	}
	g.pixels, g.taps = []tile.Pixel{{}}, []int32{0}
	farthest := 0.0
	for _, a := range g.axes {
		src, dst := a.stagedStride*pixelBytes, a.dstStride*g.dstBytes
		farthest += float64(a.block-1) * float64(dst)
		pixels, taps := make([]tile.Pixel, 0, len(g.pixels)*a.block), make([]int32, 0, len(g.taps)*a.Size)
		for _, p := range g.pixels {
			for o := range a.block {
				pixels = append(pixels, tile.Pixel{Src: p.Src + int32(o*a.outStep*src), Dst: p.Dst + int32(o*dst)})
			}
		}
		for _, offset := range g.taps {
			for k := range a.Size {
				taps = append(taps, offset+int32(k*a.tapStep*src))
			}
		}
		g.pixels, g.taps = pixels, taps
	}
	if farthest > math.MaxInt32 {
		return errTooLarge
	}
	return nil
}

func (a *axis) listStagedInputs(extent int) {
	a.stagedInputs = make([]int, extent)
	for j := range a.stagedInputs {
		a.stagedInputs[j] = j
	}
	if extent < a.span(a.block) {
		a.outStep, a.tapStep = 1, a.block
		for j := range a.stagedInputs {
			a.stagedInputs[j] = j%a.block*a.Stride + j/a.block*a.Dilation
		}
	}
}

// inPlace reports whether a kernel that reads the input's own type can do without staging.
func (g *grid) inPlace(p *phase) bool {
	size := float64(g.axes[0].In) * float64(g.axes[0].srcStride) * float64(g.channels*g.element)
	return !p.overreads && !g.padded() && size <= math.MaxInt32
}

// block is one block of a grid.
type block struct {
	origin [graph.MaxRank]int // the first input that it reads along each axis, which may be padding
	pixels []tile.Pixel
	dst    int // in bytes
}

func (g *grid) locate(b *block, index int) {
	count, dst := 1, g.firstDst
	for i := len(g.axes) - 1; i >= 0; i-- {
		a, first := &g.axes[i], 0
		if a.block < a.Out {
			parts := ceilDiv(a.Out, a.block)
			first, index = index%parts*a.block, index/parts
		}
		b.origin[i] = first*a.Stride - a.Before
		count *= min(a.block, a.Out-first)
		dst += first * a.dstStride
	}
	b.pixels, b.dst = g.pixels[:count], dst*g.dstBytes
}
