package main

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/infer"
)

type labels struct {
	Predictions []prediction `json:"predictions"`
}

type prediction struct {
	Class       int     `json:"class"`
	Label       string  `json:"label"`
	Probability float32 `json:"probability"`
}

// sampleLabels are those of a file in a folder or of a row in a table. A model that is no classifier gives Values instead.
type sampleLabels struct {
	File        string       `json:"file,omitempty"`
	Row         int          `json:"row,omitempty"`
	Predictions []prediction `json:"predictions,omitempty"`
	Values      []jsonFloat  `json:"values,omitempty"`
}

// manySamples is the result for a folder or a table.
type manySamples[T result] struct {
	Samples []T `json:"samples"`
}

func (r manySamples[T]) write(p *page) {
	for _, s := range r.Samples {
		s.write(p)
	}
}

func (f *runFlags) classify(c *call, m *infer.Model, in *runInput) error {
	var r manySamples[sampleLabels]
	err := in.each(c, func(s sample) error {
		found := sampleLabels{File: s.file, Row: s.row}
		predictions, err := predict(c, m, s.inputs)
		for _, p := range predictions[:min(f.top, len(predictions))] {
			found.Predictions = append(found.Predictions, prediction(p))
		}
		if errors.Is(err, infer.ErrNotClassifier) {
			outputs, failed := m.RunNamed(c.ctx, s.inputs)
			y := outputs[m.Outputs()[0].Name]
			if err = fmt.Errorf("%w; save its outputs with -o OUT.npz, or a mask or an image with -o OUT.png", err); failed == nil && in.many && len(outputs) == 1 && len(y.Floats) == 1 {
				found.Values, err = []jsonFloat{jsonFloat(y.Floats[0])}, nil
			}
		}
		r.Samples = append(r.Samples, found)
		return err
	})
	switch {
	case err != nil:
		return err
	case in.many:
		return c.print(r)
	}
	return c.print(labels{r.Samples[0].Predictions})
}

func (s sampleLabels) write(p *page) {
	line := printable(s.File) + blankIfZero("%d", s.Row)
	for _, guess := range s.Predictions {
		line += fmt.Sprintf("\t%s\t%.4f", printable(guess.Label), guess.Probability)
	}
	for _, value := range s.Values {
		line += fmt.Sprint("\t", value)
	}
	p.line("%s", line)
}

func (r labels) write(p *page) {
	for _, guess := range r.Predictions {
		p.line("%s\t%.4f", printable(guess.Label), guess.Probability)
	}
}
