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
	targets           []teacherTarget
}

// teacherTarget is the teacher's output that one of the student's learns from.
type teacherTarget struct {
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
		t.targets = append(t.targets, teacherTarget{teacherOutput: teacherOutput{scores.KindOf(g.Outputs[i].Node), student.options.Distillation.Temperature}})
	}
	return t, nil
}

// positions finds each name among those of the other model. If each has only one, the names need not match.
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
	for i := 0; err == nil && i < len(t.targets); i++ {
		t.targets[i].Array = outputs[t.outputOf[i]]
	}
	return err
}

// outputs gives the latest ones for the first outputs of the student.
func (t *teacher) outputs(count int) (arrays []data.Array) {
	for _, target := range t.targets[:count] {
		arrays = append(arrays, target.Array)
	}
	return arrays
}

// target gives the latest one for an output of the student, or nil if there is no teacher.
func (t *teacher) target(output int) *teacherTarget {
	if t == nil {
		return nil
	}
	return &t.targets[output]
}
