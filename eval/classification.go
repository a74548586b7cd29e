package eval

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// maxConfusion is the most classes that get a confusion matrix.
const maxConfusion = 256

// ClassScore holds the metrics of one class, counted in samples, pixels or boxes. A ratio with a denominator of 0 is 0.
type ClassScore struct {
	Name      string  `json:"name"`
	Labels    int     `json:"labels"`
	Predicted int     `json:"predicted"`
	Correct   int     `json:"correct"`
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
	F1        float64 `json:"f1"`
	IoU       float64 `json:"iou"`
	// AP and AP50 are set for a class that has labelled boxes.
	AP   *float64 `json:"ap,omitempty"`
	AP50 *float64 `json:"ap50,omitempty"`
}

func (c Count) score(name string) ClassScore {
	return ClassScore{
		Name: name, Labels: c.Labels, Predicted: c.Predicted, Correct: c.Correct,
		Precision: ratio(c.Correct, c.Predicted), Recall: ratio(c.Correct, c.Labels), F1: c.F1(), IoU: ratio(c.Correct, c.Labels+c.Predicted-c.Correct),
	}
}

// classification holds the rest of what a Scorer knows of labels.
type classification struct {
	// soft is set once a binary target has held a value other than 0, 1 and scores.Unlabeled.
	soft, multiLabel, mask bool
	top5                   int
	entropy                float64
	confusion              [][]int
}

// addBinary makes two classes of each score on axis 1.
func (s *Scorer) addBinary(output, target data.Array) {
	groups, run := 1, 1
	if s.multiLabel = !scores.Alone(output.Shape); s.multiLabel {
		groups, run = output.Shape[1], graph.Elements(output.Shape[2:])
	}
	s.soft = s.soft || slices.ContainsFunc(target.Floats, func(v float32) bool { return v != 0 && v != 1 && v != scores.Unlabeled })
	s.addLabels(scores.Binary(output.Floats, s.Kind), target, groups, run)
}

// addLabels deals the positions out to groups, in runs. Each group has classes of its own.
func (s *Scorer) addLabels(choices scores.Choices, target data.Array, groups, run int) {
	size, logs := graph.Elements(target.Shape[1:]), make([]float64, choices.Classes)
	s.mask = size > groups
	for !s.CountsOnly && !s.multiLabel && len(s.confusion) < choices.Classes && choices.Classes <= maxConfusion {
		s.confusion = append(s.confusion, make([]int, choices.Classes))
	}
	for sample := range target.Shape[0] {
		before := s.Total
		for i, value := range target.Floats[sample*size:][:size] {
			if !scores.IsLabel(value, choices.Classes) {
				continue
			}
			position := sample*size + i
			label, predicted, first := int(value), choices.Best(position), position/run%groups*choices.Classes
			if s.Record(first+label, first+predicted, groups*choices.Classes); s.CountsOnly {
				continue
			}
			choices.LogSoftmax(logs, position, choices.Kind, 1)
			s.entropy, s.Likelihood, s.Confidence = s.entropy-logs[label], s.Likelihood+math.Exp(logs[label]), s.Confidence+math.Exp(logs[predicted])
			if choices.Rank(position, label) < 5 {
				s.top5++
			}
			if s.confusion != nil {
				s.confusion[label][predicted]++
			}
		}
		if labels := s.Total.Labels - before.Labels; labels > 0 && !s.CountsOnly {
			s.SampleAccuracies = append(s.SampleAccuracies, ratio(s.Total.Correct-before.Correct, labels))
		}
	}
}

func (s *Scorer) reportClasses(score *Score, detail *Detail) {
	counts := s.Classes
	score.Labels, score.Correct, score.Accuracy = s.Total.Labels, s.Total.Correct, ratio(s.Total.Correct, s.Total.Labels)
	score.Top5, score.CrossEntropy = ratio(s.top5, score.Labels), s.entropy/float64(score.Labels)
	if s.multiLabel { // a class is shown by its yes
		counts = nil
		for pair := range slices.Chunk(s.Classes, 2) {
			counts = append(counts, pair[1])
		}
	}
	names := s.Target.Classes
	if len(names) != len(counts) {
		names = scores.Numbers(len(counts))
	}
	var f1, iou, present float64
	for i, n := range counts {
		c := n.score(names[i])
		if detail.Classes = append(detail.Classes, c); n.Labels+n.Predicted > 0 {
			f1, iou, present = f1+c.F1, iou+c.IoU, present+1
		}
	}
	if detail.Confusion, detail.MeanF1 = s.confusion, new(f1/max(present, 1)); s.mask {
		detail.MeanIoU = new(iou / max(present, 1))
	}
}
