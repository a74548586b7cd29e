package convert

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/convert/internal/gptq"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Rounding says how calibration chooses the codes of weights. The zero value is RoundGPTQ below 8 bits, and
// RoundNearest at 8.
type Rounding string

// The roundings.
const (
	RoundNearest Rounding = "nearest"
	// RoundGPTQ has the weights of each output channel make up for each other's errors on the calibration data.
	RoundGPTQ Rounding = "gptq"
)

// The covariances of all layers together hold at most covarianceBudget floats, in blocks of at most maxBlock inputs.
const (
	covarianceBudget = 1 << 26
	maxBlock         = 1152
)

// stretches are the factors that GPTQ tries on a learned scale.
var stretches = [...]float32{1, 0.8, 0.85, 0.89, 0.93, 0.965, 1.035, 1.07, 1.11, 1.15, 1.2, 1.3, 1.4}

// covariances gives one to each layer that is to be rounded by GPTQ.
func (r Rounding) covariances(g *graph.Graph) (map[*graph.Node]*gptq.Covariance, error) {
	if r != "" && r != RoundNearest && r != RoundGPTQ {
		return nil, fmt.Errorf("the rounding %q is neither %s nor %s", r, RoundNearest, RoundGPTQ)
	}
	fanIns, inputs := map[*graph.Node]int{}, 0
	for _, n := range g.Nodes {
		param, observe := lowering.Weights(n)
		if param != nil && !observe.Observer.Frozen && (r == RoundGPTQ || r == "" && observe.Observer.Bits < quant.MaxBits) {
			fanIns[n] = graph.Elements(param.Value.Shape[1:])
			inputs += fanIns[n] * max(n.Groups, 1)
		}
	}
	covariances := map[*graph.Node]*gptq.Covariance{}
	for n, fanIn := range fanIns {
		covariances[n] = gptq.NewCovariance(n, fanIn, min(max(covarianceBudget/inputs, 1), maxBlock))
	}
	return covariances, nil
}

// compensate gives the observer of a layer's weights the Compensation with which they round as GPTQ chooses.
func compensate(ctx context.Context, n *graph.Node, inputs fold.Inputs, covariance *gptq.Covariance, centered bool, team *kernels.Team) error {
	param, observe := lowering.Weights(n)
	o, shape := observe.Observer, param.Value.Shape
	weights, fanIn, perGroup := inputs.Weights(param.Value), graph.Elements(shape[1:]), shape[0]/max(n.Groups, 1)
	shares := inputs.Weights(graph.Floats(slices.Repeat([]float32{1}, len(weights)), shape...))
	var f fold.Folding
	if err := f.Fold(n, shape[0]); err != nil {
		return err
	}
	if err := f.Quantize(o, fanIn, inputs.Scales...); err != nil {
		return err
	}
	o.Compensation = make([]float32, len(weights))
	for first := 0; first < shape[0] && ctx.Err() == nil; first += perGroup {
		rounder, err := covariance.Rounder(first/perGroup, shares[first*fanIn:][:fanIn], centered)
		if err != nil {
			return err
		}
		team.Run(perGroup, func(_, index int) {
			c := first + index
			own, goals, least := weights[c*fanIn:][:fanIn], make([]float32, fanIn), math.Inf(1)
			step := max(f.Steps[c], -f.Steps[c])
			free := o.Kind == observers.Learned && o.PerChannel && step == o.Scales[c]
			for _, stretch := range stretches {
				if stretch != 1 && !free || step*stretch < quant.MinScale || ctx.Err() != nil {
					continue
				}
				if cost := rounder.Round(goals, own, f.Steps[c]*stretch, f.Lowest, f.Limit); cost < least {
					for i, goal := range goals {
						o.Compensation[c*fanIn+i] = (goal - own[i]) / shares[c*fanIn+i]
					}
					if least = cost; free {
						o.Scales[c] = step * stretch
					}
				}
			}
		})
	}
	return ctx.Err()
}
