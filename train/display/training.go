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
	// Prepared is set for a prepared model, whose batch norms and observers the run freezes.
	Prepared bool
	// Tell receives the lines of a verdict.
	Tell func(lines ...string)
	bar  *progress.Bar
	// sum is the total loss of the steps shown in this epoch.
	sum   float64
	steps int
}

// Show is a callback for train.Loop.Progress.
func (d *Display) Show(p train.Progress) {
	if d.bar == nil {
		d.bar = progress.New(d.To, "train", p.Steps)
	}
	if p.Validation != nil {
		d.bar.Printf("epoch %d/%d: %s", p.Epoch, p.Epochs, ScoreText(*p.Validation))
		return
	}
	d.sum, d.steps = d.sum+p.Loss, d.steps+1
	mean := d.sum / float64(d.steps)
	if p.Step%(p.Steps/p.Epochs) != 0 {
		d.bar.Set(p.Step, fmt.Sprintf("loss %.4f", mean))
		return
	}
	d.bar.Printf("epoch %d/%d: loss %.4f, %.1f s", p.Epoch, p.Epochs, mean, p.Seconds)
	d.sum, d.steps = 0, 0
}

// Close takes the bar off the screen, and reports whether the run took a step.
func (d *Display) Close() (stepped bool) {
	if d.bar != nil {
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
