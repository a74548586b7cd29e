package observers

import "math"

// trimStep is the share of the values that each step takes off a tail. It is PyTorch's, so that
// both arrive at the same range.
const trimStep = 1e-5

func newTrimmed(s Settings) (Statistic, error) {
	return newBinned(s, func(h histogram) (lo, hi float64) { return h.trim(float64(int(1) << s.Bits)) })
}

// trim keeps cutting the tail on which one more step frees the most bins, until the error grows.
func (h histogram) trim(levels float64) (lo, hi float64) {
	total := h.total()
	first, last := 0, len(h.counts)-1
	// The next cuts, and the counts up to and including their bins.
	left, right, upToLeft, upToRight := first, last, h.counts[0], total
	least := math.Inf(1)
	for low, high := 0.0, 1.0; low < high; {
		for left < last && upToLeft < (low+trimStep)*total {
			left++
			upToLeft += h.counts[left]
		}
		for right > first && upToRight > (high-trimStep)*total {
			upToRight -= h.counts[right]
			right--
		}
		from, to := first, last
		if left-first > last-right {
			from, low = left, low+trimStep
		} else {
			to, high = right, high-trimStep
		}
		if from == first && to == last {
			continue
		}
		if from > to {
			break
		}
		cost := h.cellError(float64(from), float64(to+1-from)/levels, levels)
		if cost > least {
			break
		}
		first, last, least = from, to, cost
	}
	return h.edge(float64(first)), h.edge(float64(last + 1))
}

// cellError gives the squared error of moving each value to the middle of the nearest of a row of
// equal cells. Positions and the error are counted in bins.
func (h histogram) cellError(start, size, cells float64) float64 {
	// integral gives three times the integral of the squared error from the middle of cell 0 to x,
	// which is counted in cells from there.
	integral := func(x float64) float64 {
		cell := min(max(math.Floor(x+0.5), 0), cells-1)
		off := x - cell
		return float64(cell/4) + float64(off*off*off)
	}
	var sum float64
	for i, count := range h.counts {
		if count > 0 {
			from, to := (float64(i)-start)/size-0.5, (float64(i+1)-start)/size-0.5
			sum += float64(count * (integral(to) - integral(from)))
		}
	}
	return sum * size * size * size / 3
}
