package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
)

// teacher runs the model of a distillation on the inference engine.
type teacher struct {
	runner *eval.Runner
	inputs []data.Array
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

func newTeacher(g *graph.Graph, student *Trainer) (_ *teacher, err error) {
	t := &teacher{}
	if t.runner, err = eval.New(g, student.options.Threads); err != nil {
		return nil, err
	}
	inputs, outputs := eval.Names(g)
	if t.inputOf, err = positions("inputs", inputs, student.inputs); err != nil {
		return nil, err
	}
	if t.outputOf, err = positions("outputs", student.outputs, outputs); err != nil {
		return nil, err
	}
	for _, i := range t.outputOf {
		t.lessons = append(t.lessons, lesson{teacherOutput: teacherOutput{scores.KindOf(g.Outputs[i].Node), student.options.Distillation.Temperature}})
	}
	return t, nil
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
	t.inputs = t.inputs[:0]
	for _, at := range t.inputOf {
		t.inputs = append(t.inputs, inputs[at])
	}
	outputs, err := t.runner.Run(context.Background(), t.inputs)
	for i := 0; err == nil && i < len(t.lessons); i++ {
		t.lessons[i].Array = outputs[t.outputOf[i]]
	}
	return err
}

// lesson gives the last result for an output of the student, or nil if there is no teacher.
func (t *teacher) lesson(output int) *lesson {
	if t == nil {
		return nil
	}
	return &t.lessons[output]
}
