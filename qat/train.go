package qat

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/train"
	"github.com/qatkit/qatkit/train/display"
)

// Train fits a float or prepared model to a set, in place.
//
// A prepared model spends the last part of the run with its batch norms and observers frozen, in the arithmetic of the
// converted model. It stays frozen, so training it again updates only its weights.
//
// A pretrained model is validated on held-out samples, and ends no worse than it began. Progress prints the chosen loss,
// learning rate and freezing and the first and last scores, and warns if no epoch was kept. History stores the same. The
// model records the set's preprocessing.
//
// In a program that was built with the tag mpi and started by mpirun, every rank calls Train alike. They split each
// batch, and all end with the same model. Only rank 0 shows progress, calls back and writes the checkpoint.
func Train(ctx context.Context, model any, set data.Set, options ...Option) error {
	return ranks.Run(ctx, func(group *ranks.Group) error { return trainAsRank(ctx, group.Rank(), model, set, options) })
}

// Rank gives the MPI rank of this process, or 0 without a launcher. After Train, save and print on rank 0 only.
func Rank() int { return ranks.Rank() }

// Join is for a program that calls Train more than once under an MPI launcher, since MPI cannot start twice. Call
// it before the first Train, and leave after the last. Without a launcher it does nothing.
func Join() (leave func() error, err error) {
	_, leave, err = ranks.Join()
	return leave, err
}

func trainAsRank(ctx context.Context, rank int, model any, set data.Set, options []Option) error {
	g, s, err := begin(trainCall, model, options)
	if err != nil {
		return err
	}
	if rank > 0 {
		s.progress, s.silent = io.Discard, true
	}
	if set == nil {
		return errors.New("the data set is nil")
	}
	if s.loop.Epochs < 1 {
		return fmt.Errorf("qat.Epochs(%d) would train nothing; give at least 1", s.loop.Epochs)
	}
	for _, teacher := range s.teachers {
		if s.training.Distillation.Teacher, err = graphOf(teacher); err != nil {
			return fmt.Errorf("the teacher: %w", err)
		}
	}
	s.training.Seed, s.training.Threads, s.training.Force = s.seed, s.threads, s.force
	s.loop.KeepBest, s.silent = s.loop.Validation != nil && !s.loop.KeepLast, s.silent || s.history != nil
	trainer, err := train.New(g, s.training)
	if err != nil {
		return err
	}
	result, err := s.run(ctx, trainer, set, g.Stage == graph.Prepared)
	if s.history != nil {
		*s.history = result
	}
	switch m := model.(type) {
	case *Model:
		if err == nil {
			m.unfinished = ""
		}
		return err
	case *graph.Graph:
		return err
	}
	if lost := nn.Remember(model, g); err == nil { // the graph was traced for this call alone
		return lost
	}
	return err
}

func (s *settings) run(ctx context.Context, trainer *train.Trainer, set data.Set, prepared bool) (train.Result, error) {
	lines := display.Display{To: s.progress, Prepared: prepared, Tell: s.tell}
	s.loop.Batch, s.loop.Begin, s.loop.Stage = s.batch, lines.Begin, lines.Stage
	s.loop.Progress = func(p train.Progress) {
		if lines.Show(p); s.callback != nil {
			s.callback(p)
		}
	}
	result, err := trainer.Run(ctx, set, s.loop)
	if lines.Close(); err == nil {
		s.tell(display.Outcome(result), display.Warning(result, "qat.Rate(%s)"))
	}
	return result, err
}
