package train

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/convert/answers"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
)

const detectionsName = "squared error of detections"

// detector is what a trainer knows of a model that has a layout of boxes.
type detector struct {
	// layout holds no values.
	layout *detect.Table
	// parts weighs the teacher's latest outputs, and total is the sum of the weights on all ranks.
	parts []answers.Part
	total float64
}

// weigh takes the teacher's outputs for a batch.
func (d *detector) weigh(outputs []data.Array, group *ranks.Group) error {
	table, err := eval.Candidates(d.layout.Detector, outputs)
	if err != nil {
		return err
	}
	d.parts, d.total = answers.OfDetector(table), float64(table.Samples()) // so that a batch of background does not count like any other
	for _, p := range d.parts {
		for _, weight := range p.Weights {
			d.total += float64(weight)
		}
	}
	d.total = group.Total(d.total)
	return nil
}

// loss is the default one of an output of a detector that has a teacher.
func (d *detector) loss(output int) Loss {
	return Loss{name: detectionsName, bind: func(p pairing) (criterion, error) {
		if !slices.Equal(p.output, p.target) {
			return nil, fmt.Errorf("the teacher's output has the shape %v, not %v", p.target, p.output)
		}
		return detectionError{d, output}.measure, nil
	}}
}

// detectionError is an output's part of the mean squared error of boxes and logits, weighted by what they change in the detections.
type detectionError struct {
	*detector
	output int
}

// leastWeight spares the logarithms of the background, which is nearly all of an output.
const leastWeight = 1e-7

func (e detectionError) measure(dy, y, target []float32, weight float32) (loss float64, _ error) {
	candidates := e.layout.Candidates
	for _, p := range e.parts {
		for j := 0; p.Output == e.output && j < len(p.Weights); j++ {
			if p.Weights[j] < leastWeight {
				continue
			}
			at := p.Index(j/candidates/p.Count, j%candidates, j/candidates%p.Count)
			got, want, slope := y[at], target[at], float32(1)
			if p.Logits {
				got, slope = answers.Logit(got)
				want, _ = answers.Logit(want)
			}
			share := float64(p.Weights[j]*(got-want)) / e.total
			loss += share * float64(got-want)
			dy[at] += float32(2*share) * slope * weight
		}
	}
	return loss, nil
}

// blockScenes holds the scenes of a validation in order, each with the number of its block.
type blockScenes []blockScene

type blockScene struct {
	eval.Scene
	Block int
}

// addBatch holds the detections against the labels, or without any against what the teacher detects.
func (b *blockScenes) addBatch(block int, p *program, batch *data.Batch) error {
	t := p.trainer
	if t.detector.layout == nil || batch.Boxes.Shape == nil && t.teacher == nil {
		return nil
	}
	var outputs []data.Array
	for _, h := range p.heads {
		outputs = append(outputs, h.output)
	}
	scenes, err := eval.Scenes(t.detector.layout.Detector, outputs, batch.Boxes)
	var taught []eval.Scene
	if err == nil && batch.Boxes.Shape == nil {
		taught, err = eval.Scenes(t.detector.layout.Detector, t.teacher.outputs(len(outputs)), data.Array{})
	}
	for i, s := range scenes {
		if taught != nil {
			s.Objects = taught[i].Shown()
		}
		*b = append(*b, blockScene{s, block})
	}
	return err
}

// fill sets the mAP of all ranks' scenes. That of each block stands in for its contribution, since mAP is no sum.
func (b blockScenes) fill(m *measurement, group *ranks.Group) error {
	byRank, err := gatherAll(group, b)
	var all eval.Scorer
	blocks := make([]eval.Scorer, len(m.Accuracies))
	for _, s := range slices.Concat(byRank...) {
		all.AddScene(s.Scene)
		blocks[s.Block].AddScene(s.Scene)
	}
	m.MAP, m.Boxes = all.MAP()
	for i := range blocks {
		own, _ := blocks[i].MAP()
		m.Accuracies[i] += own / float64(len(blocks))
	}
	return err
}
