package train

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// hintedLayers is how many layers, besides the last ones, have their inputs compared with the teacher's.
const hintedLayers = 16

// hintWeight is the loss weight of all hints together. An output has 1.
const hintWeight = 4

// chooseHints names layers whose inputs the student is to learn too (Romero et al., 2015). A model soon overfits
// a few hundred outputs, but not their features. The teacher must be the student's own float model.
func (r *run) chooseHints() ([]string, error) {
	student, err := convert.View(r.Graph(), convert.Options{Unquantized: true})
	if err != nil {
		return nil, err
	}
	teacherLayers, names := layersOf(r.teacher.runner.Graph), []string{}
	_, beforeLayer := lowering.AroundLayers(student)
	stride, count := max(len(teacherLayers)/(hintedLayers+1), 1), 0
	seen := map[*graph.Node]bool{}
	for _, n := range slices.Backward(student.Nodes) {
		if !n.Op.Weighted() {
			continue
		}
		if !similarWeights(n, teacherLayers[n.Name]) {
			return nil, nil
		}
		count++
		if x := n.Inputs[graph.SlotX]; (!beforeLayer[n] || count%stride == 0 && count/stride <= hintedLayers) && count < len(teacherLayers) && !seen[x] {
			names, seen[x] = append(names, n.Name), true
		}
	}
	return names, nil
}

func layersOf(g *graph.Graph) map[string]*graph.Node {
	layers := map[string]*graph.Node{}
	for _, n := range g.Nodes {
		if n.Op.Weighted() {
			layers[n.Name] = n
		}
	}
	return layers
}

// similarWeights reports whether two converted layers have weights that differ by less than half their size.
func similarWeights(a, b *graph.Node) bool {
	if b == nil {
		return false
	}
	own, other := a.Inputs[graph.SlotWeight].Value.Floats, b.Inputs[graph.SlotWeight].Value.Floats
	var size, difference float64
	for i := range min(len(own), len(other)) {
		size, difference = size+float64(other[i])*float64(other[i]), difference+float64(own[i]-other[i])*float64(own[i]-other[i])
	}
	return len(own) == len(other) && difference <= size/4
}

// useHints has the teacher give the inputs of some layers after its outputs, and training compare them.
func (t *Trainer) useHints(layers []string) (err error) {
	if t.teacher == nil || slices.Equal(layers, t.hints) {
		return nil
	}
	tapped := *t.teacher.runner.Graph
	tapped.Outputs = slices.Clone(tapped.Outputs[:len(tapped.Outputs)-len(t.hints)])
	t.teacher.outputOf, t.teacher.targets = t.teacher.outputOf[:len(t.outputs)], t.teacher.targets[:len(t.outputs)]
	teacherLayers, own := layersOf(&tapped), layersOf(t.graph)
	for _, name := range layers {
		if teacherLayers[name] == nil || own[name] == nil {
			return fmt.Errorf("the model and its teacher do not both have the layer %q", name)
		}
		t.teacher.outputOf, t.teacher.targets = append(t.teacher.outputOf, len(tapped.Outputs)), append(t.teacher.targets, teacherTarget{})
		tapped.Outputs = append(tapped.Outputs, graph.Output{Name: hintName(name), Node: teacherLayers[name].Inputs[graph.SlotX]})
	}
	t.hints, t.programs = layers, nil
	t.teacher.runner, err = eval.New(&tapped, t.options.Threads)
	return err
}

func hintName(layer string) string { return "the input of " + layer }

// hinted gives the values of the model that are compared with the teacher's.
func (t *Trainer) hinted() (values []graph.Output) {
	own := layersOf(t.graph)
	for _, name := range t.hints {
		values = append(values, graph.Output{Name: hintName(name), Node: own[name].Inputs[graph.SlotX]})
	}
	return values
}
