package analyze

import (
	"context"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// subject is a model ready to be measured.
type subject struct {
	*eval.Runner
	role string
	// values goes by valueName.
	values map[string]*graph.Node
	// inputs and outputs give the place of each port among those of the reference.
	inputs, outputs []int
	// named says that it has class names. Only a reference has a padding, and if it is a detector a layout.
	named   bool
	padding *eval.Padding
	layout  *detect.Table
}

// newSubject pairs the inputs and outputs of g with those of a reference, which may be g.
func newSubject(role string, g, reference *graph.Graph, threads int) (s *subject, err error) {
	s = &subject{role: role, values: map[string]*graph.Node{}}
	if s.Runner, err = eval.New(g, threads); err != nil {
		return nil, fmt.Errorf("%s: %w", role, err)
	}
	if classes, _ := preprocess.Classes(g); g == reference {
		s.named = classes != nil
		if s.padding, err = eval.NewPadding(g); err == nil {
			s.layout, err = detect.Of(g)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", role, err)
		}
	}
	for _, n := range s.Graph.Nodes {
		if n.Op != graph.Param && n.Op != graph.Dequantize {
			s.values[valueName(n)] = n
		}
	}
	inputs, outputs := eval.Names(g)
	theirInputs, theirOutputs := eval.Names(reference)
	if s.inputs, err = pairNames("inputs", inputs, theirInputs); err != nil {
		return nil, err
	}
	s.outputs, err = pairNames("outputs", outputs, theirOutputs)
	return s, err
}

// valueName gives the name that a value has in the float model too: a quantizer stands for the
// floats that it rounds.
func valueName(n *graph.Node) string {
	if n.Op == graph.Quantize && n.Inputs[0].Type().IsFloat() {
		return n.Inputs[0].Name
	}
	return n.Name
}

// run takes and gives arrays in the reference's order. The results are valid until the next call. With
// a place it taps the model, as eval.Tap does.
func (s *subject) run(ctx context.Context, arrays []data.Array, place func(*graph.Node) *data.Array, placed func(*graph.Node)) (_ []data.Array, err error) {
	var inputs, outputs []data.Array
	for _, at := range s.inputs {
		inputs = append(inputs, arrays[at])
	}
	if place == nil {
		outputs, err = s.Run(ctx, inputs)
	} else {
		outputs, err = s.Tap(ctx, inputs, place, placed)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.role, err)
	}
	results := make([]data.Array, len(outputs))
	for i, at := range s.outputs {
		results[at] = outputs[i]
	}
	return results, nil
}
