package tiling

import (
	"math"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// safeSum is the most that weights of one sign may add up to, for their products with any codes to fit 16 bits.
const safeSum = math.MaxInt16 / math.MaxUint8

// quad holds the places in a phase's rows of four products that a guarded kernel sums in 16 bits.
type quad [4]int

func (p *phase) quads(yield func(quad) bool) {
	for at := 0; at < len(p.rows); at += 8 {
		if !yield(quad{at, at + 1, at + 4, at + 5}) || !yield(quad{at + 2, at + 3, at + 6, at + 7}) {
			return
		}
	}
}

// noWeights is as wide as the widest kernel.
var noWeights [64]int8

// guard bounds the magnitudes of a panel's weights in a quad, leaving out the sums that are safe.
func (l *Layout) guard(weights []int8, p *phase, panel *Panel, q quad) (bounds [4]int) {
	var rows [4][]int8
	for i, at := range q {
		if rows[i] = noWeights[:panel.Count]; p.rows[at] >= 0 {
			rows[i] = weights[int(p.rows[at])*l.Out+panel.First:][:panel.Count]
		}
	}
	for column := range panel.Count {
		w := [4]int{int(rows[0][column]), int(rows[1][column]), int(rows[2][column]), int(rows[3][column])}
		positive := max(w[0], 0) + max(w[1], 0) + max(w[2], 0) + max(w[3], 0)
		for sign, sum := range [2]int{positive, positive - w[0] - w[1] - w[2] - w[3]} {
			for i := 0; sum > safeSum && i < len(w); i++ {
				bounds[i] = max(bounds[i], w[i]*(1-2*sign))
			}
		}
	}
	return bounds
}

// PackGuards makes the guards of a family that needs them, from weights in kernel order.
func (c *Packed) PackGuards(weights []int8) {
	if c.Family.Guard == 0 {
		return
	}
	c.guards = kernels.Aligned[int8](len(c.Panels) * c.steps * c.Family.Depth)
	for i := range c.phases {
		p := &c.phases[i]
		for q := range p.quads {
			for j := range c.Panels {
				guards := c.guardsOf(p, &c.Panels[j])
				for k, bound := range c.guard(weights, p, &c.Panels[j], q) {
					guards[q[k]] = int8(-bound)
				}
			}
		}
	}
}

func (c *Packed) guardsOf(p *phase, panel *Panel) []int8 {
	return c.guards[(panel.index*c.steps+p.firstStep)*c.Family.Depth:]
}

const (
	// fallbackSteps is the cost of the slow path after a failed overflow check, with its mispredicted branches.
	fallbackSteps = 6
	// likelyCodes is about how far above the zero point the largest codes of a tile lie.
	likelyCodes = 40
)

// fallbackCost estimates the factor by which failed overflow checks slow a guarded layout, from its first panel.
func (l *Layout) fallbackCost(weights []int8, input quant.Params) float64 {
	code, fallbacks := min(int(input.Zero)+likelyCodes, int(input.Hi)), 0
	for i := range l.phases {
		for q := range l.phases[i].quads {
			if b := l.guard(weights, &l.phases[i], &l.Panels[0], q); code*(b[0]+b[1]+b[2]+b[3]) > math.MaxInt16 {
				fallbacks++
			}
		}
	}
	return 1 + fallbackSteps*float64(fallbacks)/float64(l.steps)
}
