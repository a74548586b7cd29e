package graph

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
)

// Same selects "same" padding: the output size is the input size divided by the stride, or multiplied when transposed.
// Its value says which end gets more if the total is odd.
type Same string

// The kinds of "same" padding. PyTorch and TensorFlow use SameUpper.
const (
	SameUpper Same = "upper"
	SameLower Same = "lower"
)

// Window is the geometry of a convolution or a pooling, with one entry per spatial axis. A list
// left nil means strides and dilations of 1, and no padding.
type Window struct {
	Size     []int `json:"size"`
	Stride   []int `json:"stride,omitempty"`
	Dilation []int `json:"dilation,omitempty"`
	Before   []int `json:"before,omitempty"`
	After    []int `json:"after,omitempty"`
	// Extra is the output padding of a transposed convolution.
	Extra []int `json:"extra,omitempty"`
	// Same replaces Before and After.
	Same Same `json:"same,omitempty"`
	// Ceil keeps a last window that hangs over the padding, if it starts inside the input.
	Ceil bool `json:"ceil,omitempty"`
}

// Axis is a Window along one axis of a known size. Tap k of output o reads input
// o·Stride + k·Dilation − Before; when transposed, input and output change places.
type Axis struct {
	In, Out                int
	Size, Stride, Dilation int
	Before, After          int
}

// maxExtent bounds each entry of a window, so that products of two cannot overflow.
const maxExtent = 1 << 15

func (w *Window) lists() [6]*[]int {
	return [...]*[]int{&w.Size, &w.Stride, &w.Dilation, &w.Before, &w.After, &w.Extra}
}

// Validate returns an error for a window that is invalid for every input size.
func (w *Window) Validate() error {
	names := [...]string{"kernel size", "stride", "dilation", "padding", "padding", "output padding"}
	least := [...]int{1, 1, 1, 0, 0, 0}
	for i, list := range w.lists() {
		if len(*list) == 0 {
			continue
		}
		if len(*list) != len(w.Size) {
			return fmt.Errorf("%s %v needs %d entries, one per spatial axis", names[i], *list, len(w.Size))
		}
		if slices.Min(*list) < least[i] || slices.Max(*list) > maxExtent {
			return fmt.Errorf("%s %v must be between %d and %d", names[i], *list, least[i], maxExtent)
		}
	}
	if w.Same != "" && w.Same != SameUpper && w.Same != SameLower {
		return fmt.Errorf("same padding %q must be %q or %q", w.Same, SameUpper, SameLower)
	}
	return nil
}

// Axis gives the part of axis i that does not depend on the input: In and Out are zero, and Same is
// not applied.
func (w *Window) Axis(i int) Axis {
	return Axis{
		Size: w.Size[i], Stride: entry(w.Stride, i, 1), Dilation: entry(w.Dilation, i, 1),
		Before: entry(w.Before, i, 0), After: entry(w.After, i, 0),
	}
}

func entry(list []int, i, otherwise int) int {
	if len(list) == 0 {
		return otherwise
	}
	return list[i]
}

// Axes resolves a valid window for an input with the given spatial sizes.
func (w *Window) Axes(spatial []int, transposed bool) ([]Axis, error) {
	if len(spatial) != len(w.Size) {
		return nil, fmt.Errorf("a window of %d axes does not fit the size %v", len(w.Size), spatial)
	}
	axes := make([]Axis, len(spatial))
	for i, in := range spatial {
		a := w.Axis(i)
		if a.In, a.Out = in, w.output(i, size.Of(in), transposed).Int(); a.In < 1 || a.Out < 1 {
			return nil, w.tooLarge(spatial)
		}
		if w.Same != "" {
			total := (a.Out-1)*a.Stride + a.Reach() - a.In
			if transposed {
				total = a.Reach() + entry(w.Extra, i, 0) - a.Stride
			}
			w.split(&a, max(total, 0))
		}
		axes[i] = a
	}
	return axes, nil
}

func (w *Window) tooLarge(spatial []int) error {
	return fmt.Errorf("spatial size %v is too small for the window %v; give a larger input", spatial, w.Size)
}

// output gives the size of spatial axis i of the result, which is below 1 if the window does not fit.
func (w *Window) output(i int, in size.Expr, transposed bool) size.Expr {
	a := w.Axis(i)
	stride, plus := size.Of(a.Stride), func(v int) size.Expr { return in.Plus(size.Of(v)) }
	switch {
	case transposed && w.Same != "":
		return in.Times(stride)
	case transposed:
		return plus(-1).Times(stride).Plus(size.Of(a.Reach() + entry(w.Extra, i, 0) - a.Before - a.After))
	case w.Same != "":
		return plus(a.Stride - 1).Over(stride)
	case !w.Ceil:
		return plus(a.Before + a.After - a.Reach() + a.Stride).Over(stride)
	}
	last := plus(a.Before + a.After - a.Reach() + a.Stride - 1).Over(stride)
	if a.Reach()-a.After >= a.Stride { // so that the last window starts inside the input
		return last.Plus(size.Of(1))
	}
	return last.Plus(size.Less(last.Times(stride), plus(a.Before)))
}

// Reach gives the effective kernel size, dilation included.
func (a Axis) Reach() int { return (a.Size-1)*a.Dilation + 1 }

func (w *Window) split(a *Axis, total int) {
	a.Before, a.After = total/2, total-total/2
	if w.Same == SameLower {
		a.Before, a.After = a.After, a.Before
	}
}
