// Package ranks joins the processes that train one model together.
//
// Every rank makes the same calls on its Group, in the same order. Sums are taken here, in rank order, and never by
// the library that moves the bytes, so they do not depend on it.
package ranks

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
)

// collectives is all that a group needs of a network. Each lane has one operation under way at a time, whose buffers
// belong to it until it is done.
type collectives interface {
	start(l lane, op operation, dst, src []byte) error
	// done moves all operations on, and reports whether that of the lane has ended.
	done(l lane) (bool, error)
	// wait returns once it has.
	wait(l lane) error
}

type lane int

// Gradients have a lane of their own, so that a batch norm never waits behind them.
const (
	control lane = iota
	bulk
	lanes
)

type operation int

const (
	// allGather joins the src of every rank.
	allGather operation = iota
	// allToAll cuts src into a part for each rank, and joins the parts that are for this one.
	allToAll
	// broadcast fills dst from that of rank 0.
	broadcast
)

// Group is one rank's view of a job, for one goroutine at a time. A nil Group is a process on its own.
//
// Once any rank has failed, all calls leave their arguments as they are, and Err gives that rank's error. So no
// rank waits for one that has given up, and most calls need no check.
type Group struct {
	net        collectives
	rank, size int
	err        error
	// final says that the failure has ended some rank's run, so that Try cannot clear it, and agreed that Agree has given it.
	final, agreed bool

	sent, received []byte
	sizes          []int
	parts          [][]byte
	reduction
}

// Rank counts from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size gives the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.size
}

// Share gives this rank's range of count items.
func (g *Group) Share(count int) (from, to int) {
	cut := func(rank int) int { return count/g.Size()*rank + min(rank, count%g.Size()) }
	return cut(g.Rank()), cut(g.Rank() + 1)
}

// Err gives the first failure of any rank that this one has heard of.
func (g *Group) Err() error {
	if g == nil {
		return nil
	}
	return g.err
}

// call tells the calls of a group apart, so that ranks which are out of step get an error and not each other's bytes.
type call byte

const (
	gathering call = iota
	broadcasting
	reducing
	trying
	agreeing
	leaving
)

// A header starts each call: the size of what follows, the call, and whether that is an error in place of the call's own.
const headerSize, callAt, failedAt = 10, 8, 9

func (g *Group) run(op operation, dst, src []byte) {
	if g.err != nil || len(dst) == 0 {
		return
	}
	if g.err = g.net.start(control, op, dst, src); g.err == nil {
		g.err = g.net.wait(control)
	}
	g.final = g.err != nil
}

func (g *Group) gatherPadded(own []byte, size int) {
	g.sent = slices.Grow(append(g.sent[:0], own...), size-len(own))[:size]
	g.received = slices.Grow(g.received[:0], size*g.size)[:size*g.size]
	g.run(allGather, g.received, g.sent)
}

// exchange all-gathers one message from each rank. The result is valid until the next call, and nil after a failure.
func (g *Group) exchange(c call, own []byte, failure error) [][]byte {
	if g.err != nil {
		return nil
	}
	header := [headerSize]byte{callAt: byte(c)}
	if failure != nil {
		own, header[failedAt] = encodeFailure(failure), 1
	}
	binary.LittleEndian.PutUint64(header[:], uint64(len(own)))
	if g.gatherPadded(header[:], headerSize); g.err != nil {
		return nil
	}
	var failed []int
	sizes, inStep, final := g.sizes[:0], true, false
	for rank := range g.size {
		h := g.received[rank*headerSize:]
		sizes, inStep = append(sizes, int(binary.LittleEndian.Uint64(h))), inStep && call(h[callAt]) == c
		if h[failedAt] == 1 {
			failed, final = append(failed, rank), final || call(h[callAt]) != trying
		}
	}
	if g.sizes = sizes; failed == nil && !inStep {
		g.err, g.final = errOutOfStep, true
	}
	longest := slices.Max(sizes)
	if g.gatherPadded(own, longest); g.err != nil {
		return nil
	}
	g.parts = g.parts[:0]
	for rank, size := range sizes {
		g.parts = append(g.parts, g.received[rank*longest:][:size])
	}
	if failed != nil {
		g.err, g.final = g.firstFailure(failed, failure), final
		return nil
	}
	return g.parts
}

var errOutOfStep = errors.New("the ranks are at different points of the run; give them all the same program and arguments")

// firstFailure names the first rank that failed, unless all failed with the same message.
func (g *Group) firstFailure(failed []int, own error) error {
	first := g.parts[failed[0]]
	switch {
	case len(failed) == g.size && !slices.ContainsFunc(g.parts, func(p []byte) bool { return !bytes.Equal(p, first) }):
		return own
	case failed[0] != g.rank:
		own = decodeFailure(first)
	}
	return fmt.Errorf("rank %d: %w", failed[0], own)
}

// Agree is a barrier that gives every rank the error of the first rank that failed. A rank that fails may call it early.
func (g *Group) Agree(err error) error {
	if g == nil {
		return err
	}
	if g.agreed && err != nil { // it is the agreed error, wrapped by a caller
		return err
	}
	g.exchange(agreeing, nil, err)
	g.agreed = g.err != nil
	return g.err
}

// Try is Agree for work that may fail without ending the run.
func (g *Group) Try(err error) error {
	if g == nil {
		return err
	}
	g.exchange(trying, nil, err)
	if err = g.err; !g.final {
		g.err = nil
	}
	return err
}

// Gather is an all-gather: it calls each with the values of every rank in order, which it must not keep. After a failure
// it passes only this rank's.
func Gather[T byte | float32 | float64](g *Group, own []T, each func(values []T)) {
	const mostBytes = 1 << 30
	var parts [][]byte
	if g != nil && len(own) > mostBytes/rawbytes.Size[T]()/g.size {
		g.exchange(gathering, nil, fmt.Errorf("%d values are too many to gather from %d ranks", len(own), g.size))
	} else if g != nil {
		parts = g.exchange(gathering, rawbytes.View[byte](own), nil)
	}
	if parts == nil {
		each(own)
	}
	for _, part := range parts {
		each(rawbytes.View[T](part))
	}
}

// Sum replaces each value by its sum over the ranks.
func (g *Group) Sum(values []float64) {
	if g == nil {
		return
	}
	first := true
	Gather(g, values, func(terms []float64) {
		for i, term := range terms[:min(len(terms), len(values))] {
			if !first {
				term += values[i]
			}
			values[i] = term
		}
		first = false
	})
}

// Total gives the sum of one value over the ranks.
func (g *Group) Total(value float64) float64 {
	if g == nil {
		return value
	}
	values := []float64{value}
	g.Sum(values)
	return values[0]
}

// Broadcast gives every rank the content of rank 0.
func (g *Group) Broadcast(content []byte) []byte {
	if g == nil {
		return content
	}
	sizes := g.exchange(broadcasting, binary.LittleEndian.AppendUint64(nil, uint64(len(content))), nil)
	if sizes == nil {
		return content
	}
	if g.rank > 0 {
		content = make([]byte, binary.LittleEndian.Uint64(sizes[0]))
	}
	for part := range slices.Chunk(content, 1<<30) { // MPI counts in 32 bits
		g.run(broadcast, part, nil)
	}
	return content
}
