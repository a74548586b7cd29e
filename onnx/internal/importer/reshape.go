package importer

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// shaper gives the shape that an operator makes of another, without moving an element.
type shaper func(c *call, shape []int, in []*wire.Array) ([]int, error)

func foldShaper(to shaper) folder {
	return func(c *call, in []*wire.Array) (*wire.Array, error) {
		shape, err := to(c, in[0].Shape, in)
		if err != nil {
			return nil, err
		}
		return c.Reshape(in[0], shape)
	}
}

func buildShaper(to shaper) builder {
	return func(c *call) (*value, error) {
		if err := c.settings(); err != nil {
			return nil, err
		}
		return c.reshapeTo(c.in[0], func(p probe) ([]int, error) { return to(c, c.in[0].shapes[p], c.arrays(p)) })
	}
}

func reshaped(c *call, shape []int, in []*wire.Array) ([]int, error) {
	dims := in[1].Ints()
	if graph.Elements(shape) == 0 || c.integer("allowzero", 0) != 0 && slices.Contains(dims, 0) {
		return dims, nil
	}
	return (&graph.Node{Op: graph.Reshape, Attrs: graph.Attrs{Dims: dims}}).Shape(shape)
}

func flattened(c *call, shape []int, _ []*wire.Array) (_ []int, err error) {
	axis := c.integer("axis", 1)
	if axis != len(shape) {
		axis, err = graph.ResolveAxis(axis, shape)
	}
	return []int{graph.Elements(shape[:axis]), graph.Elements(shape[axis:])}, err
}

// axisSet marks the listed axes of a rank.
func axisSet(axes []int, rank int) ([]bool, error) {
	set := make([]bool, rank)
	for _, axis := range axes {
		if axis < -rank || axis >= rank || set[(axis+rank)%rank] {
			return nil, fmt.Errorf("%v are not distinct axes of a tensor with %d", axes, rank)
		}
		set[(axis+rank)%rank] = true
	}
	return set, nil
}

func squeezed(c *call, shape []int, in []*wire.Array) ([]int, error) {
	axes := c.list("axes", in, 1)
	dropped, err := axisSet(axes, len(shape))
	if err != nil {
		return nil, err
	}
	var kept []int
	for axis, size := range shape {
		if size != 1 || len(axes) > 0 && !dropped[axis] {
			kept = append(kept, size)
		}
	}
	if len(axes) > 0 && len(kept)+len(axes) != len(shape) {
		return nil, fmt.Errorf("axes %v of %v do not all have the size 1", axes, shape)
	}
	return kept, nil
}

func unsqueezed(c *call, shape []int, in []*wire.Array) ([]int, error) {
	axes := c.list("axes", in, 1)
	added, err := axisSet(axes, len(shape)+len(axes))
	if err != nil {
		return nil, err
	}
	result := wire.Ones(len(added))
	for axis := range result {
		if !added[axis] {
			result[axis], shape = shape[0], shape[1:]
		}
	}
	return result, nil
}

func buildFlatten(c *call) (*value, error) {
	if c.integer("axis", 1) == 1 && c.in[0].rank() > 1 {
		return c.move(graph.Flatten, graph.Attrs{Axis: 1}, c.in[0])
	}
	return buildShaper(flattened)(c)
}

// buildReshape keeps the file's own sizes wherever it states them, and frees a fixed batch.
func buildReshape(c *call) (*value, error) {
	if err := c.settings(); err != nil {
		return nil, err
	}
	x := c.in[0]
	if c.varies(c.in[1]) {
		return buildShaper(reshaped)(c)
	}
	dims := c.in[1].known[nominal].Ints()
	if c.fixedBatch && len(dims) > 1 && x.rank() > 0 && dims[0] == x.shapes[nominal][0] {
		dims[0] = 0
	}
	return c.move(graph.Reshape, graph.Attrs{Dims: dims}, x)
}

// reshapeTo places the Reshape that gives x the wanted shape at every probe.
func (c *call) reshapeTo(x *value, wanted func(probe) ([]int, error)) (*value, error) {
	to, err := c.shapesAtProbes(wanted)
	if err != nil || c.always(func(p probe) bool { return slices.Equal(to[p], x.shapes[p]) }) {
		return x, err
	}
	if x.isConstant() {
		return c.constantAtProbes(func(p probe) (*wire.Array, error) { return c.Reshape(x.known[p], to[p]) })
	}
	if graph.CheckShape(to[nominal]) != nil || graph.Elements(to[nominal]) != graph.Elements(x.shapes[nominal]) {
		return nil, fmt.Errorf("shape %v cannot become %v", x.shapes[nominal], to[nominal])
	}
	dims, leading := slices.Clone(to[nominal]), true
	for axis := range dims {
		copied := axis < x.rank() && c.always(func(p probe) bool { return to[p][axis] == x.shapes[p][axis] })
		steady := c.steady(func(p probe) int { return to[p][axis] })
		switch leading = leading && copied; {
		case leading || copied && !steady:
			dims[axis] = 0
		case steady:
		case slices.Contains(dims, -1):
			return nil, errVaries
		default:
			dims[axis] = -1
		}
	}
	// Shape arithmetic often only spells out a -1, which also serves sizes that no probe has tried.
	if stated := c.input(1); c.source.GetOp() == "Reshape" && !slices.Contains(dims, -1) {
		if rest := slices.Index(stated.known[nominal].Ints(), -1); rest >= 0 {
			dims[rest] = -1
		}
	}
	return c.move(graph.Reshape, graph.Attrs{Dims: dims}, x)
}
