package f32

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32/internal/tiles"
	"github.com/qatkit/qatkit/kernels/internal/tiling"
)

// Layer is a convolution or a linear layer.
type Layer struct {
	kernels.Conv
	// Weights are in kernel order. Bias may be nil.
	Weights, Bias []float32
	// Clip clamps the result, unless it is nil.
	Clip *graph.Bounds
	// Mutable allows Repack. It rules out the kernels whose weights take long to pack.
	Mutable bool
	// Exact gives the same bits on every instruction set: each sum starts from the bias, and takes one fused
	// multiply-add for each weight, in kernel order. That is slower for large layers, and in portable Go.
	Exact bool
	// Nominal is the spatial size of a typical input, or nil. It only guides the choice of kernel.
	Nominal []int
}

// Conv is a layer packed for one instruction set. Any number of goroutines may plan and run it.
type Conv struct {
	packed  *tiling.Packed
	mutable bool
}

func layout(isa kernels.ISA, c kernels.Conv) (*tiling.Layout, error) {
	if err := errors.Join(isa.Check(), c.Validate()); err != nil {
		return nil, err
	}
	if tiling.IsDepthwise(c) {
		return tiling.NewLayout(c, tiles.Sets[isa].Depthwise, 1)
	}
	return tiling.NewLayout(c, tiles.Sets[isa].Dense, 1)
}

// Pack prepares a layer for an instruction set. It keeps none of the layer's slices.
func Pack(isa kernels.ISA, l Layer) (*Conv, error) {
	form, err := layout(isa, l.Conv)
	if err != nil {
		return nil, err
	}
	if l.Exact && isa == kernels.Generic {
		form, _ = tiling.NewLayout(l.Conv, tiles.Fused[form.Family.Depthwise], 1) // as it could for the other family
	}
	if !l.Mutable && !l.Exact {
		form = form.Fastest(tiles.Sets[isa].Winograd, l.Nominal, nil)
	}
	c := &Conv{tiling.NewFloatPacked(form), l.Mutable}
	c.packed.SinglePass = l.Exact
	return c, c.fill(l)
}

// Repack replaces the numbers of a mutable layer by those of a layer of the same geometry, while nothing runs it.
// Plans stay valid.
func (c *Conv) Repack(l Layer) error {
	if !c.mutable {
		return errors.New("the layer was not packed as a mutable one; pack it anew")
	}
	return c.fill(l)
}

func (c *Conv) fill(l Layer) error {
	p := c.packed
	if len(l.Weights) != p.FanIn()*p.Out || l.Bias != nil && len(l.Bias) != p.Out {
		return fmt.Errorf("the layer needs %d weights and %d biases or none, not %d and %d",
			p.FanIn()*p.Out, p.Out, len(l.Weights), len(l.Bias))
	}
	p.PackFloats(p.Weights, l.Weights)
	p.SetBias(l.Bias)
	p.Finish.Lo, p.Finish.Hi = l.Clip.Limits()
	return nil
}

// ConvPlan runs a Conv on inputs of one shape, for one goroutine at a time.
type ConvPlan struct {
	conv *Conv
	plan *tiling.Plan
}

// Plan prepares for inputs of shape (batch, spatial..., In) and a number of threads.
func (c *Conv) Plan(batch int, spatial []int, threads int) (*ConvPlan, error) {
	axes, err := tiling.Axes(c.packed.Conv, batch, spatial)
	if err != nil {
		return nil, err
	}
	plan, err := tiling.NewPlan(c.packed, batch, axes, 4, threads)
	if err != nil {
		return nil, err
	}
	return &ConvPlan{c, plan}, nil
}

// Run convolves src into dst. It panics unless the slices have the planned sizes.
func (p *ConvPlan) Run(team *kernels.Team, dst, src []float32) {
	p.plan.Run(team, rawbytes.View[byte](dst), rawbytes.View[byte](src))
}

// After gives a plan that takes the input of the layer before p, and runs both strip by strip. It gives nil where that
// would not be faster.
func (p *ConvPlan) After(before *Conv) *ConvPlan {
	plan := p.plan.After(before.packed)
	if plan == nil {
		return nil
	}
	return &ConvPlan{p.conv, plan}
}

// Kernel names the kernel that runs, such as "avx2/dense-f32-6x16".
func (p *ConvPlan) Kernel() string { return p.conv.packed.Kernel() }
