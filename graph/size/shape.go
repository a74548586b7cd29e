package size

import (
	"fmt"
	"slices"
)

// Shape is a list of sizes.
type Shape []Expr

// Fixed gives a shape of constants.
func Fixed(sizes ...int) Shape { return AppendFixed(make(Shape, 0, len(sizes)), sizes...) }

// AppendFixed appends numbers to a shape.
func AppendFixed(shape Shape, sizes ...int) Shape {
	for _, v := range sizes {
		shape = append(shape, Of(v))
	}
	return shape
}

// String gives the nominal values, for messages.
func (s Shape) String() string { return fmt.Sprint(s.Ints()) }

// Ints gives the nominal values.
func (s Shape) Ints() []int {
	sizes := make([]int, len(s))
	for i, e := range s {
		sizes[i] = e.Int()
	}
	return sizes
}

// Varies reports whether any size depends on the inputs.
func (s Shape) Varies() bool { return slices.ContainsFunc(s, Expr.Varies) }

// Same reports whether two shapes are known to be equal at every size.
func (s Shape) Same(other Shape) bool { return slices.EqualFunc(s, other, Expr.Same) }

// Product gives the number of elements.
func (s Shape) Product() Expr {
	product := Of(1)
	for _, e := range s {
		product = product.Times(e)
	}
	return product
}

// Texts gives the Sizes of a node: the text of each expression that varies, or nil if none does.
func (s Shape) Texts() []string {
	if !s.Varies() {
		return nil
	}
	texts := make([]string, len(s))
	for i, e := range s {
		if e.Varies() {
			texts[i] = e.String()
		}
	}
	return texts
}

// WithRank gives a copy of s with leading axes of size 1 added, up to rank.
func (s Shape) WithRank(rank int) Shape {
	return append(slices.Repeat(Shape{Of(1)}, max(rank-len(s), 0)), s...)
}

// Reshaped resolves the target of a reshape of s: a 0 copies that size of s, and a −1 is inferred.
func (s Shape) Reshaped(dims Shape) Shape {
	shape := slices.Clone(dims)
	for i, e := range shape {
		if e.Is(0) && i < len(s) {
			shape[i] = s[i]
		}
	}
	if rest := slices.IndexFunc(shape, func(e Expr) bool { return e.Is(-1) }); rest >= 0 {
		shape[rest] = Of(1)
		shape[rest] = s.Product().Over(shape.Product())
	}
	return shape
}

// Broadcast gives the shape that several broadcast to, as in NumPy.
func Broadcast(shapes ...Shape) (result Shape, _ error) {
	for _, shape := range shapes {
		result = result.WithRank(len(shape))
		for i, tail := 0, result[len(result)-len(shape):]; i < len(shape); i++ {
			switch old, e := tail[i], shape[i]; {
			case old.Value != e.Value && old.Value != 1 && e.Value != 1:
				return nil, fmt.Errorf("shapes %v and %v do not broadcast", shapes[0], shape)
			case old.Is(1) || !e.Varies() && !e.Is(1):
				tail[i] = e
			case old.Varies() && e.Varies():
				tail[i] = Max(old, e)
			}
		}
	}
	return result, nil
}
