package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant/function"
)

// shaper gives the shape that an operator makes of another, without moving an element. It may have one −1.
type shaper func(c *call, shape size.Shape) size.Shape

func shaping(needs int, to shaper) operator {
	build := func(c *call) *value {
		shape := to(c, c.in[0].shape)
		return c.reshapeTo(c.in[0], shape)
	}
	fold := func(c *call, in []*wire.Array) *wire.Array {
		shape := to(c, c.in[0].shape)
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

func reshaped(c *call, shape size.Shape) size.Shape {
	if c.notes.Idle[c.name] {
		return shape
	}
	dims := c.sizes("shape", 1)
	if len(dims) > graph.MaxRank {
		check(graph.CheckShape(dims.Ints()))
	}
	for i, e := range dims {
		if e.Varies() && e.Value < 1 {
			check(errVaries)
		}
		if e.Is(0) && i < len(shape) && c.integer("allowzero", 0) == 0 {
			dims[i] = shape[i]
		}
	}
	c.free(dims, shape)
	return dims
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
					c.hold(factor, fmt.Sprintf("has the shape %v written into it", to))
				}
			}
		}
	}
}

func flattened(c *call, shape size.Shape) size.Shape {
	axis := c.integer("axis", 1)
	if axis != len(shape) {
		axis = must(graph.ResolveAxis(axis, shape.Ints()))
	}
	return size.Shape{shape[:axis].Product(), shape[axis:].Product()}
}

func buildFlatten(c *call) *value {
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
func squeezed(c *call, shape size.Shape) (kept size.Shape) {
	axes := c.list("axes", 1)
	dropped := must(axisSet(axes, len(shape)))
	for axis, e := range shape {
		switch {
		case dropped[axis] && e.Value != 1:
			refusef("axes %v of %v do not all have the size 1", axes, shape.Ints())
		case !dropped[axis] && (len(axes) > 0 || e.Value != 1 || axis == 0 && c.readsBatch(e)):
			kept = append(kept, e)
		case e.Varies():
			c.hold(e, "drops an axis that must have the size 1")
		}
	}
	return kept
}

func buildSqueeze(c *call) *value {
	x := c.in[0]
	y := shaping(1, squeezed).build(c)
	if c.list("axes", 1) == nil && x.rank() > 0 && c.readsBatch(x.shape[0]) {
		y = new(*y)
		y.squeezed = true
	}
	return y
}

// staysSqueezed lets through the operators that mean the same whether or not their operand has lost its batch axis.
func (c *call) staysSqueezed() bool {
	at := slices.IndexFunc(c.in, func(v *value) bool { return v != nil && v.squeezed })
	if at < 0 {
		return false
	}
	x, name := c.in[at], operatorName(c.source)
	fits := !slices.ContainsFunc(c.in, func(v *value) bool { return v != nil && !v.squeezed && v.rank() >= x.rank() })
	isFunction := slices.ContainsFunc(function.All, func(f function.Function) bool { return f.ONNX.Name == name })
	switch {
	case name == "Gemm" && at == 0: // which takes no vector
		return false
	case name == "MatMul" && at == 0 && x.rank() > 1 && c.in[1].isFixed() && c.in[1].rank() == 2,
		strings.HasSuffix(name, "Softmax") && c.integer("axis", -int(wire.Truth(c.opset >= 13))) == -1,
		fits && (isFunction || slices.Contains(strings.Fields("Add Sub Mul Div Relu Clip Identity Dropout Cast"), name)):
		return true
	}
	check(errVaries)
	return false
}

func unsqueezed(c *call, shape size.Shape) size.Shape {
	axes := c.list("axes", 1)
	added := must(axisSet(axes, len(shape)+len(axes)))
	result := ones(len(added))
	for axis := range result {
		if !added[axis] {
			result[axis], shape = shape[0], shape[1:]
		}
	}
	return result
}

// reshapeTo gives x a shape, which may have one −1.
func (c *call) reshapeTo(x *value, to size.Shape) *value {
	full := withRest(to, x.shape)
	if full.Same(x.shape) {
		return x
	}
	if x.isConstant() && !full.Varies() {
		a := c.Reshape(x.known, full.Ints())
		y := constant(a)
		y.sizes, y.initializer = x.sizes, x.initializer
		return y
	}
	if graph.CheckShape(full.Ints()) != nil || graph.Elements(full.Ints()) != graph.Elements(x.shape.Ints()) {
		refusef("shape %v cannot become %v", x.shape.Ints(), to.Ints())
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
