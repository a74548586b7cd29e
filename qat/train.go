package qat

import (
	"context"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/internal/progress/training"
	"github.com/qatkit/qatkit/train"
)

// Train fits a float or prepared model to a set, in place.
//
// A prepared model spends the last part of the run with its batch norms and observers frozen, doing
// the arithmetic of the converted model. It stays frozen, so training it again moves only its weights.
func Train(ctx context.Context, model any, set data.Set, options ...Option) error {
	g, s, err := begin(trainCall, model, options)
	if err != nil {
		return err
	}
	if set == nil {
		return errNoData
	}
	for _, teacher := range s.teachers {
		if s.training.Distillation.Teacher, err = graphOf(teacher); err != nil {
			return fmt.Errorf("the teacher: %w", err)
		}
	}
	s.training.Seed, s.training.Threads = s.seed, s.threads
	trainer, err := train.New(g, s.training)
	if err != nil {
		return err
	}
	display := training.Display{To: s.progress}
	defer display.Close()
	s.loop.Batch, s.loop.Progress = s.batch, display.Show
	_, err = trainer.Run(ctx, set, s.loop)
	return err
}

var errNoData = errors.New("the data set is nil")
