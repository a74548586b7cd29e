package ranks

import (
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
)

// A step's gradients are split into about this number of buckets, each of minBucket to maxBucket floats.
const buckets, minBucket, maxBucket = 8, 16 << 10, 1 << 20

// reduction is an all-reduce that overlaps with the caller's work: a reduce-scatter that adds in rank order, and then
// an all-gather. There is no goroutine, which would have to share a core with the caller.
type reduction struct {
	bucket int
	loop   pass.Loop
	// waiting holds what has not been summed yet, and queued its number of floats. The first count of them are under way.
	waiting       [][]float32
	queued, count int
	returning     bool
	whole, terms  []float32
}

// BeginSums starts a round of Queue and FinishSums. floats estimates its total size. The team, which may be nil, does
// the copying and adding.
func (g *Group) BeginSums(floats int, team *kernels.Team) {
	if g != nil {
		g.bucket, g.loop = min(max(floats/buckets, minBucket), maxBucket), pass.NewLoop(team)
	}
}

// Queue starts an in-place sum of values over the ranks, which is complete when FinishSums returns. With no arguments
// it only makes progress on earlier ones.
func (g *Group) Queue(values ...[]float32) {
	if g == nil || g.err != nil {
		return
	}
	for _, v := range values {
		g.waiting, g.queued = append(g.waiting, v), g.queued+len(v)
	}
	g.advance(false)
}

// FinishSums waits for all that was queued.
func (g *Group) FinishSums() error {
	if g == nil {
		return nil
	}
	if g.exchange(reducing, nil, nil); g.err == nil { // so every rank will take part
		g.advance(true)
	}
	return g.err
}

func (g *Group) advance(finish bool) {
	var err error
	for ended := true; ended && err == nil; {
		switch {
		case g.count == 0 && (g.queued >= g.bucket || finish && g.queued > 0):
			err = g.scatter()
		case g.count == 0:
			return
		case finish:
			if err = g.net.wait(bulk); err == nil {
				err = g.next()
			}
		default:
			if ended, err = g.net.done(bulk); ended && err == nil {
				err = g.next()
			}
		}
	}
	if err != nil {
		g.err, g.final = err, true
	}
}

func (g *Group) scatter() error {
	g.count, g.returning = min(g.queued, g.bucket), false
	padded := (g.count + g.size - 1) / g.size * g.size
	g.whole, g.terms = slices.Grow(g.whole[:0], padded)[:padded], slices.Grow(g.terms[:0], padded)[:padded]
	for at, i := 0, 0; at < g.count; i++ {
		at += g.copy(g.whole[at:g.count], g.waiting[i])
	}
	clear(g.whole[g.count:])
	return g.net.start(bulk, allToAll, rawbytes.View[byte](g.terms), rawbytes.View[byte](g.whole))
}

// next follows an operation that has ended.
func (g *Group) next() error {
	if g.returning {
		g.deliver()
		return nil
	}
	sums := g.terms[:len(g.terms)/g.size]
	g.loop.For(len(sums), pass.Grain, func(p pass.Part) {
		for terms := range slices.Chunk(g.terms[len(sums):], len(sums)) {
			sums := sums[p.Lo:p.Hi]
			for i, term := range terms[p.Lo:][:len(sums)] {
				sums[i] += term
			}
		}
	})
	g.returning = true
	return g.net.start(bulk, allGather, rawbytes.View[byte](g.whole), rawbytes.View[byte](sums))
}

func (g *Group) copy(dst, src []float32) int {
	count := min(len(dst), len(src))
	g.loop.For(count, pass.Grain, func(p pass.Part) { copy(dst[p.Lo:p.Hi], src[p.Lo:]) })
	return count
}

func (g *Group) deliver() {
	filled := 0
	for sums := g.whole[:g.count]; len(sums) > 0; {
		n := g.copy(g.waiting[filled], sums)
		if sums, g.waiting[filled] = sums[n:], g.waiting[filled][n:]; len(g.waiting[filled]) == 0 {
			filled++
		}
	}
	g.waiting, g.queued, g.count = slices.Delete(g.waiting, 0, filled), g.queued-g.count, 0
}
