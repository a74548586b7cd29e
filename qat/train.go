package qat

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/internal/progress"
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
	display := trainingDisplay{w: s.progress}
	defer display.close()
	s.loop.Batch, s.loop.Progress = s.batch, display.show
	_, err = trainer.Run(ctx, set, s.loop)
	return err
}

var errNoData = errors.New("the data set is nil")

// trainingDisplay shows a run, whose length it learns from the first report.
type trainingDisplay struct {
	w    io.Writer
	bar  *progress.Bar
	loss float64
}

// lossSmoothing is the share of a step's loss in the one shown, which would otherwise flicker.
const lossSmoothing = 0.05

func (d *trainingDisplay) show(p train.Progress) {
	if d.bar == nil {
		d.bar, d.loss = progress.New(d.w, "train", p.Steps), p.Loss
	}
	switch score := p.Validation; {
	case score == nil:
		d.loss += lossSmoothing * (p.Loss - d.loss)
		d.bar.Set(p.Step, fmt.Sprintf("epoch %d, loss %.3g", p.Epoch, d.loss))
	case score.Labels == 0:
		d.bar.Printf("epoch %d: validation loss %.4g", p.Epoch, score.Loss)
	default:
		d.bar.Printf("epoch %d: validation loss %.4g, accuracy %.2f%%", p.Epoch, score.Loss, 100*score.Accuracy)
	}
}

func (d *trainingDisplay) close() {
	if d.bar != nil {
		d.bar.Close()
	}
}
