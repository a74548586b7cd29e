package eval

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/preprocess"
)

// oneHotValues bounds how much of a target is read to tell whether it is one-hot.
const oneHotValues = 1 << 22

// Labels converts the targets of a matched set to class labels, if they are one-hot or floats in the shape of labels, for the
// outputs that want them. An output that ends in a sigmoid has no one-hot targets.
func Labels(set data.Set, g *graph.Graph, wants func(output string) bool) (data.Set, error) {
	s := &labelled{Set: set, fields: slices.Clone(set.Fields())}
	for i, f := range s.fields {
		if !f.Target || f.Boxes || !wants(f.Name) {
			continue
		}
		shape := OutputShape(set, g, f.Name)
		if len(shape) < 2 || shape[1] < 2 {
			continue
		}
		if slices.Equal(geometry.Squeezed(shape[2:]), geometry.Squeezed(f.Shape)) {
			s.fields[i].Integer = true
		}
		if scores.KindOf(g.Outputs[OutputIndex(g, f.Name)].Node) == scores.Independent || !slices.Equal(shape[1:], f.Shape) {
			continue
		}
		size := graph.Elements(f.Shape)
		indices := Spread(max(oneHotValues/size, 1), set.Len())
		values := make([]float32, len(indices)*size)
		if err := set.Read(values, i, indices); err != nil {
			return nil, err
		}
		if decodeOneHot(make([]float32, len(values)/f.Shape[0]), values, f.Shape) < 0 {
			s.fields[i].Shape, s.fields[i].Integer = f.Shape[1:], true
		}
	}
	return s, nil
}

// OutputIndex gives the index of a model's output, or −1.
func OutputIndex(g *graph.Graph, name string) int {
	return slices.IndexFunc(g.Outputs, func(out graph.Output) bool { return out.Name == name })
}

// OutputShape gives the shape of an output for the samples of a matched set, or nil.
func OutputShape(set data.Set, g *graph.Graph, name string) []int {
	inputs := map[string][]int{}
	for i, in := range g.Inputs() {
		inputs[in.Name] = set.Fields()[i].BatchShape(slices.Concat(in.Dims, []int{1})[in.Axis])
	}
	shapes, _ := g.Shapes(inputs)
	return shapes[g.Outputs[OutputIndex(g, name)].Node]
}

// Classes gives the class names of the model's first output: those of a matched set, or else the model's own. It
// is an error if the output has another number of classes.
func Classes(set data.Set, g *graph.Graph) ([]string, error) {
	names, err := preprocess.Classes(g)
	output, source := g.Outputs[0].Name, "the model has names for"
	for _, f := range set.Fields() {
		if f.Target && f.Name == output && len(f.Classes) > 0 && (!f.Boxes || detect.LayoutIn(g.Meta) != "") {
			names, source, err = f.Classes, "the data has", nil
		}
	}
	if d, failed := detect.Of(g); failed != nil {
		return nil, failed
	} else if d != nil {
		if err = cmp.Or(err, d.CheckNames(names)); err != nil {
			return nil, err
		}
		return names, nil
	}
	if shape := OutputShape(set, g, output); names != nil && shape != nil && !scores.Fits(shape, len(names)) {
		return nil, fmt.Errorf("%s %d classes, which begin with %q, but the output %q has the shape %v; replace the head with --new-head "+
			"or qat.ReplaceHead, or name all of the model's classes with --classes", source, len(names), names[:min(len(names), 10)], output, shape)
	}
	return names, err
}

// decodeOneHot gives the first position that is not one-hot, or −1.
func decodeOneHot(labels, values []float32, shape []int) int {
	table := scores.Table{Values: values, Classes: shape[0], Pixels: graph.Elements(shape[1:])}
	for position := range labels {
		best := table.Best(position)
		for class := range table.Classes {
			if v := values[table.Index(position, class)]; v != 0 && v != 1 || (v == 1) != (class == best) {
				return position
			}
		}
		labels[position] = float32(best)
	}
	return -1
}

type labelled struct {
	data.Set
	fields []data.Field
}

func (s *labelled) Fields() []data.Field { return s.fields }

func (s *labelled) Read(dst []float32, field int, indices []int) error {
	f := s.Set.Fields()[field]
	if len(f.Shape) == len(s.fields[field].Shape) {
		return s.Set.Read(dst, field, indices)
	}
	values := make([]float32, len(dst)*f.Shape[0])
	if err := s.Set.Read(values, field, indices); err != nil {
		return err
	}
	if position := decodeOneHot(dst, values, f.Shape); position >= 0 {
		return fmt.Errorf("the target %q is one-hot in other samples, but not in sample %d", f.Name, indices[position/graph.Elements(f.Shape[1:])])
	}
	return nil
}
