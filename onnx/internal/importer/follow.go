package importer

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// follower computes an operator on constants that follow the sizes of the inputs. It gives nil if it cannot.
type follower func(c *call, fold folder) *value

// moving follows an operator that moves the elements of its first operands, by folding it on their places.
func moving(operands int) follower {
	return func(c *call, fold folder) *value {
		var all size.Shape
		in := c.arrays()
		for i, v := range c.in {
			switch {
			case v == nil || i >= operands && !v.varies():
			case i >= operands || len(all)+v.known.Len() > maxSizes:
				return nil
			default:
				in[i] = wire.ArrayOf(wire.I64, wire.Sequence(len(all), len(all)+v.known.Len()), v.known.Shape...)
				for at := range v.known.Len() {
					all = append(all, v.at(at))
				}
			}
		}
		places := fold(c, in)
		if places.Len() > maxSizes {
			return nil
		}
		return sized(c.in[0].known.Element, wire.Permuted(all, places.Ints()), places.Shape...)
	}
}

// formula gives one element of a result from those of the operands, which are of a type.
type formula func(c *call, e wire.Element, x size.Shape) size.Expr

// each follows an operator that works element by element.
func each(f formula) follower {
	return func(c *call, fold folder) *value {
		nominal := fold(c, c.arrays())
		if nominal.Len() > maxSizes || slices.Contains(c.in, nil) {
			return nil
		}
		var cursors []*wire.Cursor
		for _, v := range c.in {
			if shape, err := wire.Broadcast(v.known.Shape, nominal.Shape); err != nil || !slices.Equal(shape, nominal.Shape) || v.known.Scale != nil {
				return nil
			}
			cursors = append(cursors, v.known.Cursor(nominal.Shape))
		}
		sizes := make(size.Shape, nominal.Len())
		for at := range sizes {
			var x size.Shape
			for i, v := range c.in {
				x = append(x, v.at(cursors[i].Next()))
			}
			if sizes[at] = rounded(nominal.Element, f(c, nominal.Element, x)); sizes[at].Value != nominal.At(at) ||
				nominal.IsInteger() && sizes[at].Varies() && math.Abs(nominal.At(at)) > graph.MaxElements {
				return nil // as where an integer wraps, or is no size and may outgrow the float64 of an expression
			}
		}
		return sized(nominal.Element, sizes, nominal.Shape...)
	}
}

// rounded gives a number as a type holds it.
func rounded(e wire.Element, x size.Expr) size.Expr {
	switch {
	case x.IsWhole() || e == wire.F64:
		return x
	case e.IsFloat():
		return size.Apply("f32", x)
	}
	return size.If(size.Less(x, zero), ceiling(x), size.Apply("floor", x))
}

func negative(x size.Expr) size.Expr { return size.Apply("*", x, size.Of(-1)) }
func ceiling(x size.Expr) size.Expr  { return negative(size.Apply("floor", negative(x))) }

func followOne(f func(x size.Expr) size.Expr) follower {
	return each(func(_ *call, _ wire.Element, x size.Shape) size.Expr { return f(x[0]) })
}

// followAll applies f from left to right.
func followAll(f func(a, b size.Expr) size.Expr) follower {
	return each(func(_ *call, _ wire.Element, x size.Shape) size.Expr {
		result := x[0]
		for _, next := range x[1:] {
			result = f(result, next)
		}
		return result
	})
}

func followWord(word string) follower {
	return followAll(func(a, b size.Expr) size.Expr { return size.Apply(word, a, b) })
}

// quotient rounds integers toward zero.
func quotient(_ *call, e wire.Element, x size.Shape) size.Expr {
	if a, b := x[0], x[1]; !e.IsFloat() {
		return size.If(size.Equal(size.Less(a, zero), size.Less(b, zero)), size.Apply("//", a, b), negative(size.Apply("//", negative(a), b)))
	}
	return size.Apply("/", x[0], x[1])
}

func remainder(c *call, _ wire.Element, x size.Shape) size.Expr {
	whole := size.Apply("//", x[0], x[1])
	if c.integer("fmod", 0) != 0 {
		whole = quotient(c, wire.I64, x)
	}
	return size.Apply("+", x[0], negative(size.Apply("*", whole, x[1])))
}

func converted(_ *call, e wire.Element, x size.Shape) size.Expr {
	if e == wire.Bool {
		return size.Equal(size.Equal(x[0], zero), zero)
	}
	return x[0]
}

func followProduct(c *call, fold folder) *value {
	nominal := fold(c, c.arrays())
	if !c.in[0].varies() || nominal.Element.IsFloat() {
		return nil
	}
	if c.integer("noop_with_empty_axes", 0) != 0 && nominal.Len() == len(c.in[0].sizes) && len(nominal.Shape) == 1 {
		return c.in[0]
	}
	return sized(nominal.Element, size.Shape{c.in[0].sizes.Product()}, nominal.Shape...)
}

func buildShape(c *call) *value {
	shape := c.in[0].shape
	first, n := graph.Span{Start: c.integer("start", 0), End: c.integer("end", graph.ToEnd), Step: 1}.Resolve(len(shape))
	return sized(wire.I64, shape[first:][:n], n)
}

func buildSize(c *call) *value {
	return sized(wire.I64, size.Shape{c.in[0].shape.Product()})
}
