package train_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

func requireFrozen(t *testing.T, g *graph.Graph, frozen bool) {
	t.Helper()
	for _, n := range g.Nodes {
		if n.Normalizes() {
			require.Equal(t, frozen, n.Frozen, n.Name)
		}
		if n.Observer != nil {
			require.Equal(t, frozen, n.Observer.Frozen, n.Name)
		}
	}
}

func TestRunLearnsAndDistillsWithoutLabels(t *testing.T) {
	float, test := trainer(floatBars(), train.Options{Rate: 0.03}), barSet(200, 1)
	require.Less(t, must(float.Evaluate(t.Context(), test, 64)).Accuracy, 0.6)
	result := must(float.Run(t.Context(), barSet(256, 0), train.Loop{Epochs: 3, Batch: 16, Validation: test}))
	require.Greater(t, result.Scores[2].Accuracy, 0.97)
	require.Equal(t, 200, result.Scores[2].Labels)
	requireFrozen(t, float.Graph(), false)

	// The student starts from the untrained weights, so all that it knows is the teacher's.
	x, _ := bars(256, 2)
	student := trainer(preparedBars(4), train.Options{Rate: 0.03, Distillation: train.Distillation{Teacher: float.Graph()}})
	must(student.Run(t.Context(), must(data.FromTensors(x, nil)), train.Loop{Epochs: 4, Batch: 16}))
	require.Greater(t, must(student.Evaluate(t.Context(), test, 64)).Accuracy, 0.95)
}

func TestRunsEndFrozenHoweverShort(t *testing.T) {
	for steps, want := range map[int][]bool{1: {false}, 2: {false, true}, 8: {false, false, false, false, false, false, true, true}} {
		var frozen []bool
		tr := trainer(preparedBars(8), train.Options{})
		must(tr.Run(t.Context(), barSet(4*steps, 0), train.Loop{Batch: 4, Progress: func(p train.Progress) { frozen = append(frozen, p.Frozen) }}))
		require.Equal(t, want, frozen)
		requireFrozen(t, tr.Graph(), true)
		tr.Thaw()
		requireFrozen(t, tr.Graph(), false)
	}
}

func TestReestimationGivesThePlainMeanOfTheBatches(t *testing.T) {
	g := must(nn.Trace(nn.BatchNorm1d(1)))
	tr, norm := trainer(g, train.Options{}), g.Outputs[0].Node
	set := must(data.FromTensors(dense([]float32{1, 2, 3, 4, 5, 9}, 6, 1), nil))
	require.NoError(t, tr.Reestimate(t.Context(), set, 2, 100))
	require.InDelta(t, 4, norm.Inputs[graph.SlotMean].Value.Floats[0], 1e-5)
	require.NoError(t, tr.Reestimate(t.Context(), set, 6, 1))
	require.InDelta(t, 8, norm.Inputs[graph.SlotVariance].Value.Floats[0], 1e-5)
	require.InDelta(t, 0.1, norm.Momentum, 1e-7)

	before := state(tr)
	require.ErrorContains(t, tr.Reestimate(t.Context(), &watchedSet{Set: set, read: failAt(2)}, 2, 3), "the disk is gone")
	require.Equal(t, before, state(tr))
}

// watchedSet calls read with the count of the batches asked for.
type watchedSet struct {
	data.Set
	read  func(batch int, indices []int) error
	count atomic.Int32
}

func (s *watchedSet) Read(dst []float32, field int, indices []int) error {
	if field == 0 {
		if err := s.read(int(s.count.Add(1)), indices); err != nil {
			return err
		}
	}
	return s.Set.Read(dst, field, indices)
}

func failAt(bad int) func(int, []int) error {
	return func(batch int, _ []int) error {
		if batch == bad {
			return errors.New("the disk is gone")
		}
		return nil
	}
}

func TestEachEpochIsANewShuffle(t *testing.T) {
	var seen []int
	set := &watchedSet{Set: barSet(12, 0), read: func(_ int, indices []int) error { seen = append(seen, indices...); return nil }}
	must(trainer(floatBars(), train.Options{}).Run(t.Context(), set, train.Loop{Epochs: 2, Batch: 4, Validation: barSet(4, 0), Begin: func(train.Recipe) { seen = nil }}))
	require.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, seen[:12])
	require.ElementsMatch(t, seen[:12], seen[12:])
	require.NotEqual(t, seen[:12], seen[12:])
}

// contrarySet has wrong labels, so a model scores worse on it as it learns.
func contrarySet() data.Set {
	x, y := bars(30, 7)
	for i, label := range y.Ints() {
		y.Ints()[i] = (label + 1) % 3
	}
	return must(data.FromTensors(x, y))
}

// fullRun uses everything that has a state. Its last epoch is not its best.
func fullRun(ctx context.Context, path string, seed uint64, change func(*train.Loop)) (train.Result, error) {
	loop := train.Loop{
		Epochs: 3, Batch: 8, Accumulate: 2, Augmentation: train.Augmentation{Crop: 1, Flip: true},
		Validation: contrarySet(), KeepBest: true, Checkpoint: path, Resume: true, Log: path + ".log",
	}
	change(&loop)
	options := train.Options{Rate: 0.03, ScaleRate: 3e-3, ClipNorm: 1, Seed: seed, Threads: 2}
	return trainer(preparedBars(4), options).Run(ctx, barSet(70, 0), loop)
}

func readLog(t *testing.T, path string) (lines []train.Progress) {
	for line := range bytes.Lines(must(os.ReadFile(path + ".log"))) {
		var p train.Progress
		require.NoError(t, json.Unmarshal(line, &p))
		p.Seconds = 0
		lines = append(lines, p)
	}
	return lines
}

func requireSameRun(t *testing.T, want, got string) {
	t.Helper()
	require.Equal(t, readLog(t, want), readLog(t, got))
	require.True(t, bytes.Equal(must(os.ReadFile(want)), must(os.ReadFile(got))), "the checkpoints differ")
}

func TestARunCancelledAtEveryStepEqualsAWholeOne(t *testing.T) {
	for _, keepBest := range []bool{true, false} {
		whole, broken, other := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b"), filepath.Join(t.TempDir(), "c")
		plain := func(l *train.Loop) { l.KeepBest = keepBest }
		want := must(fullRun(t.Context(), whole, 1, plain))
		require.Len(t, readLog(t, whole), 12+3)
		for attempts := 1; ; attempts++ {
			ctx, cancel := context.WithCancel(t.Context())
			got, err := fullRun(ctx, broken, 1, func(l *train.Loop) { l.KeepBest, l.Progress = keepBest, func(train.Progress) { cancel() } })
			if err == nil {
				require.Equal(t, want, got)
				require.Equal(t, 12+3, attempts)
				break
			}
			require.ErrorIs(t, err, context.Canceled)
		}
		requireSameRun(t, whole, broken)

		require.Equal(t, want, must(fullRun(t.Context(), broken, 1, plain)), "a finished run has nothing left to do")
		requireSameRun(t, whole, broken)
		require.NotEqual(t, want.Losses, must(fullRun(t.Context(), other, 2, plain)).Losses)
	}
}

func TestAKilledRunEqualsAWholeOne(t *testing.T) {
	if path := os.Getenv(childVariable); path != "" {
		must(fullRun(t.Context(), path, 1, func(l *train.Loop) {
			l.KeepBest, l.SaveEvery, l.Progress = false, 2, func(p train.Progress) { fmt.Println(p.Step) }
		}))
		return
	}
	whole, killed := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	plain := func(l *train.Loop) { l.KeepBest = false }
	must(fullRun(t.Context(), whole, 1, plain))
	for _, reports := range []int{3, 4, 2, 5} {
		child := inNewProcess(t, killed)
		lines := bufio.NewScanner(must(child.StdoutPipe()))
		require.NoError(t, child.Start())
		for reports > 0 && lines.Scan() {
			reports--
		}
		_, _ = child.Process.Kill(), child.Wait() // it may have finished first
		require.FileExists(t, killed)
	}
	must(fullRun(t.Context(), killed, 1, plain))
	requireSameRun(t, whole, killed)
}

func TestKeepBestEndsWithTheBestEpoch(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	result := must(fullRun(t.Context(), path, 1, func(*train.Loop) {}))
	require.Less(t, result.Best, 2)
	require.NotEqual(t, result.Scores[result.Best], result.Scores[2])
	for _, score := range result.Scores {
		require.LessOrEqual(t, score.Balanced, result.Scores[result.Best].Balanced)
	}
	saved := must(modelfile.Load(path))
	requireFrozen(t, saved, true)
	require.Equal(t, result.Scores[result.Best], must(trainer(saved, train.Options{}).Evaluate(t.Context(), contrarySet(), 8)))
}

func TestResumeRefusesAnotherRun(t *testing.T) {
	path, loop := filepath.Join(t.TempDir(), "model"), train.Loop{Batch: 4, Resume: true}
	loop.Checkpoint = path
	resume := func(g *graph.Graph, change func(*train.Loop)) error {
		l := loop
		change(&l)
		_, err := trainer(g, train.Options{}).Run(t.Context(), barSet(16, 0), l)
		return err
	}
	same := func(*train.Loop) {}
	require.NoError(t, resume(preparedBars(8), same))
	saved := must(os.ReadFile(path))
	require.ErrorContains(t, resume(preparedBars(8), func(l *train.Loop) { l.Batch = 8 }), "batch size was 4 and is now 8")
	require.ErrorContains(t, resume(preparedBars(8), func(l *train.Loop) { l.Schedule = train.Constant() }), "schedule was")
	require.ErrorContains(t, resume(preparedBars(4), same), "another model, which differs at node")
	require.ErrorContains(t, resume(floatBars(), same), "another model")
	require.Equal(t, saved, must(os.ReadFile(path)))
	require.NoError(t, modelfile.Save(path, floatBars()))
	require.ErrorContains(t, resume(floatBars(), same), "start a new run from it")
}

func TestBadLoopsFailBeforeTraining(t *testing.T) {
	folder := t.TempDir()
	missing, notes := filepath.Join(folder, "missing", "file"), filepath.Join(folder, "notes")
	require.NoError(t, os.WriteFile(notes, []byte("precious\n"), 0o600))
	x, _ := bars(4, 0)
	for _, c := range []struct {
		message string
		loop    train.Loop
	}{
		{missing, train.Loop{Checkpoint: missing}},
		{missing, train.Loop{Log: missing}},
		{"the file holds something else", train.Loop{Log: notes}},
		{"must all be positive", train.Loop{Epochs: -1}},
		{"both its best model and its last", train.Loop{KeepBest: true, KeepLast: true}},
		{"need the path of a checkpoint", train.Loop{Resume: true}},
		{"8 samples do not fill one step", train.Loop{Batch: 4, Accumulate: 3}},
		{"the validation data: none of the outputs", train.Loop{Validation: must(data.FromTensors(x, nil))}},
		{"live observers must be between", train.Loop{Freezing: &train.Freezing{Observers: 3}}},
		{"could miss a sample", train.Loop{Augmentation: train.Augmentation{Crop: 6}}},
		{"the learning rate must be finite", train.Loop{Schedule: train.StepDecay(0, 0.5)}},
	} {
		tr := trainer(floatBars(), train.Options{})
		_, err := tr.Run(t.Context(), barSet(8, 0), c.loop)
		require.ErrorContains(t, err, c.message)
		require.Zero(t, tr.Steps())
	}
	require.Equal(t, "precious\n", string(must(os.ReadFile(notes))))
}

func TestFailuresOfTheDataEndTheRun(t *testing.T) {
	for message, read := range map[string]func(int, []int) error{
		"step 3: the disk is gone":     failAt(2 + 3), // the first two reads check the data and the targets
		"the training data: panic: oh": func(int, []int) error { panic("oh") },
	} {
		_, err := trainer(floatBars(), train.Options{}).Run(t.Context(), &watchedSet{Set: barSet(16, 0), read: read}, train.Loop{Batch: 4, Validation: barSet(4, 0)})
		require.EqualError(t, err, message)
	}
}

func TestDivergenceNamesTheLayerAndKeepsTheCheckpoint(t *testing.T) {
	for _, quantized := range []bool{false, true} {
		m := nn.Sequential(nn.Conv2d(1, 2, 3), nn.Named("blast", nn.Exp()), nn.Flatten(), nn.Linear(32, 3))
		g := must(nn.Trace(m))
		if quantized {
			g = must(prepare.Graph(g, prepare.Config{}))
		}
		path := filepath.Join(t.TempDir(), "model")
		loop := train.Loop{Batch: 4, Checkpoint: path, SaveEvery: 2, Progress: func(p train.Progress) {
			if p.Step == 3 {
				g.Find("0.bias").Value.Floats[0] = 1e6
			}
		}}
		_, err := trainer(g, train.Options{}).Run(t.Context(), barSet(24, 0), loop)
		require.ErrorIs(t, err, train.ErrNotFinite)
		require.ErrorContains(t, err, `step 4: the first bad layer is node "blast"`)
		good := must(train.Load(path, train.Options{}))
		require.Equal(t, 2, good.Steps())
		require.Less(t, slices.Max(good.Graph().Find("0.bias").Value.Floats), float32(1))
	}
}
