package i8

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/kernels/int8/internal/tiles"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/internal/tiling"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// Layer is a quantized convolution or linear layer.
type Layer struct {
	kernels.Conv
	// Weights are in kernel order. Zeros holds their zero point for each output channel, or is nil.
	Weights, Zeros []int8
	// Bias is at the scale sx·sw, or is nil.
	Bias []int32
	// Scales holds sw for each output channel.
	Scales []float32
	// Input describes the codes that are given, none of which may be above its Hi.
	Input quant.Params
	// Output is nil for a layer that gives the floats f32(acc)·(sx·sw), clamped to Clip.
	Output *quant.Params
	Clip   *graph.Bounds
	// InputChannels and OutputChannels, unless they are nil, hold per-channel parameters for Input and Output. The sx
	// of a group is then the largest scale among its inputs.
	InputChannels, OutputChannels []quant.Params
	// Mutable allows Repack. It rules out the kernels that are exact only for the weights at hand.
	Mutable bool
	// Nominal is the spatial size of a typical input, or nil. It only guides the choice of kernel.
	Nominal []int
}

func (l *Layer) validate() error {
	if err := l.Validate(); err != nil {
		return err
	}
	if len(l.Weights) != l.FanIn()*l.Out {
		return fmt.Errorf("the layer needs %d weights, not %d", l.FanIn()*l.Out, len(l.Weights))
	}
	if len(l.Scales) != l.Out || l.Bias != nil && len(l.Bias) != l.Out || l.Zeros != nil && len(l.Zeros) != l.Out {
		return fmt.Errorf("the layer needs a scale for each of its %d output channels, and as many biases and zero points, or none", l.Out)
	}
	if l.InputChannels != nil && len(l.InputChannels) != l.In || l.OutputChannels != nil && (len(l.OutputChannels) != l.Out || l.Output == nil) {
		return fmt.Errorf("the layer has %d input and %d output channels, not %d and %d", l.In, l.Out, len(l.InputChannels), len(l.OutputChannels))
	}
	if l.Output != nil {
		return errors.Join(l.Input.Validate(), l.Output.Validate())
	}
	return l.Input.Validate()
}

// Conv is a layer packed for one instruction set. Any number of goroutines may plan and run it.
type Conv struct {
	packed          *tiling.Packed
	terms           int
	floats, mutable bool
	zeros, sums     []int32
	isa             kernels.ISA
	// narrow is the layer itself, if plans may fold it.
	narrow *Layer
}

// borderBytes of padding, or the next whole number of pixels, are written by one copy.
const borderBytes = 1024

// Pack prepares a layer for an instruction set. It keeps none of the layer's slices.
func Pack(isa kernels.ISA, l Layer) (*Conv, error) {
	if err := errors.Join(isa.Check(), l.validate()); err != nil {
		return nil, err
	}
	set := tiles.Sets[isa]
	family := set.Dense
	if tiling.IsDepthwise(l.Conv) {
		family = set.Depthwise
	}
	weights, terms := l.centeredWeights()
	layout, err := tiling.NewLayout(l.Conv, family, terms)
	if err != nil {
		return nil, err
	}
	if terms == 1 {
		layout = layout.Sliding(set.Special)
	}
	if terms == 1 && !l.Mutable && (set.Matrix == nil || !layout.SuitsMatrix(l.Nominal) || !set.Matrix.Permit()) {
		layout = layout.FastestShort(set.Special, weights, l.typicalInput())
		layout = layout.Fastest(set.Winograd, l.Nominal, sync.OnceValue(func() int { return largestSum(weights, l.Out) }))
	}
	p := tiling.NewPacked(layout)
	if layout.Family == set.Dense {
		p.Matrix = set.Matrix
	}
	p.Scales = kernels.Aligned[float32](layout.Slots)
	p.Source = tiling.Source{Size: 1}
	if layout.Reads() != tile.Bytes {
		p.Source.Convert = func(dst, src []byte) { set.Stage(&dst[0], &src[0], len(src)) }
	}
	c := &Conv{packed: p, terms: terms, floats: l.Output == nil, mutable: l.Mutable, sums: make([]int32, l.Out), isa: isa}
	if !layout.IsWinograd() {
		c.narrow = l.foldable()
	}
	return c, c.fill(&l, weights)
}

// typicalInput gives Input with the mean of the zero points, by which kernels are chosen.
func (l *Layer) typicalInput() quant.Params {
	p, sum := l.Input, 0
	for i, channel := range l.InputChannels {
		sum += int(channel.Zero)
		p.Zero = uint8(sum / (i + 1))
	}
	return p
}

// largestSum bounds |Σ x·w| over all output channels and all codes x.
func largestSum(weights []int8, channels int) int {
	positive, negative := make([]int32, channels), make([]int32, channels)
	for row := range slices.Chunk(weights, channels) {
		for i, w := range row {
			positive[i] += max(int32(w), 0)
			negative[i] -= min(int32(w), 0)
		}
	}
	return int(min(math.MaxUint8*int64(max(slices.Max(positive), slices.Max(negative))), math.MaxInt32))
}

// Repack replaces the numbers of a mutable layer by those of a layer of the same geometry and kind of output,
// while nothing runs it. Plans stay valid.
func (c *Conv) Repack(l Layer) error {
	if err := l.validate(); err != nil {
		return err
	}
	weights, terms := l.centeredWeights()
	if p := c.packed; !c.mutable || l.In != p.In || l.Out != p.Out || l.FanIn() != p.FanIn() || terms != c.terms || c.floats != (l.Output == nil) {
		return errors.New("the layer was not packed as a mutable one of this kind; pack it anew")
	}
	return c.fill(&l, weights)
}

// centeredWeights gives w − zw as a sum of int8 matrices, one after the other. A second one is the
// correction for zw·Σx, taken in the accumulator by more steps of the same kernel.
func (l *Layer) centeredWeights() (weights []int8, terms int) {
	if l.Zeros == nil {
		return l.Weights, 1
	}
	count := len(l.Weights)
	weights = make([]int8, count)
	for i, w := range l.Weights {
		for at, rest := i, int(w)-int(l.Zeros[i%l.Out]); rest != 0; at += count {
			if at >= len(weights) {
				weights = append(weights, make([]int8, count)...) //nolint:makezero // a further matrix follows the first
			}
			weights[at] = int8(min(max(rest, math.MinInt8), math.MaxInt8))
			rest -= int(weights[at])
		}
	}
	return weights, len(weights) / count
}

func (c *Conv) fill(l *Layer, weights []int8) error {
	p := c.packed
	p.PackCodes(p.Weights, weights)
	p.PackGuards(weights)
	in := graph.Type{Codes: &l.Input, Channels: l.InputChannels}
	c.zeros = c.zeros[:0]
	for channel := range max(len(l.InputChannels), 1) {
		c.zeros = append(c.zeros, int32(in.At(channel).Zero))
		if p.Reads() == tile.SignedBytes {
			c.zeros[channel] -= 128
		}
	}
	if slices.Min(c.zeros) == slices.Max(c.zeros) {
		c.zeros = c.zeros[:1]
	}
	c.fillBorder()
	p.FoldBias(weights, l.Bias, c.zeros, c.sums)
	return c.setFinish(l)
}

func (c *Conv) fillBorder() {
	size, border := c.packed.Reads().Size(), c.packed.Source.Border[:0]
	for _, zero := range c.zeros {
		border = binary.LittleEndian.AppendUint16(border, uint16(zero))[:len(border)+size]
	}
	pixel := len(border)
	length := (borderBytes + pixel - 1) / pixel * pixel
	border = slices.Grow(border, length)[:length]
	pass.Repeat(border, border[:pixel])
	c.packed.Source.Border = border
}

func (c *Conv) setFinish(l *Layer) error {
	p, largest := c.packed, float32(0)
	sx, result := []float32{l.Input.Scale}, graph.Type{Codes: l.Output, Channels: l.OutputChannels}
	if l.InputChannels != nil {
		sx = geometry.GroupScales(l.InputChannels, l.Groups)
	}
	tiling.Spread(p.Layout, p.Scales, func(channel int) float32 {
		m := float32(sx[channel/(l.Out/len(sx))] * l.Scales[channel])
		if l.Output != nil {
			m /= result.At(channel).Scale
		}
		largest = max(largest, m, -m)
		return m
	})
	if !(largest <= math.MaxFloat32) {
		return errors.New("the scales of the input, the weights and the output give a multiplier that is not finite")
	}
	p.Finish = tile.Call{Mode: tile.Store}
	if l.Output == nil {
		if p.Finish.Lo, p.Finish.Hi = l.Clip.Limits(); l.Clip == nil {
			p.Finish.Mode = tile.PlainStore
		}
		return nil
	}
	out := result.At(0)
	if slices.ContainsFunc(l.OutputChannels, func(p quant.Params) bool { return p.Zero != out.Zero || p.Lo != out.Lo || p.Hi != out.Hi }) {
		p.Finish.Mode = tile.ChannelCodes
		p.SetBounds(l.OutputChannels)
		return nil
	}
	p.Finish = tile.Call{Mode: tile.Codes, Zero: int16(out.Zero), Lowest: out.Lo}
	p.Finish.Lo, p.Finish.Hi = out.Limits()
	// No int32 overflows when it is multiplied by less than one.
	if out.Zero == 0 && out.Lo == 0 && out.Hi == math.MaxUint8 && largest < 1 {
		p.Finish.Mode = tile.PlainCodes
	}
	return nil
}

// ConvPlan runs a Conv on inputs of one shape, for one goroutine at a time.
type ConvPlan struct {
	conv *Conv
	plan *tiling.Plan
}

// over gives the form of c that suits an input, and its axes.
func (c *Conv) over(batch int, spatial []int) (*tiling.Packed, []graph.Axis, error) {
	axes, err := tiling.Axes(c.packed.Conv, batch, spatial)
	if err == nil {
		c, err = c.fold(axes)
	}
	if err != nil {
		return nil, nil, err
	}
	return c.packed, axes, nil
}

// Plan prepares for inputs of shape (batch, spatial..., In) and a number of threads.
func (c *Conv) Plan(batch int, spatial []int, threads int) (*ConvPlan, error) {
	packed, axes, err := c.over(batch, spatial)
	if err != nil {
		return nil, err
	}
	dstSize := 1
	if c.floats {
		dstSize = 4
	}
	plan, err := tiling.NewPlan(packed, batch, axes, dstSize, threads)
	if err != nil {
		return nil, err
	}
	return &ConvPlan{c, plan}, nil
}

// PlanEpilogue is Plan for a layer that gives floats, which RunFloat then hands to an epilogue in place of a
// dst. It gives nil if the layer cannot do that.
func (c *Conv) PlanEpilogue(batch int, spatial []int, threads int, epilogue pass.Epilogue) (*ConvPlan, error) {
	packed, axes, err := c.over(batch, spatial)
	if err != nil {
		return nil, err
	}
	plan, err := tiling.NewEpiloguePlan(packed, batch, axes, threads, epilogue)
	if plan == nil {
		return nil, err
	}
	return &ConvPlan{c, plan}, nil
}

// Run computes the codes of a layer that has an Output. It panics unless the slices have the planned sizes.
func (p *ConvPlan) Run(team *kernels.Team, dst, src []uint8) { p.plan.Run(team, dst, src) }

// RunFloat is Run for a layer that has no Output.
func (p *ConvPlan) RunFloat(team *kernels.Team, dst []float32, src []uint8) {
	p.plan.Run(team, rawbytes.View[byte](dst), src)
}

// After gives a plan that takes the input of the layer before p, and runs both strip by strip. It gives nil where that
// would not be faster.
func (p *ConvPlan) After(before *Conv) *ConvPlan {
	if before.floats {
		return nil
	}
	plan := p.plan.After(before.packed)
	if plan == nil {
		return nil
	}
	return &ConvPlan{p.conv, plan}
}

// Kernel names the kernel that runs, such as "avx512vnni/dense-6x64". The suffix "+zw" marks the
// extra steps that weights with a zero point take.
func (p *ConvPlan) Kernel() string {
	if p.conv.terms > 1 {
		return p.plan.Kernel() + "+zw"
	}
	return p.plan.Kernel()
}
