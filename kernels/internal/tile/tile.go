// Package tile describes the inner loops of every convolution, which are below kernels/int8 and
// kernels/f32. Each one computes a few pixels by a few
// output channels in registers, and all are driven by one descriptor, a Call.
//
// A kernel knows nothing of windows, ranks or padding: two tables of offsets say where the operands
// are. It declares the layout that it wants, packing follows, and it checks nothing.
package tile

import "unsafe"

// Call asks a kernel, for every pixel p and every column c below Columns, for
//
//	sum := Bias[c]
//	for s := range steps {
//		for d := range Depth {
//			sum += x(p, s, d, c) * Weights[s][c][d]
//		}
//	}
//	finish(Dst + p.Dst, c, sum) // as Mode says
//
// In a dense kernel, x is element d at Src + p.Src + Steps[s]. In a depthwise one, it is element c
// at Src + p.Src + Steps[s·Depth + d]. Weights, Bias and Scale have the kernel's full width, in its
// Order or SumOrder, and a depthwise kernel reads its full width of Src. Only Columns results are written.
type Call struct {
	Src, Dst, Weights unsafe.Pointer
	Bias              unsafe.Pointer // int32, or float32 for Floats
	Scale             *float32       // integer kernels only
	// Bounds is what ChannelCodes needs: the full width of Lo, of Hi, and of Zero as int32, in SumOrder.
	Bounds  *float32
	Pixels  []Pixel // at least one
	Steps   []int32 // byte offsets; may be empty
	Columns int
	Mode    Mode
	// Resume, which only the products of a Winograd and the Finish of a Matrix know, replaces the steps by the full width of
	// sums at Src + p.Src. Steps must be empty.
	Resume bool

	// Guards is what a family with a Guard needs.
	Guards *int8
	// Line is what a family that Slides needs.
	Line Line

	// A kernel may prefetch Ahead, and move it on by AheadStep bytes, once a step.
	Ahead     uintptr
	AheadStep int

	// Lo and Hi clamp floats. For codes they are less the zero point, as quant.Params.Limits gives them.
	Lo, Hi float32
	// Zero and Lowest are the zero point and the lowest code.
	Zero   int16
	Lowest uint8
}

// Pixel holds the byte offsets of one row of a tile.
type Pixel struct{ Src, Dst int32 }

// Line says that each of a call's Pixels is the first of Count outputs, DstStep bytes apart, whose
// inputs are SrcStep bytes apart. Steps then holds the offsets of the window's rows, which are evenly spaced.
type Line struct{ Count, SrcStep, DstStep int }

// Mode says what becomes of a sum.
type Mode int

// The modes. Clamping lets NaN through.
const (
	// Codes stores out(f32(sum)·Scale) as a byte.
	Codes Mode = iota
	// PlainCodes is Codes for the full range, a zero point of 0 and products that are known to fit an
	// int32, so that saturating packs are all the clamping it needs. A kernel may treat it as Codes.
	PlainCodes
	// ChannelCodes is Codes with the Bounds of each column.
	ChannelCodes
	// Store stores a clamped float: f32(sum)·Scale in an integer kernel, and the sum in a float one.
	Store
	// PlainStore, in integer kernels, is Store where Lo and Hi are infinite. A kernel may treat it as Store.
	PlainStore
	// Accumulate, in float kernels, adds the sum to what is there and then clamps.
	Accumulate
	// Sums, which only the products of a Winograd know, stores the full width of sums as they are.
	Sums
)

// Element is the form in which a kernel reads activations.
type Element int

// The elements.
const (
	Bytes       Element = iota // uint8 codes, by int8 weights
	SignedBytes                // codes less 128, by int8 weights
	Words                      // codes widened to int16, by int16 weights
	Floats
)

// Size gives the bytes of one activation, and of one weight.
func (e Element) Size() int { return [...]int{1, 1, 2, 4}[e] }

// Kernel is one inner loop.
type Kernel struct {
	Rows, Columns int
	Run           func(*Call)
}

// Family is a set of kernels that differ only in their tile.
type Family struct {
	// Name is the instruction set and the kind, such as "avx2/dense".
	Name      string
	Element   Element
	Depth     int
	Depthwise bool
	// Interleave is how many accumulators share each 128-bit lane's worth of consecutive columns, in
	// kernels that unpack their activations lane by lane. It is 0 where columns are in order.
	Interleave int
	// PerCycle is about how many products one core of the set takes in a cycle.
	PerCycle int
	// Overlaps says that computing some columns twice is cheaper than storing part of a row.
	Overlaps bool
	// Short is set if the kernels are exact only for small operands.
	Short *Short
	// Guard, unless it is 0, is the number of steps that one entry of Call.Steps stands for, each reading
	// on where the last ended. The kernels sum four products in 16 bits: the first two of an even step
	// and of the next, and likewise their last two. But first they do the same with Call.Guards, a column
	// of minus the largest magnitudes among weights that could overflow. Where that reaches −32768, they
	// sum two products at a time, or one.
	Guard int
	// Slides is set for depthwise kernels that serve only one square window.
	Slides *Slide
	// Kernels has the widest first.
	Kernels []Kernel
}

// Short describes the int16 accumulators of a family. They must not overflow for any input.
type Short struct {
	// Each int16 accumulator adds Products products a step, and is widened every Steps steps, or only at the end if
	// that is 0. A call has a multiple of Steps steps.
	Products, Steps int
	// HighestCode is the highest that the kernels can read.
	HighestCode uint8
}

// Slide describes kernels that move along a Line, and so load and unpack each input once for several outputs.
// If their Element is Words, they widen codes as they load them.
type Slide struct {
	// Stride is along the line.
	Size, Stride int
	// Taps gives the tap whose weight stands at each place of the steps, or -1 for none.
	Taps []int
}

// Order gives the column that stands at a position of a kernel's weights.
func (f *Family) Order(k *Kernel, position int) int {
	if f.Interleave == 0 {
		return position
	}
	lane := 4 // sums in 128 bits
	if f.Short != nil {
		lane = 8
	}
	perAccumulator := k.Columns / f.Interleave
	accumulator, i := position/perAccumulator, position%perAccumulator
	return (i/lane*f.Interleave+accumulator)*lane + i%lane
}

// SumOrder is Order for the bias and the scale. Short sums are put in order as they are widened.
func (f *Family) SumOrder(k *Kernel, position int) int {
	if f.Short != nil {
		return position
	}
	return f.Order(k, position)
}

// StepBytes gives the bytes of one column's weights in one step.
func (f *Family) StepBytes() int { return f.Depth * f.Element.Size() }

// Set holds the integer or the float kernels of one instruction set.
type Set struct {
	Dense, Depthwise *Family
	// Stage turns codes into the Element of the integer families that do not read Bytes.
	Stage func(dst, src *byte, count int)
	// Special lists families on Bytes that can beat Dense and Depthwise on some layers: those that are
	// Short, have a Guard, or Slide. The fastest come first.
	Special []*Family
	// Winograd may be empty.
	Winograd []*Winograd
	// Matrix may be nil.
	Matrix *Matrix
}

// PortableWidth is few enough sums for the compiler to keep in registers.
const PortableWidth = 8

// Portable gives the family of one kernel that is written in Go.
func Portable(kind string, e Element, depth int, depthwise bool, run func(*Call)) *Family {
	return &Family{Name: "generic/" + kind, Element: e, Depth: depth, Depthwise: depthwise, Kernels: []Kernel{{1, PortableWidth, run}}}
}

// At gives what lies at an offset in bytes.
func At[T any](base unsafe.Pointer, offset int32) *T { return (*T)(unsafe.Add(base, offset)) }

// WeightsOf gives the weights of a call, a T for each step.
func WeightsOf[T any](c *Call) []T { return unsafe.Slice((*T)(c.Weights), len(c.Steps)) }
