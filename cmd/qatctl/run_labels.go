package main

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

type labels struct {
	Predictions []prediction `json:"predictions"`
}

type prediction struct {
	Class       int     `json:"class"`
	Label       string  `json:"label"`
	Probability float32 `json:"probability"`
}

func (f *runFlags) classify(c *call, m *infer.Model) error {
	img, err := imagefile.Load(f.input)
	if err != nil {
		return err
	}
	predictions, err := m.Classify(img)
	if errors.Is(err, infer.ErrNotClassifier) {
		err = fmt.Errorf("%w; save its outputs with -o OUT.npz", err)
	}
	if err != nil {
		return about(c.models[0]+" on "+f.input, err)
	}
	var r labels
	for _, p := range predictions[:min(f.top, len(predictions))] {
		r.Predictions = append(r.Predictions, prediction(p))
	}
	return c.print(r)
}

func (r labels) write(p *page) {
	for _, guess := range r.Predictions {
		p.line("%s\t%.4f", printable(guess.Label), guess.Probability)
	}
}
