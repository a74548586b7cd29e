// Package tiling turns a convolution of any rank into calls of the kernels in package tile.
//
// A Layout cuts the weights, once: into phases (a transposed convolution is one ordinary
// convolution per output phase), steps along the sum, and panels of output channels. A grid cuts an
// input of known size into blocks of pixels, and stages a block where a kernel cannot read it in
// place. A Plan runs every panel over every block.
package tiling

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// Layout is the packed form of a convolution's weights for one family of kernels.
type Layout struct {
	kernels.Conv
	Family *tile.Family
	Panels []Panel
	// Slots is the number of columns in all panels, padding included.
	Slots  int
	phases []phase
	steps  int // of all phases
	// pixelsPerVector is how many neighbouring pixels the panels cover. A kernel slides down the image with several,
	// and along a row with one.
	pixelsPerVector int
	// winograd is set if the weights are transformed.
	winograd *winograd
}

// Panel is a run of output channels that one kernel computes.
type Panel struct {
	Kernel        *tile.Kernel
	First, Count  int
	Slot          int // where it starts in the bias and the scales
	index         int
	sourceChannel int
}

// phase is the part of the window that reaches one class of outputs.
type phase struct {
	axes []phaseAxis
	taps []int // the window's tap for each of the phase's own
	// reads says where each entry of tile.Call.Steps points, and rows which row of the weights each
	// element of a step takes, or -1 for none.
	reads     []read
	rows      []int32
	steps     int
	index     int
	firstStep int
	overreads bool
}

// phaseAxis lists the taps of a phase along one axis, in the order in which they meet the input.
type phaseAxis struct {
	residue  int // of tap·dilation by the stride, when transposed
	dilation int
	taps     []int
}

type read struct{ tap, element int32 }

// IsDepthwise reports whether each output channel of c reads only the input channel of its index.
func IsDepthwise(c kernels.Conv) bool { return c.Groups > 1 && c.Groups == c.In && c.In == c.Out }

// maxPhases is far above the 8 of a 3d upsampling by two, or the 1,024 of a patch embedding's gradient.
const maxPhases = 1 << 16

// NewLayout lays out a valid convolution. Its weights are the sum of `terms` matrices in kernel
// order, one after the other.
func NewLayout(c kernels.Conv, f *tile.Family, terms int) (*Layout, error) {
	l := &Layout{Conv: c, Family: f, pixelsPerVector: choosePixelsPerVector(c, f), phases: []phase{{taps: []int{0}}}}
	for i := range c.Window.Size {
		a := c.Window.Axis(i)
		if c.Transposed && a.Stride > maxPhases/len(l.phases) {
			return nil, fmt.Errorf("the strides %v multiply to more than the limit of %d", c.Window.Stride, maxPhases)
		}
		l.phases = extend(l.phases, splitAxis(a, c.Transposed), a.Size)
	}
	for i := range l.phases {
		p := &l.phases[i]
		for term := range terms {
			switch {
			case f.Slides != nil:
				l.stepAsDeclared(p)
			case f.Depthwise:
				l.stepAcrossTaps(p, term*c.FanIn())
			default:
				l.stepAlongRuns(p, term*c.FanIn())
			}
		}
		for f.Short != nil && len(p.reads)%max(f.Short.Steps, 1) != 0 {
			p.reads, p.rows = append(p.reads, p.reads[0]), append(p.rows, slices.Repeat([]int32{-1}, f.Depth)...)
		}
		p.steps, p.index, p.firstStep = len(p.rows)/f.Depth, i, l.steps
		l.steps += p.steps
	}
	l.cutPanels()
	return l, nil
}

func splitAxis(a graph.Axis, transposed bool) []phaseAxis {
	if !transposed {
		whole := phaseAxis{dilation: a.Dilation}
		for tap := range a.Size {
			whole.taps = append(whole.taps, tap)
		}
		return []phaseAxis{whole}
	}
	parts := make([]phaseAxis, a.Stride)
	for residue := range parts {
		parts[residue] = phaseAxis{residue: residue, dilation: 1}
	}
	for tap := a.Size - 1; tap >= 0; tap-- {
		part := &parts[tap*a.Dilation%a.Stride]
		if part.taps = append(part.taps, tap); len(part.taps) == 2 {
			part.dilation = (part.taps[0] - tap) * a.Dilation / a.Stride
		}
	}
	return parts
}

// extend gives the phases of one more axis.
func extend(phases []phase, parts []phaseAxis, size int) []phase {
	var longer []phase
	for _, p := range phases {
		for _, part := range parts {
			next := phase{axes: append(slices.Clone(p.axes), part)}
			for _, outer := range p.taps {
				for _, tap := range part.taps {
					next.taps = append(next.taps, outer*size+tap)
				}
			}
			longer = append(longer, next)
		}
	}
	return longer
}

// stepAlongRuns cuts each contiguous run of inputs into steps. Neighbouring taps are one run in
// channels-last, so a first layer wastes no lanes on its 3 channels. A last, short step starts
// early, with zero weights, so as not to read past the run.
func (l *Layout) stepAlongRuns(p *phase, firstRow int) {
	channels, depth, joined := l.In/l.Groups, l.Family.Depth*max(l.Family.Guard, 1), 1
	if rank := len(p.axes); rank > 0 && l.Groups == 1 && p.axes[rank-1].dilation == 1 {
		joined = len(p.axes[rank-1].taps)
	}
	length := joined * channels
	p.overreads = length < depth
	for tap := 0; tap < len(p.taps); tap += joined {
		for next := 0; next < length; next += depth {
			start := max(min(next, length-depth), 0)
			p.reads = append(p.reads, read{int32(tap), int32(start)})
			for i := start; i < start+depth; i++ {
				row := -1
				if i >= next && i < length {
					row = firstRow + p.taps[tap+i/channels]*channels + i%channels
				}
				p.rows = append(p.rows, int32(row))
			}
		}
	}
}

func (l *Layout) stepAcrossTaps(p *phase, firstRow int) {
	p.overreads = true
	for i, tap := range p.taps {
		p.reads, p.rows = append(p.reads, read{tap: int32(i)}), append(p.rows, int32(firstRow+tap))
	}
	for len(p.rows)%l.Family.Depth != 0 {
		p.reads, p.rows = append(p.reads, p.reads[len(p.reads)-1]), append(p.rows, -1)
	}
}

// cutPanels covers each group with as few panels as it can, and as even: a narrow tile is a slow one.
func (l *Layout) cutPanels() {
	groups, tiles := l.Groups, l.Family.Kernels
	if l.Family.Depthwise {
		groups = 1
	}
	columns := l.pixelsPerVector * l.Out / groups
	for group := range groups {
		for first, end := group*columns, (group+1)*columns; first < end; {
			share := ceilDiv(end-first, ceilDiv(end-first, tiles[0].Columns))
			k := len(tiles) - 1
			for tiles[k].Columns < share {
				k--
			}
			if l.Family.Overlaps && columns >= tiles[k].Columns {
				first = min(first, end-tiles[k].Columns)
			}
			p := Panel{&tiles[k], first, min(tiles[k].Columns, end-first), l.Slots, len(l.Panels), group * l.In / groups}
			if l.Family.Depthwise {
				p.sourceChannel = first
			}
			l.Panels = append(l.Panels, p)
			l.Slots += p.Kernel.Columns
			first += p.Count
		}
	}
}

// channel gives the output channel of a column of a panel.
func (l *Layout) channel(p *Panel, column int) int {
	if l.pixelsPerVector > 1 {
		return (p.First + column) % l.Out
	}
	return p.First + column
}

// Reads gives the form in which inputs are staged.
func (l *Layout) Reads() tile.Element {
	if l.Family.Element == tile.Words && (l.winograd != nil || l.Family.Slides != nil) {
		return tile.Bytes // they are widened as they are loaded
	}
	return l.Family.Element
}

// Bytes gives the size of the packed weights.
func (l *Layout) Bytes() int { return l.steps * l.Slots * l.Family.StepBytes() }

// offset gives where the weights of a panel start.
func (l *Layout) offset(p *phase, panel *Panel) int {
	return (p.firstStep*l.Slots + panel.Slot*p.steps) * l.Family.StepBytes()
}

// Kernel names the kernel that does most of the work.
func (l *Layout) Kernel() string {
	k := l.Panels[0].Kernel
	if l.winograd != nil {
		return fmt.Sprintf("%s-%dx%d-winograd%d", l.Family.Name, k.Rows, k.Columns, l.winograd.Size)
	}
	return fmt.Sprintf("%s-%dx%d", l.Family.Name, k.Rows, k.Columns)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
