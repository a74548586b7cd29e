package nn

import (
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// memory is what a graph has learned besides its parameters. Every parameter of the model points to it.
type memory struct {
	layers []string
	meta   map[string]string
	shapes [][]int
}

// Remember stores in a model the metadata, such as class names and preprocessing, and the nominal input shapes of a
// graph that was traced from it. Later traces of the same model carry them; those of a part of it, or of a larger
// model, do not. qat.Train calls it.
func Remember(model any, g *graph.Graph) error {
	p, err := partsOf(model)
	if err != nil {
		return err
	}
	m := &memory{layers: layerNames(g), meta: maps.Clone(g.Meta)}
	for _, in := range g.Inputs() {
		m.shapes = append(m.shapes, slices.Clone(in.Dims))
	}
	for _, parameter := range p.parameters {
		parameter.memory = m
	}
	return nil
}

func layerNames(g *graph.Graph) (names []string) {
	for _, n := range g.Nodes {
		if n.Op != graph.Input {
			names = append(names, n.Name)
		}
	}
	return names
}

// recall undoes Remember, unless the model has changed since.
func (p *parts) recall(g *graph.Graph) {
	var m *memory
	for _, parameter := range p.parameters {
		if parameter.memory == nil || m != nil && m != parameter.memory {
			return
		}
		m = parameter.memory
	}
	if m == nil || len(m.shapes) != len(g.Inputs()) || !slices.Equal(m.layers, layerNames(g)) {
		return
	}
	g.Meta = maps.Clone(m.meta)
	for i, in := range g.Inputs() {
		if in.Dims == nil {
			in.Dims = slices.Clone(m.shapes[i])
		}
	}
}
