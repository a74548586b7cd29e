package f32

import (
	"fmt"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32/internal/tiles"
	"github.com/qatkit/qatkit/kernels/internal/tiling"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// ConvGradients computes the gradients of a convolution for inputs of one shape, for one goroutine
// at a time. Its methods panic unless their slices have the planned sizes.
type ConvGradients struct {
	weights *tiling.WeightGradient
	input   *tiling.InputGradient

	xCount, yCount, weightCount int
	codes                       quant.Params
	dequantize                  func(dst, src []byte)
}

// PlanGradients prepares for inputs of (batch, spatial..., In), to be run by a team of that many threads.
func PlanGradients(isa kernels.ISA, c kernels.Conv, batch int, spatial []int, threads int) (*ConvGradients, error) {
	l, err := layout(isa, c)
	if err != nil {
		return nil, err
	}
	axes, err := tiling.Axes(c, batch, spatial)
	if err != nil {
		return nil, err
	}
	g := &ConvGradients{xCount: batch * c.In, yCount: batch * c.Out, weightCount: c.FanIn() * c.Out}
	dequantize := pass.CodesFor(isa).Dequantize
	g.dequantize = func(dst, src []byte) { dequantize(rawbytes.View[float32](dst), src, g.codes) }
	if g.weights, err = tiling.NewWeightGradient(l, tiles.Sets[isa], pass.FloatsFor(isa), batch, axes, threads); err != nil {
		return nil, err
	}
	for _, a := range axes {
		g.xCount, g.yCount = g.xCount*a.In, g.yCount*a.Out
	}
	if g.input, err = tiling.NewInputGradient(l, tiles.Sets[isa], pass.FloatsFor(isa), batch, axes, threads); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *ConvGradients) check(x, y, weights int) {
	if x != g.xCount || y != g.yCount || weights != g.weightCount {
		panic(fmt.Sprintf("f32: gradients planned for %d inputs, %d outputs and %d weights were given %d, %d and %d",
			g.xCount, g.yCount, g.weightCount, x, y, weights))
	}
}

// Input overwrites dx with the gradient of the input. Weights are in kernel order.
func (g *ConvGradients) Input(team *kernels.Team, dx, dy, weights []float32) {
	g.check(len(dx), len(dy), len(weights))
	g.input.Run(team, dx, dy, weights)
}

// Weights overwrites dw with the gradient of the weights, in kernel order. The result depends on the
// number of threads that was planned for, but not on how they ran.
func (g *ConvGradients) Weights(team *kernels.Team, dw, dy, x []float32) {
	g.check(len(x), len(dy), len(dw))
	g.weights.Run(team, dw, dy, tiling.Source{Data: rawbytes.View[byte](x), Size: 4})
}

// WeightsFromCodes is Weights for an input that was kept as codes.
func (g *ConvGradients) WeightsFromCodes(team *kernels.Team, dw, dy []float32, x []uint8, p quant.Params) {
	g.check(len(x), len(dy), len(dw))
	g.codes = p
	g.weights.Run(team, dw, dy, tiling.Source{Data: x, Size: 1, Convert: g.dequantize})
}
