package kernels

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Conv is the geometry of a convolution of any spatial rank. A linear layer is one of rank 0.
//
// Kernels take its weights in kernel order, (kernel..., In/Groups, Out): output channels come last,
// as they do in activations, so that the same vector passes serve both.
type Conv struct {
	Window     graph.Window
	In, Out    int
	Groups     int
	Transposed bool
}

// ConvOf gives the geometry of a weighted node whose weight has the shape (out, in/groups, kernel...).
func ConvOf(n *graph.Node, weight []int) Conv {
	c := Conv{Out: weight[0], Groups: 1, Transposed: n.Op == graph.ConvTranspose}
	if n.Op == graph.Conv || c.Transposed {
		c.Window, c.Groups = *n.Window, n.Groups
	}
	if c.Window.Size == nil && n.Rank > 0 {
		c.Window.Size = slices.Repeat([]int{1}, n.Rank)
	}
	c.In = weight[1] * c.Groups
	return c
}

// Taps gives the number of positions in the window.
func (c Conv) Taps() int { return graph.Elements(c.Window.Size) }

// FanIn gives the number of weights of one output channel.
func (c Conv) FanIn() int { return c.Taps() * (c.In / c.Groups) }

// Validate reports a geometry that no kernel can run.
func (c Conv) Validate() error {
	if c.In < 1 || c.Out < 1 || c.Groups < 1 || c.In%c.Groups != 0 || c.Out%c.Groups != 0 {
		return fmt.Errorf("%d input and %d output channels do not divide into %d groups", c.In, c.Out, c.Groups)
	}
	return c.Window.Validate()
}

// reorderBlock is how many output channels are moved together: few enough that all their source
// lines stay in the first-level cache.
const reorderBlock = 8

// ToKernelOrder copies weights from a graph's order, (Out, In/Groups, kernel...), into kernel order.
func ToKernelOrder[T Number](c Conv, dst, src []T) { reorder(c, dst, src, true) }

// FromKernelOrder undoes ToKernelOrder.
func FromKernelOrder[T Number](c Conv, dst, src []T) { reorder(c, src, dst, false) }

func reorder[T Number](c Conv, kernel, stored []T, toKernel bool) {
	taps, inputs, fanIn := c.Taps(), c.In/c.Groups, c.FanIn()
	for first := 0; first < c.Out; first += reorderBlock {
		width := min(reorderBlock, c.Out-first)
		for in := range inputs {
			for tap := range taps {
				row, column := kernel[(tap*inputs+in)*c.Out+first:][:width], stored[first*fanIn+in*taps+tap:]
				switch {
				case !toKernel:
					for i, w := range row {
						column[i*fanIn] = w
					}
				case width == reorderBlock: // unrolled, since every model is loaded through here
					row[0], row[1], row[2], row[3] = column[0], column[fanIn], column[2*fanIn], column[3*fanIn]
					row[4], row[5], row[6], row[7] = column[4*fanIn], column[5*fanIn], column[6*fanIn], column[7*fanIn]
				default:
					for i := range row {
						row[i] = column[i*fanIn]
					}
				}
			}
		}
	}
}
