package kernels_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

func TestTeamRunsEveryTaskOnceAndNoThreadTwiceAtATime(t *testing.T) {
	team := kernels.NewTeam(3)
	var busy [3]atomic.Bool
	for count := range 200 {
		runs := make([]int, count)
		team.Run(count, func(thread, i int) {
			assert.False(t, busy[thread].Swap(true))
			runs[i]++
			busy[thread].Store(false)
		})
		require.Equal(t, slices.Repeat([]int{1}, count), runs)
	}
}

func TestTheEnvironmentPicksTheInstructionSet(t *testing.T) {
	choose := func(name string) (kernels.ISA, error) {
		t.Setenv("QAT_ISA", name)
		return kernels.DefaultISA()
	}
	isa, err := choose("")
	require.NoError(t, err)
	assert.Equal(t, slices.Max(kernels.Available()), isa)
	for set := kernels.Generic; set <= kernels.I8MM; set++ {
		isa, err := choose(set.String())
		if slices.Contains(kernels.Available(), set) {
			require.NoError(t, err)
			assert.Equal(t, set, isa)
		} else {
			require.ErrorContains(t, err, "cannot run the "+set.String())
		}
	}
	_, err = choose("sse")
	assert.ErrorContains(t, err, `QAT_ISA: "sse" is not an instruction set`)
}

func TestKernelOrderPutsOutputChannelsLast(t *testing.T) {
	c := kernels.Conv{Window: graph.Window{Size: []int{2}}, In: 2, Out: 2, Groups: 1}
	stored, ordered, back := []int8{1, 2, 3, 4, 5, 6, 7, 8}, make([]int8, 8), make([]int8, 8)
	kernels.ToKernelOrder(c, ordered, stored)
	assert.Equal(t, []int8{1, 5, 3, 7, 2, 6, 4, 8}, ordered)
	kernels.FromKernelOrder(c, back, ordered)
	assert.Equal(t, stored, back)
}
