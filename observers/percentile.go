package observers

import "fmt"

func newPercentile(s Settings) (Statistic, error) {
	percentile := s.Options["percentile"]
	if percentile <= 50 || percentile > 100 {
		return nil, fmt.Errorf("the percentile %v must be above 50 and at most 100, such as 99.99", percentile)
	}
	return newBinned(s, func(h histogram) (lo, hi float64) {
		kept := float64(h.total() * (percentile / 100))
		return h.quantile(h.total() - kept), h.quantile(kept)
	})
}

// quantile gives the value that has the given number of values below it.
func (h histogram) quantile(below float64) float64 {
	for i, count := range h.counts {
		if count > 0 && below <= count {
			return h.edge(float64(i) + below/count)
		}
		below -= count
	}
	return h.hi
}
