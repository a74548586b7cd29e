package train_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// setup is all that one rank is given.
type setup struct {
	model   *graph.Graph
	options train.Options
	set     data.Set
	loop    train.Loop
}

// steadyBars has no dropout, which differs from rank to rank.
func steadyBars() *graph.Graph {
	m := nn.Sequential(nn.Conv2d(1, 4, 3, nn.Padding(1)), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4*3*3, 3))
	return must(nn.Trace(must(m, nn.Initialize(m, 1))))
}

// onRanks trains on so many ranks, or on none, and gives what each ended with.
func onRanks(ctx context.Context, size int, change func(rank int, s *setup)) ([]*train.Trainer, []train.Result, []error) {
	trainers, results := make([]*train.Trainer, size), make([]train.Result, size)
	work := func(ctx context.Context, rank int) (err error) {
		s := setup{
			steadyBars(), train.Options{Optimizer: train.SGD(0.9), Rate: 0.05, Threads: 1}, barSet(64, 0),
			train.Loop{Batch: 16, Accumulate: 2, Epochs: 2, Augmentation: train.Augmentation{Crop: 1, Flip: true}},
		}
		change(rank, &s)
		trainers[rank] = trainer(s.model, s.options)
		results[rank], err = trainers[rank].Run(ctx, s.set, s.loop)
		return err
	}
	if size == 1 {
		return trainers, results, []error{work(ctx, 0)}
	}
	return trainers, results, ranks.InProcess(ctx, size, work)
}

// stateOf lists the parameters, statistics and scales of a model.
func stateOf(t *train.Trainer) (values []float32) {
	for _, n := range t.Graph().Nodes {
		if n.Value != nil {
			values = append(values, n.Value.Floats...)
		}
		if n.Observer != nil {
			values = append(values, n.Observer.Scales...)
		}
	}
	return values
}

func regressionSet() data.Set {
	x, _ := bars(64, 0)
	return must(data.FromTensors(x, waveTensor(1, 64, 3)))
}

// Three ranks have 6, 5 and 5 samples of each batch.
func TestRanksTrainAsOneProcessDoes(t *testing.T) {
	observed := func(kind string) func(*setup) {
		return func(s *setup) { // for one step, since a code that rounds the other way would grow from there
			s.model = must(prepare.Graph(s.model, prepare.Config{Activations: prepare.Quantizer{Observer: kind}}))
			s.loop.Epochs, s.loop.Batch, s.loop.Accumulate = 1, 64, 1
		}
	}
	for name, change := range map[string]func(s *setup){
		"cross-entropy": func(s *setup) { s.loop.Validation = barSet(23, 1) },
		"weighted and partly labelled": func(s *setup) {
			x, y := bars(64, 0)
			copy(y.Ints(), slices.Repeat([]int{train.Unlabeled}, 30))
			s.set, s.options.Loss = must(data.FromTensors(x, y)), train.CrossEntropy().Weighted(1, 5, 0.2)
		},
		"binary and Dice": func(s *setup) { s.options.Loss = train.BinaryCrossEntropy().Plus(train.Dice()) },
		"regression":      func(s *setup) { s.set = regressionSet() },
		"custom": func(s *setup) {
			s.set, s.options.Loss = regressionSet(), train.Custom(func(y, want *gorgonia.Node) (*gorgonia.Node, error) {
				return gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(y, want)))))
			})
		},
		"teacher":      func(s *setup) { s.set, s.options.Distillation.Teacher = unlabelled(64), steadyBars() },
		"frozen layer": func(s *setup) { s.loop.TrainOnly = []string{train.Head} },
		"ranges":       observed(observers.MovingAverage),
		"percentiles":  observed(observers.Percentile),
		"learned":      observed(observers.Learned),
	} {
		t.Run(name, func(t *testing.T) {
			same := func(_ int, s *setup) { change(s) }
			alone, want, errs := onRanks(t.Context(), 1, same)
			require.NoError(t, errs[0])
			shared, got, errs := onRanks(t.Context(), 3, same)
			require.NoError(t, errors.Join(errs...))
			requireClose(t, stateOf(alone[0]), stateOf(shared[0]), 2e-4, "the model")
			require.InEpsilon(t, want[0].Losses[0], got[0].Losses[0], 1e-4)
			require.Equal(t, want[0].End.Labels, got[0].End.Labels)
			for rank := range shared {
				require.Equal(t, state(shared[0]), state(shared[rank]))
				require.Equal(t, got[0], got[rank])
			}
		})
	}
}

// The first layer has more values than the ranks show each other.
func TestObserversSampleALargeBatchFromAllRanks(t *testing.T) {
	scales := func(size int) (all []float32) {
		trainers, _, errs := onRanks(t.Context(), size, func(_ int, s *setup) {
			s.model = must(prepare.Graph(s.model, prepare.Config{Activations: prepare.Quantizer{Observer: observers.Percentile}}))
			s.set, s.loop = barSet(8192, 0), train.Loop{Batch: 8192}
		})
		require.NoError(t, errors.Join(errs...))
		for _, n := range trainers[size-1].Graph().Nodes {
			if n.Observer != nil && !n.Observer.Weight {
				all = append(all, n.Observer.Scales...)
			}
		}
		return all
	}
	want, got := scales(1), scales(3)
	require.NotEqual(t, want, got)
	requireClose(t, want, got, 0.02, "the scales")
}

func TestRanksFindTheRateOfOneProcess(t *testing.T) {
	start := pretrained(t)
	change := func(_ int, s *setup) { s.model, s.options = start.Clone(), train.Options{Threads: 1} }
	_, want, errs := onRanks(t.Context(), 1, change)
	_, got, more := onRanks(t.Context(), 2, change)
	require.NoError(t, errors.Join(append(errs, more...)...))
	require.True(t, got[1].Recipe.Found)
	require.InEpsilon(t, want[0].Recipe.Rate, got[1].Recipe.Rate, 0.3)
}

// fullSetup has everything that has a state. Only rank 0 has the folder.
func fullSetup(path string, rank int, s *setup) {
	s.model, s.options.Optimizer, s.options.Rate = preparedBars(4), train.Adam(), 0.02
	if rank > 0 {
		path = filepath.Join(path, "no", "such", "folder")
	}
	s.loop.Validation, s.loop.KeepBest, s.loop.Checkpoint, s.loop.Log, s.loop.Resume = contrarySet(), true, path, path+".log", true
}

func TestRanksThatAreCancelledAtEveryStepEqualAWholeRun(t *testing.T) {
	whole, broken := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	_, _, errs := onRanks(t.Context(), 3, func(rank int, s *setup) { fullSetup(whole, rank, s) })
	require.NoError(t, errors.Join(errs...))
	for attempts := 1; ; attempts++ {
		errs := ranks.InProcess(t.Context(), 3, func(ctx context.Context, rank int) error {
			ctx, cancel := context.WithCancel(ctx) // which only rank 0 calls
			defer cancel()
			_, _, errs := onRanks(ctx, 1, func(_ int, s *setup) {
				fullSetup(broken, rank, s)
				s.loop.Progress = func(train.Progress) { cancel() }
			})
			return errs[0]
		})
		if errors.Join(errs...) == nil {
			require.Equal(t, 4+2, attempts)
			break
		}
		for _, err := range errs {
			require.ErrorIs(t, err, context.Canceled)
		}
	}
	requireSameRun(t, whole, broken)
}

func TestARunGoesOnWithAnotherNumberOfRanks(t *testing.T) {
	for _, fixed := range []bool{false, true} {
		path, steps := filepath.Join(t.TempDir(), "a"), []int{}
		for _, size := range []int{2, 1, 4, 2} {
			ctx, cancel := context.WithCancel(t.Context())
			_, results, errs := onRanks(ctx, size, func(rank int, s *setup) {
				fullSetup(path, rank, s)
				s.loop.Validation, s.loop.KeepBest, s.loop.Progress = nil, false, func(train.Progress) { cancel() }
				for _, n := range s.model.Nodes {
					if fixed && n.Op == graph.Flatten {
						n.Op, n.Attrs, s.model.Inputs()[0].Dims = graph.Reshape, graph.Attrs{Dims: []int{4, 36}}, []int{4, 1, 6, 6}
					}
				}
			})
			cancel()
			if steps = append(steps, results[size-1].Steps); len(steps) < 4 {
				require.ErrorIs(t, errs[0], context.Canceled)
			} else {
				require.NoError(t, errs[0])
			}
		}
		require.Equal(t, []int{1, 2, 3, 4}, steps)
	}
}

func TestRanksThatDifferStopBeforeTheFirstStep(t *testing.T) {
	for message, change := range map[string]func(s *setup){
		"rank 2 has a model with other layers than rank 0":   func(s *setup) { s.model = floatBars() },
		"rank 2 has a model with other weights than rank 0":  func(s *setup) { s.model.Find("0.weight").Value.Floats[0]++ },
		"rank 2 has other training data than rank 0":         func(s *setup) { s.set = barSet(64, 1) },
		"number of samples is 64 on rank 0 and 65 on rank 2": func(s *setup) { s.set = barSet(65, 0) },
		"seed is 0 on rank 0 and 7 on rank 2":                func(s *setup) { s.options.Seed = 7 },
		"rank 2: -1 epochs":                                  func(s *setup) { s.loop.Epochs = -1 },
		"rank 2: a batch of 2 samples leaves some of 3":      func(s *setup) { s.loop.Batch = 2 },
	} {
		trainers, _, errs := onRanks(t.Context(), 3, func(rank int, s *setup) {
			if rank == 2 {
				change(s)
			}
		})
		for rank, err := range errs {
			require.ErrorContains(t, err, message)
			require.Zero(t, trainers[rank].Steps())
		}
	}
}

// spoiledSet changes what its reads give once it is told to, and counts their samples.
type spoiledSet struct {
	data.Set
	spoil   func(dst []float32) error
	active  atomic.Bool
	samples atomic.Int64
}

func (s *spoiledSet) Read(dst []float32, field int, indices []int) error {
	if err := s.Set.Read(dst, field, indices); err != nil || field > 0 || !s.active.Load() {
		return err
	}
	s.samples.Add(int64(len(indices)))
	return s.spoil(dst)
}

func TestAnErrorOnOneRankEndsAll(t *testing.T) {
	for message, spoil := range map[string]func(dst []float32) error{
		"the disk is gone":    func([]float32) error { return errors.New("the disk is gone") },
		"the first bad layer": func(dst []float32) error { dst[14] = float32(math.NaN()); return nil },
	} {
		path, set := filepath.Join(t.TempDir(), "a"), &spoiledSet{Set: barSet(64, 0), spoil: spoil}
		_, _, errs := onRanks(t.Context(), 3, func(rank int, s *setup) {
			s.loop.Epochs, s.loop.Checkpoint, s.loop.SaveEvery, s.loop.Progress = 4, path, 1, func(train.Progress) { set.active.Store(true) }
			if rank == 1 {
				s.set = set
			}
		})
		for _, err := range errs {
			require.ErrorContains(t, err, "rank 1: step ")
			require.ErrorContains(t, err, message)
			require.Equal(t, message == "the first bad layer", errors.Is(err, train.ErrNotFinite))
		}
		require.NotEmpty(t, must(os.ReadFile(path)))
	}
}

func TestEachRankReadsItsShare(t *testing.T) {
	reads := func(epochs int) (training, validation int64) {
		none := func([]float32) error { return nil }
		set, held := &spoiledSet{Set: barSet(64, 0), spoil: none}, &spoiledSet{Set: barSet(32, 1), spoil: none}
		set.active.Store(true)
		held.active.Store(true)
		_, _, errs := onRanks(t.Context(), 4, func(rank int, s *setup) {
			if s.loop.Epochs, s.loop.Validation = epochs, held.Set; rank == 3 {
				s.set, s.loop.Validation = set, held
			}
		})
		require.NoError(t, errors.Join(errs...))
		return set.samples.Load(), held.samples.Load()
	}
	training, validation := reads(1)
	moreTraining, moreValidation := reads(2)
	require.Equal(t, "16 8", fmt.Sprint(moreTraining-training, moreValidation-validation))
}
