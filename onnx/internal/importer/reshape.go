package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
)

// shaper gives the shape that an operator makes of another, without moving an element. It may have one −1.
type shaper func(c *call, shape size.Shape) (size.Shape, error)

func shaping(needs int, to shaper) operator {
	build := func(c *call) (*value, error) {
		shape, err := to(c, c.in[0].shape)
		if err != nil {
			return nil, err
		}
		return c.reshapeTo(c.in[0], shape)
	}
	fold := func(c *call, in []*wire.Array) (*wire.Array, error) {
		shape, err := to(c, c.in[0].shape)
		if err != nil {
			return nil, err
		}
		return c.Reshape(in[0], withRest(shape, c.in[0].shape).Ints())
	}
	return operator{needs, build, fold, moving(1)}
}

func isRest(e size.Expr) bool { return e.Is(-1) }

// withRest fills in the −1 of a shape, and leaves its zeros.
func withRest(shape, from size.Shape) size.Shape {
	if slices.ContainsFunc(shape, isRest) {
		return from.Reshaped(shape)
	}
	return shape
}

func reshaped(c *call, shape size.Shape) (size.Shape, error) {
	if c.notes.Idle[c.name] {
		return shape, nil
	}
	dims, err := c.sizes("shape", 1)
	if err != nil || len(dims) > graph.MaxRank {
		return nil, cmp.Or(err, graph.CheckShape(dims.Ints()))
	}
	for i, e := range dims {
		if e.Varies() && e.Value < 1 {
			return nil, errVaries
		}
		if e.Is(0) && i < len(shape) && c.integer("allowzero", 0) == 0 {
			dims[i] = shape[i]
		}
	}
	c.free(dims, shape)
	return dims, nil
}

// free undoes the writing of sizes into a reshape, which an exporter does with those that it takes as fixed. An axis that
// merges others follows them. Where axes are split by such numbers, nothing says how to split others, so the model refuses them.
func (c *call) free(dims, from size.Shape) {
	to, sizes := withRest(dims, from).Ints(), from.Ints()
	if !slices.ContainsFunc(from, c.onlyFixed) || graph.CheckShape(to) != nil || graph.Elements(to) != graph.Elements(sizes) {
		return
	}
	for i, j := 0, 0; i < len(from) && j < len(to); {
		if (sizes[i] == 1) != (to[j] == 1) { // an axis that one side lacks
			i, j = i+int(wire.Truth(sizes[i] == 1)), j+int(wire.Truth(to[j] == 1))
			continue
		}
		end, stop := i+1, j+1
		for graph.Elements(sizes[i:end]) != graph.Elements(to[j:stop]) {
			if graph.Elements(sizes[i:end]) < graph.Elements(to[j:stop]) {
				end++
			} else {
				stop++
			}
		}
		whole, group := from[i:end].Product(), dims[j:stop]
		switch i, j = end, stop; {
		case group.Varies() || slices.ContainsFunc(group, isRest):
		case len(group) == 1 && c.onlyFixed(whole):
			group[0] = whole
		default:
			for _, factor := range whole.Factors() {
				if c.onlyFixed(factor) {
					_ = c.hold(factor, fmt.Sprintf("has the shape %v written into it", to)) // which reads no free batch
				}
			}
		}
	}
}

func flattened(c *call, shape size.Shape) (_ size.Shape, err error) {
	axis := c.integer("axis", 1)
	if axis != len(shape) {
		axis, err = graph.ResolveAxis(axis, shape.Ints())
	}
	return size.Shape{shape[:axis].Product(), shape[axis:].Product()}, err
}

func buildFlatten(c *call) (*value, error) {
	if c.integer("axis", 1) == 1 && c.in[0].rank() > 1 {
		return c.move(graph.Flatten, graph.Attrs{Axis: 1}, c.in[0])
	}
	return shaping(1, flattened).build(c)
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

// squeezed keeps a free batch, unless it is named.
func squeezed(c *call, shape size.Shape) (kept size.Shape, _ error) {
	axes, listErr := c.list("axes", 1)
	dropped, err := axisSet(axes, len(shape))
	if err = cmp.Or(listErr, err); err != nil {
		return nil, err
	}
	for axis, e := range shape {
		switch {
		case dropped[axis] && e.Value != 1:
			return nil, fmt.Errorf("axes %v of %v do not all have the size 1", axes, shape.Ints())
		case !dropped[axis] && (len(axes) > 0 || e.Value != 1 || axis == 0 && c.readsBatch(e)):
			kept = append(kept, e)
		case e.Varies():
			if err := c.hold(e, "drops an axis that must have the size 1"); err != nil {
				return nil, err
			}
		}
	}
	return kept, nil
}

func buildSqueeze(c *call) (*value, error) {
	x := c.in[0]
	y, err := shaping(1, squeezed).build(c)
	if axes, _ := c.list("axes", 1); err == nil && axes == nil && x.rank() > 0 && c.readsBatch(x.shape[0]) {
		y = new(*y)
		y.squeezed = true
	}
	return y, err
}

// staysSqueezed lets through the operators that mean the same whether or not their operand has lost its batch axis.
func (c *call) staysSqueezed() (bool, error) {
	at := slices.IndexFunc(c.in, func(v *value) bool { return v != nil && v.squeezed })
	if at < 0 {
		return false, nil
	}
	x, name := c.in[at], operatorName(c.source)
	fits := !slices.ContainsFunc(c.in, func(v *value) bool { return v != nil && !v.squeezed && v.rank() >= x.rank() })
	isFunction := slices.ContainsFunc(function.All, func(f function.Function) bool { return f.ONNX.Name == name })
	switch {
	case name == "Gemm" && at == 0: // which takes no vector
		return false, nil
	case name == "MatMul" && at == 0 && x.rank() > 1 && c.in[1].isFixed() && c.in[1].rank() == 2,
		strings.HasSuffix(name, "Softmax") && c.integer("axis", -int(wire.Truth(c.opset >= 13))) == -1,
		fits && (isFunction || slices.Contains(strings.Fields("Add Sub Mul Div Relu Clip Identity Dropout Cast"), name)):
		return true, nil
	}
	return false, errVaries
}

func unsqueezed(c *call, shape size.Shape) (size.Shape, error) {
	axes, listErr := c.list("axes", 1)
	added, err := axisSet(axes, len(shape)+len(axes))
	if err = cmp.Or(listErr, err); err != nil {
		return nil, err
	}
	result := ones(len(added))
	for axis := range result {
		if !added[axis] {
			result[axis], shape = shape[0], shape[1:]
		}
	}
	return result, nil
}

// reshapeTo gives x a shape, which may have one −1.
func (c *call) reshapeTo(x *value, to size.Shape) (*value, error) {
	full := withRest(to, x.shape)
	if full.Same(x.shape) {
		return x, nil
	}
	if x.isConstant() && !full.Varies() {
		a, err := c.Reshape(x.known, full.Ints())
		if err != nil {
			return nil, err
		}
		y := constant(a)
		y.sizes, y.initializer = x.sizes, x.initializer
		return y, nil
	}
	if graph.CheckShape(full.Ints()) != nil || graph.Elements(full.Ints()) != graph.Elements(x.shape.Ints()) {
		return nil, fmt.Errorf("shape %v cannot become %v", x.shape.Ints(), to.Ints())
	}
	return c.move(graph.Reshape, reshapeAttrs(x.shape, to), x)
}

// reshapeAttrs has expressions only where 0 and −1 cannot say as much.
func reshapeAttrs(from, to size.Shape) graph.Attrs {
	full, dims, leading := withRest(to, from), slices.Clone(to), true
	for axis, e := range full {
		copied := axis < len(from) && e.Same(from[axis])
		if leading = leading && copied; leading || copied && e.Varies() {
			dims[axis] = zero
		}
	}
	if at := slices.IndexFunc(dims, size.Expr.Varies); at >= 0 && !slices.ContainsFunc(dims, isRest) && full.Product().Same(from.Product()) {
		dims[at] = size.Of(-1)
	}
	return graph.Attrs{Dims: dims.Ints(), Sizes: dims.Texts()}
}
