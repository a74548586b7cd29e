package tiling

import (
	"math"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/quant"
)

// safePair is the largest magnitude of a sum of two weights whose products with any codes fit 16 bits.
const safePair = math.MaxInt16 / math.MaxUint8

// guard gives minus the largest magnitudes among a panel's pairs of weights that are not safe.
func (l *Layout) guard(weights []int8, panel *Panel, rows []int32) (first, second int8) {
	if rows[0] < 0 || rows[1] < 0 {
		return 0, 0
	}
	a, b := weights[int(rows[0])*l.Out+panel.First:][:panel.Count], weights[int(rows[1])*l.Out+panel.First:][:panel.Count]
	for i := range a {
		// Only weights of one sign can sum to so much.
		if sum := int(a[i]) + int(b[i]); sum > safePair {
			first, second = min(first, -a[i]), min(second, -b[i])
		} else if sum < -safePair {
			first, second = min(first, a[i]), min(second, b[i])
		}
	}
	return first, second
}

// PackGuards makes the guards of a family that needs them, from weights in kernel order.
func (c *Packed) PackGuards(weights []int8) {
	if c.Family.Guard == 0 {
		return
	}
	c.guards = kernels.Aligned[int8](len(c.Panels) * c.steps * c.Family.Depth)
	for i := range c.phases {
		for j := range c.Panels {
			p, panel := &c.phases[i], &c.Panels[j]
			guards := c.guardsOf(p, panel)
			for at := 0; at < len(p.rows); at += 2 {
				guards[at], guards[at+1] = c.guard(weights, panel, p.rows[at:])
			}
		}
	}
}

func (c *Packed) guardsOf(p *phase, panel *Panel) []int8 {
	return c.guards[(panel.index*c.steps+p.firstStep)*c.Family.Depth:]
}

const (
	// checkCost is the share of time that guarding adds, and alarmCost the steps that one alarm takes,
	// with its mispredicted branches.
	checkCost, alarmCost = 0.04, 3
	// likelyCodes is about how far above the zero point the largest pair of codes in a tile lies.
	likelyCodes = 40
)

// guardCost estimates the factor by which guarding slows a layout, from its first panel.
func (l *Layout) guardCost(weights []int8, input quant.Params) float64 {
	code, alarms := min(int(input.Zero)+likelyCodes, int(input.Hi)), 0
	for _, p := range l.phases {
		for at := 0; at < len(p.rows); at += 2 {
			if first, second := l.guard(weights, &l.Panels[0], p.rows[at:]); code*(int(first)+int(second)) <= math.MinInt16 {
				alarms++
			}
		}
	}
	return 1 + checkCost + alarmCost*float64(alarms)/float64(l.steps)
}
