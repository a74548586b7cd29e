package eval

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
)

// maxConfusion is the most classes that get a confusion matrix.
const maxConfusion = 256

// ClassScore is the Count of a class, in samples or pixels, with its name and its ratios.
type ClassScore struct {
	Name      string  `json:"name"`
	Labels    int     `json:"labels"`
	Predicted int     `json:"predicted"`
	Correct   int     `json:"correct"`
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
	F1        float64 `json:"f1"`
	IoU       float64 `json:"iou"`
}

// classification holds what a Scorer knows of labels besides their Counts.
type classification struct {
	// soft is set once a binary target has held a value other than 0, 1 and scores.Unlabeled.
	soft, multiLabel, mask bool
	top5                   int
	// These are sums over the labels. confidence is of the predicted class's probability, and likelihood of the label's.
	entropy, confidence, likelihood float64
	confusion                       *[maxConfusion][maxConfusion]int
	sampleAccuracies                []float64
	logs                            []float64
}

// addLabels takes the labels of the positions from first on.
func (s *Scorer) addLabels(table scores.Table, first int, labels []float32) {
	c := &s.classification
	c.logs = slices.Grow(c.logs[:0], table.Classes)[:table.Classes]
	for i, value := range labels {
		if !scores.IsLabel(value, table.Classes) {
			continue
		}
		position, label := first+i, int(value)
		predicted := table.Best(position)
		if s.Record(label, predicted, table.Classes); !s.CountsOnly {
			table.LogSoftmax(c.logs, position, s.Kind, 1)
			c.add(label, predicted, table.Classes, table.Rank(position, label), c.logs[label], math.Exp(c.logs[predicted]))
		}
	}
}

// addBinary takes the targets of the values from first on.
func (s *Scorer) addBinary(table scores.Table, first int, targets []float32) {
	c := &s.classification
	c.multiLabel = table.Classes > 1
	for i, target := range targets {
		if !scores.IsLabel(target, 2) {
			c.soft = c.soft || target != scores.Unlabeled
			continue
		}
		score, no := table.Values[first+i], 2*((first+i)/table.Pixels%table.Classes)
		label, predicted := no+int(target), no
		if s.Kind.Yes(score) {
			predicted++
		}
		if s.Record(label, predicted, 2*table.Classes); !s.CountsOnly {
			yes := s.Kind.Probability(score)
			c.add(label, predicted, 2*table.Classes, 0, math.Log(max(math.Abs(1-float64(target)-yes), scores.LeastProbability)), max(yes, 1-yes))
		}
	}
}

// add takes one label, with the number of classes that outrank it and the logarithm of its probability.
func (c *classification) add(label, predicted, classes, rank int, logLikelihood, confidence float64) {
	c.entropy, c.likelihood, c.confidence = c.entropy-logLikelihood, c.likelihood+math.Exp(logLikelihood), c.confidence+confidence
	if rank < 5 {
		c.top5++
	}
	if classes > maxConfusion || c.multiLabel {
		return
	}
	if c.confusion == nil {
		c.confusion = new([maxConfusion][maxConfusion]int)
	}
	c.confusion[label][predicted]++
}

func (c *classification) endSample(correct, labels int) {
	if labels > 0 {
		c.sampleAccuracies = append(c.sampleAccuracies, ratio(correct, labels))
	}
}

// SampleAccuracies gives the accuracy within each sample that has labels. The pixels of one sample
// are not independent, so a test of significance needs these.
func (s *Scorer) SampleAccuracies() []float64 { return s.classification.sampleAccuracies }

// MeanProbabilities gives the mean probability of the predicted class, and that of the label.
func (s *Scorer) MeanProbabilities() (predicted, label float64) {
	labels := float64(max(s.Total.Labels, 1))
	return s.classification.confidence / labels, s.classification.likelihood / labels
}

func (s *Scorer) reportClasses(score *Score, detail *Detail) {
	c, counts := &s.classification, s.Classes
	score.Labels, score.Correct, score.Accuracy = s.Total.Labels, s.Total.Correct, s.Total.Recall()
	score.Top5, score.CrossEntropy = ratio(c.top5, score.Labels), c.entropy/float64(score.Labels)
	if c.multiLabel { // a class is shown by its yes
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
		detail.Classes = append(detail.Classes, ClassScore{names[i], n.Labels, n.Predicted, n.Correct, n.Precision(), n.Recall(), n.F1(), n.IoU()})
		if n.Labels+n.Predicted > 0 {
			f1, iou, present = f1+n.F1(), iou+n.IoU(), present+1
		}
	}
	if detail.MeanF1 = new(f1 / max(present, 1)); c.mask {
		detail.MeanIoU = new(iou / max(present, 1))
	}
	for label := 0; c.confusion != nil && len(counts) <= maxConfusion && label < len(counts); label++ {
		detail.Confusion = append(detail.Confusion, slices.Clone(c.confusion[label][:len(counts)]))
	}
}
