package importer

import (
	"fmt"

	"github.com/qatkit/qatkit/graph/size"
)

// storedRange is the start of a constant that is sliced to a size of the input, as a model takes the positions of its tokens.
type storedRange struct {
	end    size.Expr
	length int
}

// noteRange remembers one by the size of its result, which stops growing at the end of the constant.
func (c *call) noteRange(x, sliced *value, axis int, start, end size.Expr) {
	if x.isFixed() && start.Is(0) && end.Varies() && x.shape[axis].Int() > 1 {
		c.storedRanges[sliced.shape[axis].String()] = storedRange{end, x.shape[axis].Int()}
	}
}

// requireRanges says what the limit is where one is broadcast with a size that goes on growing, and so must not fall short.
func (c *call) requireRanges(a, b size.Shape) {
	a, b = a.WithRank(len(b)), b.WithRank(len(a))
	for axis := 0; len(c.storedRanges) > 0 && axis < len(a); axis++ {
		for _, pair := range [][2]size.Expr{{a[axis], b[axis]}, {b[axis], a[axis]}} {
			if s, is := c.storedRanges[pair[0].String()]; is && pair[1].Varies() && !pair[1].Same(pair[0]) {
				c.require(size.Less(size.Min(s.end, pair[1]), size.Of(s.length+1)), fmt.Sprintf("the model has only %d positions; truncate or split a longer sequence", s.length))
			}
		}
	}
}
