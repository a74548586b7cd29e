package main

import (
	"cmp"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/preprocess/tokens"
)

// openTexts pads each text as a service does, and so gives its bits. Outputs for each token can only be stacked at one length.
func (in *runInput) openTexts(c *call, g *graph.Graph) error {
	encoder, encoderErr := tokens.NewEncoder(g)
	shapes, shapesErr := g.Shapes(nil)
	sequences, err := data.ReadTexts(in.path, g)
	if err = cmp.Or(about(c.models[0], cmp.Or(encoderErr, shapesErr)), err); err != nil {
		return err
	}
	least := 0
	for _, out := range g.Outputs {
		for i := 0; len(shapes[out.Node]) > 2 && i < len(sequences); i++ {
			least = max(least, len(sequences[i].IDs))
		}
	}
	in.count, in.many, in.arrays = len(sequences), true, least > 0 || len(g.Outputs) > 1 || tokens.IsEncoder(g)
	in.read = func(i int) (sample, error) {
		s, length := sample{inputs: map[string]infer.Tensor{}, row: i + 1}, encoder.Length(max(least, len(sequences[i].IDs)))
		for input, name := range encoder.Inputs {
			s.inputs[name] = infer.Tensor{Shape: []int{1, length}, Floats: make([]float32, length)}
			encoder.Pad(s.inputs[name].Floats, input, sequences[i])
		}
		return s, nil
	}
	return c.requires("a classifier", !in.arrays, "top")
}

// predict is Predict, which takes one input, for the several of a text too.
func predict(c *call, m *infer.Model, inputs map[string]infer.Tensor) ([]infer.Prediction, error) {
	if len(m.Inputs()) == 1 {
		return m.Predict(inputs[m.Inputs()[0].Name])
	}
	outputs, err := m.RunNamed(c.ctx, inputs)
	if err != nil {
		return nil, err
	}
	return m.Interpret(outputs[m.Outputs()[0].Name])
}
