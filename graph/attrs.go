package graph

import (
	"math"
	"slices"
)

// Attrs holds the attributes of a node. Each operation says which of them it reads. A negative axis counts from the
// end.
type Attrs struct {
	Dims      []int `json:"dims,omitempty"`
	Axis      int   `json:"axis,omitempty"`
	Signed    bool  `json:"signed,omitempty"`
	Trainable bool  `json:"trainable,omitempty"`

	Window   *Window `json:"window,omitempty"`
	Groups   int     `json:"groups,omitempty"`
	CountPad bool    `json:"count_pad,omitempty"`
	// Rank is the number of spatial axes that a batch norm or global pool requires, or 0 for any. The input
	// of a linear layer has exactly that many.
	Rank int `json:"rank,omitempty"`

	// Epsilon and Momentum are those of batch norm, as in PyTorch. A Frozen one uses its running
	// statistics in training too.
	Epsilon  float32 `json:"epsilon,omitempty"`
	Momentum float32 `json:"momentum,omitempty"`
	Frozen   bool    `json:"frozen,omitempty"`

	// Clip clamps a float result. Convert moves it into the Lo and Hi of a node that gives codes.
	Clip  *Bounds `json:"clip,omitempty"`
	Alpha float32 `json:"alpha,omitempty"`
	Beta  float32 `json:"beta,omitempty"`

	Spans       []Span      `json:"spans,omitempty"`
	Pad         *Padding    `json:"pad,omitempty"`
	Resize      *Resampling `json:"resize,omitempty"`
	Block       int         `json:"block,omitempty"`
	BlocksFirst bool        `json:"blocks_first,omitempty"`

	// Drop removes the reduced axes, as keepdim=False does.
	Drop bool `json:"drop,omitempty"`
	// Ascending makes a TopK take the smallest values, as largest=False does.
	Ascending bool `json:"ascending,omitempty"`
	// Bits, unless it is 0, is the bit width to which a recurrent layer quantizes its weights.
	Bits int `json:"bits,omitempty"`
	// ResetFirst is ONNX's linear_before_reset=0: a GRU applies its reset gate before the hidden matmul, unlike PyTorch.
	ResetFirst bool `json:"reset_first,omitempty"`
	// Number is the value of a Size.
	Number float64 `json:"number,omitempty"`

	// Sizes, unless it is nil, has an entry for each of the Dims of a Reshape, an Expand or a TopK, for the Start and End of each
	// span, for the amounts Before and then After of a Pad, for the Sizes or Factors of a Resize, or for the one setting of a Size or a
	// Choose. An entry that is not empty replaces that setting by an expression over the sizes of the model's inputs,
	// which docs/formats.md defines.
	Sizes []string `json:"sizes,omitempty"`
	// Requires holds the conditions of an Input.
	Requires []Condition `json:"requires,omitempty"`
}

func (a Attrs) clone() Attrs {
	a.Dims, a.Spans, a.Clip = slices.Clone(a.Dims), slices.Clone(a.Spans), clonePointer(a.Clip)
	a.Sizes, a.Requires = slices.Clone(a.Sizes), slices.Clone(a.Requires)
	if a.Window = clonePointer(a.Window); a.Window != nil {
		for _, list := range a.Window.lists() {
			*list = slices.Clone(*list)
		}
	}
	if a.Pad = clonePointer(a.Pad); a.Pad != nil {
		a.Pad.Before, a.Pad.After = slices.Clone(a.Pad.Before), slices.Clone(a.Pad.After)
	}
	if a.Resize = clonePointer(a.Resize); a.Resize != nil {
		a.Resize.Factors, a.Resize.Sizes = slices.Clone(a.Resize.Factors), slices.Clone(a.Resize.Sizes)
	}
	return a
}

// Bounds is a closed interval. An open side is ±math.MaxFloat32.
type Bounds struct {
	Lo float32 `json:"lo"`
	Hi float32 `json:"hi"`
}

// ReLU gives the bounds [0, ∞).
func ReLU() *Bounds { return &Bounds{0, math.MaxFloat32} }

// ReLU6 gives the bounds [0, 6].
func ReLU6() *Bounds { return &Bounds{0, 6} }

// Limits gives the bounds with open sides as infinities. Nil bounds are open on both sides.
func (b *Bounds) Limits() (lo, hi float32) {
	lo, hi = float32(math.Inf(-1)), float32(math.Inf(1))
	if b != nil && b.Lo > -math.MaxFloat32 {
		lo = b.Lo
	}
	if b != nil && b.Hi < math.MaxFloat32 {
		hi = b.Hi
	}
	return lo, hi
}

// Span is Start:End:Step along an axis, as in Python. Step is not 0.
type Span struct {
	Axis  int `json:"axis"`
	Start int `json:"start"`
	End   int `json:"end"`
	Step  int `json:"step"`
}

// ToEnd is the End of a Span that runs to the end of any axis; -ToEnd is that of a backward one.
const ToEnd = math.MaxInt32

// Resolve gives the first index and the length of the slice on an axis of the given size.
func (s Span) Resolve(size int) (first, count int) {
	floor, sign := 0, 1
	if s.Step < 0 {
		floor, sign = -1, -1
	}
	place := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, floor), size+floor)
	}
	first = place(s.Start)
	if distance := sign * (place(s.End) - first); distance > 0 {
		count = (distance-1)/(sign*s.Step) + 1
	}
	return first, count
}

// PadMode is a padding mode.
type PadMode string

// The padding modes, with PyTorch's meanings.
const (
	Constant  PadMode = "constant"
	Reflect   PadMode = "reflect"
	Replicate PadMode = "replicate"
	Circular  PadMode = "circular"
)

// Padding extends the last len(Before) axes. A negative amount crops.
type Padding struct {
	Before []int   `json:"before"`
	After  []int   `json:"after"`
	Mode   PadMode `json:"mode"`
	Fill   float32 `json:"fill,omitempty"`
}

// Source gives the input index that padded position i reads on an axis of the given size, or -1 for Fill.
func (m PadMode) Source(i, size int) int {
	if i >= 0 && i < size {
		return i
	}
	switch m {
	case Reflect:
		period := max(2*size-2, 1)
		i = (i%period + period) % period
		return min(i, period-i)
	case Replicate:
		return min(max(i, 0), size-1)
	case Circular:
		return (i%size + size) % size
	default:
		return -1
	}
}
