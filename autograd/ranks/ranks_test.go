package ranks

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/kernels"
)

func job(t *testing.T, size int, work func(g *Group) error) []error {
	return InProcess(t.Context(), size, func(ctx context.Context, _ int) error { return Run(ctx, work) })
}

func TestSumsAreTakenInRankOrder(t *testing.T) {
	lengths := []int{3, 5 * minBucket / 2, 1, minBucket, 77}
	draw := func(rank int) (all [][]float32) {
		r := rand.New(rand.NewPCG(1, uint64(rank)))
		for _, length := range lengths {
			values := make([]float32, length)
			for i := range values {
				values[i] = float32(r.NormFloat64())
			}
			all = append(all, values)
		}
		return all
	}
	for size := 2; size <= 5; size++ {
		want := slices.Concat(draw(0)...)
		for rank := 1; rank < size; rank++ {
			for i, term := range slices.Concat(draw(rank)...) {
				want[i] += term
			}
		}
		require.NoError(t, errors.Join(job(t, size, func(g *Group) error {
			for range 2 {
				own := draw(g.Rank())
				g.BeginSums(len(want), kernels.NewTeam(2))
				for _, values := range own {
					g.Queue(values)
					assert.InDelta(t, size*(size-1)/2, g.Total(float64(g.Rank())), 0, "between the parts of a sum")
				}
				assert.NoError(t, g.FinishSums())
				assert.True(t, slices.Equal(want, slices.Concat(own...)))
			}
			return nil
		})...))
	}
}

func TestSumsMoveOnBeforeTheyAreFinished(t *testing.T) {
	require.NoError(t, errors.Join(job(t, 2, func(g *Group) error {
		values := slices.Repeat([]float32{1}, minBucket)
		g.BeginSums(len(values), kernels.NewTeam(2))
		g.Queue(values)
		for range 2 { // each of which lets both ranks start an operation
			g.Total(0)
			g.Queue()
		}
		assert.InDelta(t, 2, values[0], 0)
		return g.FinishSums()
	})...))
}

func TestSharesCoverABatch(t *testing.T) {
	var cuts []int
	for rank := range 3 {
		from, to := (&Group{rank: rank, size: 3}).Share(64)
		cuts = append(cuts, from, to)
	}
	require.Equal(t, []int{0, 22, 22, 43, 43, 64}, cuts)
}

func TestAFailureAnywhereEndsEveryRank(t *testing.T) {
	calls := []func(g *Group){
		func(g *Group) { g.Total(1) },
		func(g *Group) { g.Broadcast([]byte("text")) },
		func(g *Group) { g.BeginSums(1, kernels.NewTeam(2)); g.Queue(make([]float32, 3*minBucket)) },
		func(g *Group) { _ = g.Try(nil) },
		func(g *Group) { _ = g.FinishSums() },
		func(*Group) {},
	}
	for at := range calls {
		for _, err := range job(t, 3, func(g *Group) error {
			for i, call := range calls {
				if i == at && g.Rank() == 1 {
					return fmt.Errorf("call %d: %w", at, context.Canceled)
				}
				call(g)
			}
			return nil
		}) {
			require.EqualError(t, err, fmt.Sprintf("rank 1: call %d: context canceled", at))
			require.ErrorIs(t, err, context.Canceled)
		}
	}
}

func TestEveryRankFindsTheCausesOfAFailure(t *testing.T) {
	first, second := errors.New("first"), errors.New("second\nline")
	for _, err := range job(t, 2, func(g *Group) error {
		if g.Rank() == 0 {
			return nil
		}
		return fmt.Errorf("%w: %w", fmt.Errorf("file \xff: %w", first), second)
	}) {
		require.EqualError(t, err, "rank 1: file \xff: first: second\nline")
		require.ErrorIs(t, err, first)
		require.ErrorIs(t, err, second)
		require.NotErrorIs(t, err, context.Canceled)
	}
}

func TestRanksGoOnAfterATry(t *testing.T) {
	require.NoError(t, errors.Join(job(t, 3, func(g *Group) error {
		var err error
		if g.Rank() == 2 {
			err = errors.New("too high")
		} else {
			g.Total(1)
		}
		assert.EqualError(t, g.Try(err), "rank 2: too high")
		assert.Equal(t, "0", string(g.Broadcast(fmt.Append(nil, g.Rank()))))
		return nil
	})...))
}

func TestRanksOutOfStepGetAnError(t *testing.T) {
	for _, err := range job(t, 2, func(g *Group) error {
		if g.Rank() == 0 {
			g.Total(1)
		}
		return nil
	}) {
		require.ErrorIs(t, err, errOutOfStep)
	}
}

func TestLaunchersAreKnownByTheirVariables(t *testing.T) {
	require.Equal(t, 1, launched().size)
	t.Setenv("SLURM_STEP_NUM_TASKS", "8")
	t.Setenv("PMIX_RANK", "5")
	require.Equal(t, launch{5, 8, 0, slices.Concat(openMPI, mpich), ""}, launched())
	t.Setenv("PMI_SIZE", "4")
	t.Setenv("PMI_RANK", "3")
	t.Setenv("MPI_LOCALNRANKS", "2")
	require.Equal(t, launch{3, 4, 2, mpich, ""}, launched())
	t.Setenv(setting, "libother.so")
	require.Equal(t, []string{"libother.so"}, launched().libraries)
	t.Setenv(setting, "off")
	require.Equal(t, 1, launched().size)
}

func TestANumberedProcessNeverRunsAloneInSilence(t *testing.T) {
	for variables, cause := range map[string]string{
		"PMIX_RANK=1":                           `PMIX_RANK is "1", but SLURM_STEP_NUM_TASKS is ""`,
		"PMIX_RANK=0":                           `PMIX_RANK is "0"`,
		"PMI_RANK=1 PMI_SIZE=1":                 `PMI_SIZE is "1"`,
		"OMPI_COMM_WORLD_RANK=2":                `OMPI_COMM_WORLD_SIZE is ""`,
		"SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1": "srun started 2 tasks without MPI",
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0": "",
		"SLURM_NTASKS=8 SLURM_PROCID=0":         "", // the script of sbatch
		"PMI_RANK=0 PMI_SIZE=1":                 "",
	} {
		t.Run(variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if _, _, err := Join(); cause == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, cause)
				require.ErrorContains(t, err, "QAT_MPI=off")
			}
			t.Setenv(setting, "off")
			_, _, err := Join()
			require.NoError(t, err)
		})
	}
}

func TestRanksCountThoseOnTheirMachine(t *testing.T) {
	counts := make([]int, 4)
	job(t, 4, func(g *Group) error {
		counts[g.Rank()] = g.neighbours([]string{"node1", "node10", "node1", "node1"}[g.Rank()])
		return nil
	})
	require.Equal(t, []int{3, 1, 3, 3}, counts)
}
