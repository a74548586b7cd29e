package qat

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
)

// MaxConfusion is the most classes that get a confusion matrix.
const MaxConfusion = 256

// Detail holds the figures of an output that mean something for its task, and leaves the others empty.
type Detail struct {
	Name string `json:"name"`
	// Classes is set if the target has labels.
	Classes []ClassScore `json:"classes,omitempty"`
	// Confusion counts, for the label of each row, how often the class of each column was predicted. An output
	// that may give several classes at once has none.
	Confusion [][]int `json:"confusion,omitempty"`
	// MeanF1 and, for a mask, MeanIoU are means over the classes that occur among the labels or the predictions.
	MeanF1  *float64 `json:"mean_f1,omitempty"`
	MeanIoU *float64 `json:"mean_iou,omitempty"`
	// MeanAbsoluteError is set for any other target, and PSNR if that is a picture: the mean over the samples, in dB, of at most 100 each.
	MeanAbsoluteError *float64 `json:"mean_absolute_error,omitempty"`
	PSNR              *float64 `json:"psnr,omitempty"`
}

// ClassScore counts samples, or pixels. A share of none is 0.
type ClassScore struct {
	Name      string `json:"name"`
	Labels    int    `json:"labels"`
	Predicted int    `json:"predicted"`
	Correct   int    `json:"correct"`
	// Precision is Correct/Predicted, Recall is Correct/Labels, and F1 their harmonic mean. IoU is Correct over those that are labelled or predicted.
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
	F1        float64 `json:"f1"`
	IoU       float64 `json:"iou"`
}

type classCounts struct {
	classes   []ClassScore
	confusion [][]int
	mask      bool
	// answers counts those of yes or no, of which so many are right.
	answers, right int
}

// addLabel counts a choice among the classes of a table.
func (c *classCounts) addLabel(table scores.Table, label, predicted int) {
	if c.classes == nil {
		c.classes, c.mask = make([]ClassScore, table.Classes), c.mask || table.Pixels > 1
		for i := 0; i < table.Classes && table.Classes <= MaxConfusion; i++ {
			c.confusion = append(c.confusion, make([]int, table.Classes))
		}
	}
	c.classes[label].Labels++
	c.classes[predicted].Predicted++
	c.classes[label].Correct += count(label == predicted)
	if c.confusion != nil {
		c.confusion[label][predicted]++
	}
}

// addAnswer counts a yes or a no at an index of a table. Those of a single class are two classes.
func (c *classCounts) addAnswer(table scores.Table, index int, given, wanted bool) {
	if c.answers, c.right = c.answers+1, c.right+count(given == wanted); table.Classes == 1 {
		c.addLabel(scores.Table{Classes: 2, Pixels: table.Pixels}, count(wanted), count(given))
		return
	}
	if c.classes == nil {
		c.classes, c.mask = make([]ClassScore, table.Classes), table.Pixels > 1
	}
	s := &c.classes[index/table.Pixels%table.Classes]
	s.Labels, s.Predicted, s.Correct = s.Labels+count(wanted), s.Predicted+count(given), s.Correct+count(given && wanted)
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func (c *classCounts) detail(name string, names []string) Detail {
	if len(names) != len(c.classes) {
		names = scores.Numbers(len(c.classes))
	}
	b, f1, overlap, present := Detail{Name: name, Classes: c.classes, Confusion: c.confusion}, 0.0, 0.0, 0
	share := func(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
	for i := range b.Classes {
		s := &b.Classes[i]
		s.Name, s.Precision, s.Recall = names[i], share(s.Correct, s.Predicted), share(s.Correct, s.Labels)
		s.F1, s.IoU = share(2*s.Correct, s.Labels+s.Predicted), share(s.Correct, s.Labels+s.Predicted-s.Correct)
		f1, overlap, present = f1+s.F1, overlap+s.IoU, present+count(s.Labels+s.Predicted > 0)
	}
	if b.MeanF1 = new(f1 / float64(max(present, 1))); c.mask {
		b.MeanIoU = new(overlap / float64(max(present, 1)))
	}
	return b
}

// mostPSNR is that of a picture without any error.
const mostPSNR = 100

// pictureTally keeps the mean squared error of each sample, for as long as the targets could be pictures.
type pictureTally struct {
	errors          []float64
	lowest, highest float32
}

func (p *pictureTally) add(y, target data.Array) {
	if shape := target.Shape; len(shape) != 4 || !slices.ContainsFunc([]int{1, 3}, func(depth int) bool { return shape[1] == depth || shape[3] == depth }) {
		return
	}
	p.lowest, p.highest = min(p.lowest, slices.Min(target.Floats)), max(p.highest, slices.Max(target.Floats))
	size := len(y.Floats) / target.Shape[0]
	for first := 0; first < len(y.Floats); first += size {
		var sum float64
		for i := first; i < first+size; i++ {
			d := float64(y.Floats[i]) - float64(target.Floats[i])
			sum += d * d
		}
		p.errors = append(p.errors, sum/float64(size))
	}
}

// psnr takes an array for a picture if it holds bytes, or floats from 0 to 1.
func (p *pictureTally) psnr(f data.Field) *float64 {
	peak, mean := float64(f.Peak), 0.0
	switch {
	case p.errors == nil:
		return nil
	case peak > 0:
	case p.lowest >= 0 && p.highest <= 1:
		peak = 1
	case p.lowest >= 0 && p.highest <= 255 && f.Integer:
		peak = 255
	default:
		return nil
	}
	for _, squares := range p.errors {
		mean += min(10*math.Log10(peak*peak/squares), mostPSNR) / float64(len(p.errors))
	}
	return &mean
}
