package reference

import (
	"slices"
)

func nms(c call, at []int) float64 {
	boxes, scores := c.in[0], c.in[1]
	edges := func(box, axis int) (lo, hi float64) {
		a, b := boxes.at([]int{at[0], box, axis}), boxes.at([]int{at[0], box, axis + 2})
		return min(a, b), max(a, b)
	}
	shared := func(i, j int) float64 {
		area := 1.0
		for axis := range 2 {
			iLo, iHi := edges(i, axis)
			jLo, jHi := edges(j, axis)
			area *= max(min(iHi, jHi)-max(iLo, jLo), 0)
		}
		return area
	}
	rows := [][2]int{{-1, -1}}
	for class := range scores.Shape[1] {
		score := scores.along([]int{at[0], class, 0}, []int{2})
		var kept []int
		for _, i := range ranked(score, false) {
			overlaps := func(j int) bool { return float32(shared(i, j)/(shared(i, i)+shared(j, j)-shared(i, j))) > c.Alpha }
			if len(kept) < c.Dims[0] && score[i] > float64(c.Beta) && !slices.ContainsFunc(kept, overlaps) {
				kept, rows = append(kept, i), append(rows, [2]int{class, i})
			}
		}
	}
	return float64(rows[min(at[1]+1, len(rows)-1)][at[2]])
}
