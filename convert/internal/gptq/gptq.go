// Package gptq rounds a layer's weights so that its outputs come closest to the float model's, from the inputs that it
// gets in the quantized one. So it undoes what it can of the errors before it, and the weights still to be rounded make up
// for those that have been (Frantar et al., 2022).
//
// With the covariance of the inputs as RᵀR, a change e of the weights leaves the squared error ‖Re − t‖², plus a constant,
// where Rᵀt is the covariance of the inputs with what the outputs lack. R is upper triangular, so going from the last
// weight to the first, each can cancel its own row.
package gptq

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/kernels/training"
)

// Each variance is raised by ownDamping times itself and meanDamping times their mean. Few patches show correlations that
// are not there, so it is also raised by doubt times itself if there are as many patches as inputs, and by less if there are more.
const ownDamping, meanDamping, doubt = 0.01, 0.002, 1

// Grid is the quantization grid of the weights, after they are multiplied by their input shares.
type Grid struct {
	// Steps has one for each output channel.
	Steps         []float32
	Lowest, Limit int8
	// Stretches returns the candidate factors for a channel's step size, 1 first.
	Stretches func(channel int) []float32
}

// Result is a rounded layer.
type Result struct {
	// Weights has a row for each output channel: its codes times its step.
	Weights []float32
	// Stretches holds the factor that each channel chose, and Shifts the mean error of its outputs.
	Stretches, Shifts []float32
}

// Round rounds the weights, and consumes the patches. If centered is set, the bias absorbs the mean error.
func (l *Layer) Round(ctx context.Context, grid Grid, centered bool) (*Result, error) {
	r := rounding{Layer: l, Grid: grid, dot: training.KernelsFor(l.isa).Dot, Result: &Result{
		Weights: make([]float32, len(l.weights)), Stretches: make([]float32, l.conv.Out), Shifts: make([]float32, l.conv.Out),
	}}
	for c, mean := range l.weigh(l.residual, centered) {
		r.Shifts[c] = -mean
	}
	var sum, squares float64
	for _, weight := range l.rowWeights {
		sum, squares = sum+float64(weight), squares+float64(weight)*float64(weight)
	}
	r.damping = float32(ownDamping + doubt*float64(l.conv.FanIn())*squares/sum/sum)
	for b := range l.blocks {
		if err := r.roundBlock(ctx, b, centered); err != nil {
			return nil, err
		}
	}
	return r.Result, nil
}

type rounding struct {
	*Layer
	Grid
	*Result
	dot     func(a, b []float32) float32
	damping float32
}

// roundBlock leaves the error of one block in the residual, for the next to make up for.
func (r *rounding) roundBlock(ctx context.Context, b int, centered bool) error {
	block, means, outputs := r.blocks[b], r.weigh(r.blocks[b], centered), r.conv.Out
	covariance, err := r.products(block, block)
	if err != nil {
		return err
	}
	wanted, err := r.products(block, r.residual)
	if err != nil {
		return err
	}
	factors := make([]factor, r.conv.Groups)
	r.team.Run(len(factors), func(_, group int) {
		factors[group] = r.factorize(min(r.size, r.conv.FanIn()-b*r.size), func(i, j int) float32 { return covariance[i*r.width()+group*r.size+j] })
	})
	if slices.ContainsFunc(factors, func(f factor) bool { return f.scale-f.scale != 0 }) {
		return errors.New("its inputs are too large to be squared; check the data, or round to the nearest code")
	}
	changes := make([]float32, outputs*r.size)
	r.team.Run(outputs, func(_, c int) {
		if group, own := c/(outputs/len(factors)), changes[c*r.size:][:r.size]; ctx.Err() == nil {
			r.roundChannel(own, c, b*r.size, &factors[group], wanted)
			r.Shifts[c] += r.dot(own, means[group*r.size:][:r.size])
		}
	})
	if r.blocks[b] = nil; b == len(r.blocks)-1 || ctx.Err() != nil {
		return ctx.Err()
	}
	packed, err := r.pack(changes)
	if err != nil {
		return err
	}
	r.differences = grown(r.differences[:0], len(r.residual))
	err = r.multiply(r.differences, block, packed)
	training.KernelsFor(r.isa).AddScaled(r.residual, r.differences, -1)
	return err
}

// factor is the Cholesky factor of the covariance of one group's block.
type factor struct {
	// order lists the inputs by rising variance, so that the weight that matters most is rounded first.
	order []int
	// both holds R on and above the diagonal, and Rᵀ below it. They are those of the covariance over scale.
	both  []float32
	scale float32
}

func (r *rounding) factorize(n int, covariance func(i, j int) float32) factor {
	f, mean := factor{order: make([]int, n), both: make([]float32, n*n)}, 0.0
	for i := range f.order {
		f.order[i], mean = i, mean+float64(covariance(i, i))/float64(n)
	}
	slices.SortStableFunc(f.order, func(a, b int) int { return cmp.Compare(covariance(a, a), covariance(b, b)) })
	f.scale = max(float32(mean), 0x1p-100) // inputs that never vary leave only the damping
	for i, a := range f.order {
		row := f.both[i*n:][:n]
		for j, b := range f.order[:i] {
			row[j] = (covariance(a, b)/f.scale - r.dot(row[:j], f.both[j*n:][:j])) / f.both[j*n+j]
			f.both[j*n+i] = row[j]
		}
		variance := covariance(a, a) / f.scale
		pivot := max(variance-r.dot(row[:i], row[:i])+r.damping*variance, 0) + float32(meanDamping)
		row[i] = float32(math.Sqrt(float64(pivot)))
	}
	return f
}

// roundChannel rounds the weights of a channel from first on, and sets their changes. The first block chooses the stretch.
func (r *rounding) roundChannel(changes []float32, c, first int, f *factor, wanted []float32) {
	n, fanIn, stretches := len(f.order), r.conv.FanIn(), r.Result.Stretches[c:c+1]
	if first == 0 {
		stretches = r.Grid.Stretches(c)
	}
	weights, targets, shares := make([]float32, n), make([]float32, n), r.shares[c/(r.conv.Out/r.conv.Groups)*(r.conv.In/r.conv.Groups):]
	for i, at := range f.order {
		weights[i] = r.weights[c*fanIn+first+at] * shares[(first+at)/r.conv.Taps()]
		targets[i] = (wanted[at*r.conv.Out+c]/f.scale - r.dot(f.both[i*n:][:i], targets[:i])) / f.both[i*n+i]
	}
	// All stretches go through a row of R while it is in the cache.
	chosen, errs, costs := make([]float32, len(stretches)*n), make([]float32, len(stretches)*n), make([]float32, len(stretches))
	for i := n - 1; i >= 0; i-- {
		row := f.both[i*n:][i:n]
		for k, stretch := range stretches {
			step := r.Steps[c] * stretch
			goal, rounded := weights[i]+(targets[i]-r.dot(row[1:], errs[k*n:][i+1:n]))/row[0], float32(0)
			if q := min(max(float32(math.RoundToEven(float64(goal/step))), float32(r.Lowest)), float32(r.Limit)); q != 0 { // a step may be infinite
				rounded = q * step
			}
			chosen[k*n+i], errs[k*n+i] = rounded, rounded-weights[i]
			costs[k] += (rounded - goal) * (rounded - goal) * row[0] * row[0]
		}
	}
	best := max(slices.Index(costs, slices.Min(costs)), 0)
	r.Result.Stretches[c] = stretches[best]
	for i, at := range f.order {
		changes[at], r.Weights[c*fanIn+first+at] = errs[best*n+i], chosen[best*n+i]
	}
}
