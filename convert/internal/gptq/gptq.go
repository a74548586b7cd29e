// Package gptq rounds a layer's weights one after another, and lets those still to come make up for the
// error so far (Frantar et al., 2022).
//
// With the covariance of the inputs as RᵀR, an error e of the weights adds ‖Re‖² to the output's. R is upper
// triangular, so going from the last weight to the first, each can cancel its own row.
package gptq

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

const (
	// damping is added to each variance, as a share of their mean.
	damping = 0.02
	// doubt raises each variance by this share of itself if there are as many patches as inputs, and by less
	// if there are more, since few patches show correlations that are not there.
	doubt = 0.2
)

// Rounder rounds the output channels of one group of a layer. Several goroutines may use it at once.
type Rounder struct{ blocks []block }

type block struct {
	// order lists its weights by the rising variance of their inputs, so that the one that matters most is rounded first.
	order []int
	r     *mat.TriDense
}

// Rounder factors the covariance of a group whose inputs are each divided by their share. If it is centered, it
// leaves the mean error to the bias.
func (c *Covariance) Rounder(group int, shares []float32, centered bool) (*Rounder, error) {
	r := &Rounder{}
	for first := 0; first < c.fanIn; first += c.size {
		n := min(c.size, c.fanIn-first)
		moment := func(i, j int) float64 {
			return c.moment(group*c.blocks+first/c.size, i, j, centered) / float64(shares[first+i]) / float64(shares[first+j])
		}
		order, variances := make([]int, n), make([]float64, n)
		for i := range order {
			order[i], variances[i] = i, max(moment(i, i), 0)
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(variances[a], variances[b]) })
		h, mean := mat.NewSymDense(n, nil), floats.Sum(variances)/float64(n)
		for i, a := range order {
			for j := i + 1; j < n && mean > 0; j++ {
				h.SetSym(i, j, moment(a, order[j])/mean)
			}
			h.SetSym(i, i, damping+variances[a]/cmp.Or(mean, 1)*(1+doubt*float64(n)/float64(c.patches)))
		}
		var factors mat.Cholesky
		if math.IsInf(mean, 0) || !factors.Factorize(h) {
			return nil, errors.New("the covariance of its inputs is not finite; check the data, or round to the nearest code")
		}
		b := block{order, &mat.TriDense{}}
		factors.UTo(b.r)
		b.r.ScaleTri(math.Sqrt(cmp.Or(mean, 1)), b.r)
		for i := range order {
			order[i] += first
		}
		r.blocks = append(r.blocks, b)
	}
	return r, nil
}

// Round fills dst with values whose nearest codes are the ones chosen for the weights, and gives the mean squared
// error of the output.
func (r *Rounder) Round(dst, weights []float32, step float32, lo, hi int8) (cost float64) {
	scale := float64(step)
	for _, b := range r.blocks {
		raw, errs := b.r.RawTriangular(), make([]float64, len(b.order))
		for i, at := range slices.Backward(b.order) {
			row := raw.Data[i*raw.Stride:][i:raw.N]
			goal := float64(weights[at]) - floats.Dot(row[1:], errs[i+1:])/row[0]
			rounded := min(max(math.RoundToEven(goal/scale), float64(lo)), float64(hi)) * scale
			dst[at], errs[i] = float32(goal), rounded-float64(weights[at])
			cost += (rounded - goal) * (rounded - goal) * row[0] * row[0]
		}
	}
	return cost
}
