package tiling

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// A sliding kernel moves along a row, with a channel in each lane. Where few channels would leave lanes idle, it moves
// down the image instead: its lanes then hold several neighbouring pixels, and it sees the window transposed.

const (
	// slideDownCost is the time of sliding down relative to sliding along a row, since its lines are shorter.
	slideDownCost = 1.25
	// maxSlideDownColumns bounds the copies of the weights.
	maxSlideDownColumns = 512
	// A block that slides down needs rows enough to pay for the start of each line.
	tallBlockBytes, tallBlockPixels = 128 << 10, 4096
)

// choosePixelsPerVector gives the number of pixels that needs the fewest panels per pixel.
func choosePixelsPerVector(c kernels.Conv, f *tile.Family) int {
	ordinary := func(axis int) bool { return c.Window.Axis(axis).Stride == 1 && c.Window.Axis(axis).Dilation == 1 }
	if f.Slides == nil || len(c.Window.Size) != 2 || !ordinary(0) || !ordinary(1) {
		return 1
	}
	panels := func(pixels int) float64 {
		return float64(ceilDiv(pixels*c.Out, f.Kernels[0].Columns)) / float64(pixels)
	}
	best, least := 1, panels(1)
	for pixels := 2; pixels <= maxSlideDownColumns/c.Out; pixels++ {
		if cost := slideDownCost * panels(pixels); cost < 0.95*least { // a small gain is lost at the end of a row
			best, least = pixels, cost
		}
	}
	return best
}

func (l *Layout) stepAsDeclared(p *phase) {
	size, apart := l.Family.Slides.Size, l.Family.Slides.Size
	if l.pixelsPerVector > 1 {
		apart = 1
	}
	p.overreads = true
	for row := range size {
		p.reads = append(p.reads, read{tap: int32(row * apart)})
	}
	for _, tap := range l.Family.Slides.Taps {
		if l.pixelsPerVector > 1 && tap >= 0 {
			tap = tap%size*size + tap/size
		}
		p.rows = append(p.rows, int32(tap))
	}
}

// lines gives the first pixel of each line of a block.
func (g *grid) lines(pixelsPerVector int) []tile.Pixel {
	pixels, apart := g.pixels, g.axes[len(g.axes)-1].block
	if pixelsPerVector > 1 {
		pixels, apart = pixels[:apart], pixelsPerVector
	}
	var firsts []tile.Pixel
	for line := range slices.Chunk(pixels, apart) {
		firsts = append(firsts, line[0])
	}
	return firsts
}

func (p *Plan) setSlidingOperands(w *worker, panel *Panel) {
	p.setOutputs(w, panel)
	w.call.Weights, w.call.Steps = unsafe.Pointer(&p.packed.Weights[p.packed.offset(w.part.phase, panel)]), w.part.steps
}

// slideAlong takes a dilated row as several lines, each of which sees an ordinary window.
func (p *Plan) slideAlong(w *worker, panel *Panel) {
	c, pt := &w.call, w.part
	along := &pt.axes[len(pt.axes)-1]
	width := min(along.block, len(w.pixels))
	p.setSlidingOperands(w, panel)
	c.Pixels = pt.lines[:len(w.pixels)/width]
	c.Line = tile.Line{SrcStep: along.Dilation * pt.channels * pt.element, DstStep: along.Dilation * pt.dstBytes}
	for first, dst := 0, c.Dst; first < min(along.Dilation, width); first++ {
		c.Src, c.Dst = unsafe.Add(w.src, (first*pt.channels+panel.sourceChannel)*pt.element), unsafe.Add(dst, first*pt.dstBytes)
		c.Line.Count = ceilDiv(width-first, along.Dilation)
		panel.Kernel.Run(c)
	}
}

func (p *Plan) slideDown(w *worker, panel *Panel) {
	c, pt := &w.call, w.part
	down, width := &pt.axes[1], min(pt.axes[2].block, len(w.pixels))
	height, pitch, columns := min(down.block, len(w.pixels)/width), p.packed.pixelsPerVector*pt.channels, width*pt.channels-panel.First
	if columns <= 0 {
		return
	}
	whole := (columns - panel.Count + pitch) / pitch
	p.setSlidingOperands(w, panel)
	c.Line = tile.Line{Count: height, SrcStep: down.stagedStride * pt.channels * pt.element, DstStep: down.dstStride * pt.dstBytes}
	for sample, dst := 0, c.Dst; sample < len(w.pixels); sample += height * width {
		corner := w.pixels[sample]
		c.Src, c.Dst = unsafe.Add(w.src, int(corner.Src)+panel.First*pt.element), unsafe.Add(dst, corner.Dst)
		if c.Pixels, c.Columns = pt.lines[:whole], panel.Count; whole > 0 {
			panel.Kernel.Run(c)
		}
		if c.Columns = columns - whole*pitch; c.Columns > 0 {
			c.Pixels = pt.lines[whole:][:1]
			panel.Kernel.Run(c)
		}
	}
}
