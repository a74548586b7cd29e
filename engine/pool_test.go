package engine

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
)

// service gives an engine whose arena takes 256 bytes a pixel, and a function that runs it on a square.
func service(t *testing.T) (*Engine, func(side int) error) {
	g := &graph.Graph{Stage: graph.Converted}
	x := g.Add(&graph.Node{Name: "x", Op: graph.Input})
	w := g.Add(&graph.Node{Name: "w", Op: graph.Param, Value: graph.Floats(make([]float32, 64), 64, 1, 1, 1)})
	wide := g.Add(&graph.Node{Name: "wide", Op: graph.Conv, Attrs: graph.Attrs{Window: new(square(1, 1, 0)), Groups: 1}, Inputs: []*graph.Node{x, w}})
	g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "y", Op: graph.GlobalMaxPool, Inputs: []*graph.Node{wide}})}}
	e := load(t, g, Options{Threads: 1})
	return e, func(side int) error {
		return e.Run(t.Context(), make([]Tensor, 1), []Tensor{{Shape: []int{1, 1, side, side}, Floats: make([]float32, side*side)}})
	}
}

// atOnce leaves the pool as two runs at the same time do.
func atOnce(t *testing.T, e *Engine, run func(int) error, side int) {
	require.NoError(t, run(side))
	busy := e.idle.take(e.options)
	require.NoError(t, run(side))
	e.idle.put(busy)
}

func largeArenas(e *Engine) (count int) {
	for _, s := range e.idle.sessions {
		if len(s.arena) >= largeArena {
			count++
		}
	}
	return count
}

func TestLargeArenasAreGivenBackAfterSmallRuns(t *testing.T) {
	e, run := service(t)
	small := func(count int) {
		for range count {
			require.NoError(t, run(2))
		}
	}
	atOnce(t, e, run, 300)
	small(900)
	require.Equal(t, 2, largeArenas(e))
	require.NoError(t, run(300))
	small(900)
	require.Equal(t, 1, largeArenas(e), "the one that was needed again")
	small(200)
	require.Zero(t, largeArenas(e))
}

func TestIdleArenasMakeRoomForALargerRun(t *testing.T) {
	e, run := service(t)
	atOnce(t, e, run, 500) // 64 MB each
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(int64(stats.Sys-stats.HeapIdle)*16/15 + 10e6))
	require.ErrorIs(t, memory.Check("to read the new limit", 1<<40), memory.ErrMemory)
	require.NoError(t, run(660))
	require.Equal(t, 1, largeArenas(e))
	require.ErrorIs(t, run(800), memory.ErrMemory)
	require.NoError(t, run(660), "after a refusal")
}
