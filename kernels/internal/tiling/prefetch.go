package tiling

import (
	"unsafe"

	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// Kernels prefetch as they multiply. That is meant for weights, but where those stay in cache and the input does not, it
// fetches the rows of the next block instead.

// minUncachedBytes is an input that no second-level cache holds.
const minUncachedBytes = 4 << 20

// upcoming lists the rows that are still to be prefetched, from the last to the first, since the present block may share those.
type upcoming struct {
	first              uintptr
	rows, pitch, bytes int
}

func (p *Plan) upcomingAfter(g *grid, index int) upcoming {
	if len(g.axes) != 3 || len(p.source.Data) < minUncachedBytes || p.packed.Bytes() > cachedBytes || p.fed || index+1 == g.blocks {
		return upcoming{}
	}
	var next block
	g.locate(&next, index+1)
	pixel, down, along := g.channels*p.source.Size, &g.axes[1], &g.axes[2]
	at := next.origin[0]*g.axes[0].srcStride + next.origin[1]*down.srcStride + next.origin[2]
	return upcoming{uintptr(unsafe.Pointer(&p.source.Data[0])) + uintptr(at*pixel), down.span(down.block), down.srcStride * pixel, along.span(along.block) * pixel}
}

// aim has a call of so many steps in all prefetch a row, if one is left.
func (u *upcoming) aim(c *tile.Call, steps int) {
	if u.rows > 0 && steps > 0 {
		u.rows--
		c.Ahead, c.AheadStep = u.first+uintptr(u.rows*u.pitch), min(ceilDiv(u.bytes, steps), cacheLine)
	}
}
