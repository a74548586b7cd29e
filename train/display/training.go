// Package display prints the settings, progress and outcome of a training run.
package display

import (
	"fmt"
	"io"
	"math"

	"github.com/qatkit/qatkit/internal/progress"
	"github.com/qatkit/qatkit/train"
)

// Display shows the steps on a bar, and leaves a line for each epoch.
type Display struct {
	To io.Writer
	// Prepared is set for a prepared model.
	Prepared bool
	// Tell receives the lines of a verdict.
	Tell func(lines ...string)
	bar  *progress.Bar
	// stages shows the work that comes before the first step has ended, and step is the last that has.
	stages *progress.Stages
	step   int
	// sum is the total loss of the steps shown in this epoch.
	sum, mean float64
	steps     int
}

// Stage is a callback for train.Loop.Stage.
func (d *Display) Stage(name string, done, total int) {
	if d.bar != nil {
		d.bar.Set(d.step, fmt.Sprintf("loss %.4f, batch %d/%d", d.mean, done+1, total))
		return
	}
	if d.stages == nil {
		d.stages = progress.NewStages(d.To)
	}
	d.stages.Set(name, done, total)
}

func (d *Display) closeStages() {
	if d.stages != nil {
		d.stages.Close()
	}
}

// Show is a callback for train.Loop.Progress.
func (d *Display) Show(p train.Progress) {
	if d.step = p.Step; d.bar == nil {
		d.closeStages()
		d.bar = progress.New(d.To, "train", p.Steps)
	}
	if p.Validation != nil {
		d.bar.Printf("epoch %d/%d: %s", p.Epoch, p.Epochs, ScoreText(*p.Validation))
		return
	}
	d.sum, d.steps = d.sum+p.Loss, d.steps+1
	d.mean = d.sum / float64(d.steps)
	if p.Step%(p.Steps/p.Epochs) != 0 {
		d.bar.Set(p.Step, fmt.Sprintf("loss %.4f", d.mean))
		return
	}
	d.bar.Printf("epoch %d/%d: loss %.4f, %.1f s", p.Epoch, p.Epochs, d.mean, p.Seconds)
	d.sum, d.steps = 0, 0
}

// Close takes the bar off the screen, and reports whether the run took a step.
func (d *Display) Close() (stepped bool) {
	if d.closeStages(); d.bar != nil {
		d.bar.Close()
	}
	return d.bar != nil
}

// ScoreText describes a validation.
func ScoreText(s train.Score) string { return "validation " + scoreText(s) }

func scoreText(s train.Score) string {
	text := fmt.Sprintf("loss %.4g", s.Loss)
	if s.Labels > 0 {
		text += fmt.Sprintf(", accuracy %.2f%%", 100*s.Accuracy)
	}
	if s.Boxes > 0 {
		text += fmt.Sprintf(", mAP %.2f%%", 100*s.MAP)
	}
	if math.Abs(s.Balanced-s.Accuracy) >= 0.005 {
		text += fmt.Sprintf(", balanced %.2f%%", 100*s.Balanced)
	}
	return text
}
