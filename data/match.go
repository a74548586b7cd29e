package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Match checks that the samples of set fit the model g, and returns them under the model's names: its inputs in order, then a
// target for each output that has one.
//
// Fields are matched by name; failing that, x is the only input and y the target of the first output. Other fields are dropped. If
// the data would fit with its axes moved or with one added, the error says so. The loss checks the shapes of targets.
func Match(set Set, g *graph.Graph) (Set, error) {
	fields := set.Fields()
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	roles, err := assign(names, g, func(i int) bool { return !fields[i].Target })
	if err != nil {
		return nil, err
	}
	m, shapes := &matched{Set: set}, map[string][]int{}
	for _, r := range roles {
		f := fields[r.source]
		if f.Name, f.Target = r.name, r.target; !f.Target {
			f.fit(g.Find(f.Name))
		}
		m.fields, m.sources = append(m.fields, f), append(m.sources, r.source)
		if !f.Target {
			shapes[f.Name] = f.BatchShape(1)
		}
	}
	if _, err := g.Fit(shapes); err != nil && !fitsAtNominalBatch(g, shapes) {
		return nil, err
	}
	return m, checkFixed(set, g)
}

// fit gives a field the batch axis of an input. Its samples may have that axis already, with the size 1.
func (f *Field) fit(in *graph.Node) {
	if in.Axis > 0 && len(f.Shape) == len(in.Dims) && f.Shape[in.Axis] == 1 {
		f.Shape = slices.Delete(slices.Clone(f.Shape), in.Axis, in.Axis+1)
	}
	f.Axis = min(in.Axis, len(f.Shape))
}

// checkFixed reads the first sample of each input that was fixed at import.
func checkFixed(set Set, g *graph.Graph) error {
	for _, fixed := range g.Fixed() {
		if at := slices.IndexFunc(set.Fields(), func(f Field) bool { return f.Name == fixed.Name }); at >= 0 && set.Len() > 0 {
			values := make([]float32, graph.Elements(set.Fields()[at].Shape))
			if err := errors.Join(set.Read(values, at, []int{0}), fixed.Check(values)); err != nil {
				return err
			}
		}
	}
	return nil
}

// fitsAtNominalBatch lets in a model that was exported with its batch size in a Reshape.
func fitsAtNominalBatch(g *graph.Graph, shapes map[string][]int) bool {
	for _, in := range g.Inputs() {
		if len(in.Dims) > 0 && in.Axis < len(shapes[in.Name]) {
			shapes[in.Name][in.Axis] = in.Dims[in.Axis]
		}
	}
	_, err := g.Fit(shapes)
	return err == nil
}

// role is what one of the arrays or fields is to a model.
type role struct {
	source int
	name   string
	target bool
}

func assign(names []string, g *graph.Graph, mayBeInput func(source int) bool) ([]role, error) {
	var roles []role
	taken := make([]bool, len(names))
	claim := func(key, name string, target bool) bool {
		for i := range names {
			if names[i] == key && !taken[i] && (target || mayBeInput(i)) {
				roles, taken[i] = append(roles, role{i, name, target}), true
				return true
			}
		}
		return false
	}
	inputs := g.Inputs()
	for _, in := range inputs {
		switch {
		case claim(in.Name, in.Name, false):
		case len(inputs) > 1:
			return nil, fmt.Errorf("the data holds %q, but nothing for the input %q; name an array after each input", names, in.Name)
		case !claim(inputName, in.Name, false):
			return nil, fmt.Errorf("the data holds %q, but nothing for the input %q; give an array that name, or x, and name the targets y", names, in.Name)
		}
	}
	yIsAnOutput := slices.ContainsFunc(g.Outputs, func(out graph.Output) bool { return out.Name == targetName })
	for i, out := range g.Outputs {
		if !claim(out.Name, out.Name, true) && i == 0 && !yIsAnOutput {
			claim(targetName, out.Name, true)
		}
	}
	return roles, nil
}

type matched struct {
	Set
	fields  []Field
	sources []int
}

func (m *matched) Fields() []Field { return m.fields }

func (m *matched) Read(dst []float32, field int, indices []int) error {
	return m.Set.Read(dst, m.sources[field], indices)
}
