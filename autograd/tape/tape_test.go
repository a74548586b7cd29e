package tape

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/autograd"
)

// diamond is data, two branches that learn, their join and the loss.
func diamond(visit func(call) error) []autograd.Stage {
	stages := []autograd.Stage{{}, {Reads: []int{0}, Learns: true}, {Reads: []int{1}, Learns: true}, {Reads: []int{1, 2}}, {Reads: []int{3}}}
	for i := range stages {
		stages[i].Forward = func() error { return visit(call{i, false}) }
		stages[i].Backward = func() error { return visit(call{i, true}) }
	}
	return stages
}

func TestTapeRunsEveryStageEachTime(t *testing.T) {
	var calls []call
	stages := diamond(func(c call) error { calls = append(calls, c); return nil })
	tape, err := New(stages)
	require.NoError(t, err)
	require.Empty(t, calls, "the dry run does no work")
	want := []call{{0, false}, {1, false}, {2, false}, {3, false}, {4, false}, {4, true}, {3, true}, {2, true}, {1, true}}
	require.NoError(t, errors.Join(tape.Run(), tape.Run()))
	require.Equal(t, slices.Concat(want, want), calls)

	for i := range want {
		require.False(t, inOrder(stages, slices.Delete(slices.Clone(want), i, i+1)), "without call %d", i)
		if swapped := slices.Clone(want); i > 0 {
			swapped[i-1], swapped[i] = swapped[i], swapped[i-1]
			require.False(t, inOrder(stages, swapped), "with call %d early", i)
		}
	}
}

func TestTapeSurvivesAPanic(t *testing.T) {
	broken := true
	tape, err := New(diamond(func(c call) error {
		if broken && c.backward {
			panic("oh")
		}
		return nil
	}))
	require.NoError(t, err)
	require.EqualError(t, tape.Run(), "panic: oh")
	broken = false
	require.NoError(t, tape.Run())
}
