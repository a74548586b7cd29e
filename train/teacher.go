package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
)

// teacher runs the model of a distillation on the inference engine.
type teacher struct {
	engine          *engine.Engine
	inputs, outputs []engine.Tensor
	// inputOf gives the student's input for each of the teacher's, and outputOf the teacher's output
	// for each of the student's.
	inputOf, outputOf []int
	lessons           []lesson
}

// lesson is what the teacher gave for an output of the student.
type lesson struct {
	data.Array
	teacherOutput
}

func newTeacher(g *graph.Graph, student *Trainer) (*teacher, error) {
	var err error
	if g.Stage != graph.Converted {
		if g, err = convert.Graph(g, convert.Options{}); err != nil {
			return nil, err
		}
	}
	t := &teacher{}
	if t.engine, err = engine.New(g, engine.Options{ISA: student.isa, Threads: student.options.Threads}); err != nil {
		return nil, err
	}
	inputs, outputs := portNames(t.engine.Inputs()), portNames(t.engine.Outputs())
	if t.inputOf, err = positions("inputs", inputs, student.inputs); err != nil {
		return nil, err
	}
	if t.outputOf, err = positions("outputs", student.outputs, outputs); err != nil {
		return nil, err
	}
	t.inputs, t.outputs = make([]engine.Tensor, len(inputs)), make([]engine.Tensor, len(outputs))
	for _, i := range t.outputOf {
		out := g.Outputs[i]
		if out.Node.Codes != nil {
			return nil, fmt.Errorf("its output %q is raw codes; distill from a model that gives floats", out.Name)
		}
		t.lessons = append(t.lessons, lesson{teacherOutput: teacherOutput{endsInSoftmax(out.Node), student.options.Distillation.Temperature}})
	}
	return t, nil
}

func portNames(ports []engine.Port) []string {
	var names []string
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// positions finds each name among those of the other model. Two that stand alone match by any name.
func positions(kind string, names, others []string) ([]int, error) {
	if len(names) == 1 && len(others) == 1 {
		return []int{0}, nil
	}
	var found []int
	for _, name := range names {
		if !slices.Contains(others, name) {
			return nil, fmt.Errorf("both models need the same %s, but %q is not among %q", kind, name, others)
		}
		found = append(found, slices.Index(others, name))
	}
	return found, nil
}

func (t *teacher) run(inputs []data.Array) error {
	for i, at := range t.inputOf {
		t.inputs[i] = engine.Tensor{Shape: inputs[at].Shape, Floats: inputs[at].Floats}
	}
	if err := t.engine.Run(context.Background(), t.outputs, t.inputs); err != nil {
		return err
	}
	for i, at := range t.outputOf {
		t.lessons[i].Shape, t.lessons[i].Floats = t.outputs[at].Shape, t.outputs[at].Floats
	}
	return nil
}

// lesson gives the last result for an output of the student, or nil if there is no teacher.
func (t *teacher) lesson(output int) *lesson {
	if t == nil {
		return nil
	}
	return &t.lessons[output]
}
