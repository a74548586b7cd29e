package engine

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// digit is one factor of an index: size positions that lie stride elements apart.
type digit struct{ size, stride int }

// layout places the elements of a value, counted in row-major order, in a buffer: the count is
// written in digits, the most significant first, and each digit moves by its stride.
//
// It knows nothing of axes, so a reshape leaves it as it is, and a transpose only reorders digits.
// No digit has the size 1 and no two neighbours could be one, so equal placements have equal digits.
type layout struct {
	offset int
	digits []digit
}

// join gives the layout whose axes have these digits.
func join(offset int, axes ...[]digit) layout {
	l := layout{offset: offset}
	for _, d := range slices.Concat(axes...) {
		switch last := len(l.digits) - 1; {
		case d.size == 1:
		case last >= 0 && l.digits[last].stride == d.size*d.stride:
			l.digits[last] = digit{l.digits[last].size * d.size, d.stride}
		default:
			l.digits = append(l.digits, d)
		}
	}
	return l
}

// split gives the digits of each axis of a shape, unless the border of an axis cuts one unevenly.
func (l layout) split(shape []int) (axes [][]digit, ok bool) {
	rest := slices.Clone(l.digits)
	axes = make([][]digit, len(shape))
	for i, size := range shape {
		for size > 1 {
			d := rest[0]
			switch {
			case size%d.size == 0:
				rest = rest[1:]
			case d.size%size == 0:
				rest[0].size /= size
				d = digit{size, d.stride * rest[0].size}
			default:
				return nil, false
			}
			axes[i] = append(axes[i], d)
			size /= d.size
		}
	}
	return axes, true
}

// strides gives the stride of each axis of a shape, unless one has several digits.
func (l layout) strides(shape []int) (strides []int, ok bool) {
	axes, ok := l.split(shape)
	strides = make([]int, len(shape))
	for i, digits := range axes {
		if len(digits) > 1 {
			return nil, false
		}
		if len(digits) == 1 {
			strides[i] = digits[0].stride
		}
	}
	return strides, ok
}

func strided(offset int, shape, strides []int) layout {
	digits := make([]digit, len(shape))
	for i, size := range shape {
		digits[i] = digit{size, strides[i]}
	}
	return join(offset, digits)
}

// matches reports whether two layouts differ at most in where they start.
func (l layout) matches(other layout) bool { return slices.Equal(l.digits, other.digits) }

// gapless reports whether the elements fill one run of memory from the offset on, in any order.
func (l layout) gapless() bool {
	next := 1
	for _, d := range sortBy(slices.Clone(l.digits), func(d digit) int { return d.stride }) {
		if d.stride != next {
			return false
		}
		next *= d.size
	}
	return true
}

// order lists the axes of a shape as they nest in memory, the outermost first.
type order []int

func channelsFirst(rank int) order {
	o := make(order, rank)
	for i := range o {
		o[i] = i
	}
	return o
}

func channelsLast(rank int) order {
	if rank < 3 {
		return channelsFirst(rank)
	}
	return channelsFirst(rank).endingIn(1)
}

// endingIn gives the order with one axis moved innermost.
func (o order) endingIn(axis int) order {
	return append(slices.DeleteFunc(slices.Clone(o), func(a int) bool { return a == axis }), axis)
}

func (o order) strides(shape []int) []int {
	strides, next := make([]int, len(shape)), 1
	for _, axis := range slices.Backward(o) {
		strides[axis] = next
		next *= shape[axis]
	}
	return strides
}

func (o order) layout(shape []int) layout { return strided(0, shape, o.strides(shape)) }

func rowMajor(shape []int) layout { return channelsFirst(len(shape)).layout(shape) }

// order gives the order of axes that is nearest to l.
func (l layout) order(shape []int) order {
	o := channelsFirst(len(shape))
	strides, ok := l.strides(shape)
	if !ok {
		return o
	}
	for i := range strides {
		strides[i] = max(strides[i], -strides[i])
		// An axis of size 1 could stand anywhere, and stays beside the one before it.
		if shape[i] == 1 {
			strides[i] = math.MaxInt
			if i > 0 {
				strides[i] = strides[i-1]
			}
		}
	}
	sortBy(o, func(axis int) int { return -strides[axis] })
	return o
}

// loop is one level of a walk over two layouts at once.
type loop struct{ size, dst, src int }

// loops gives the nest that visits each element in both layouts, in the order of dst in memory and
// with at least two levels. There is none if the digits of one layout cut those of the other unevenly.
func loops(dst, src layout) (nest []loop, ok bool) {
	var levels []loop
	for to, from := slices.Clone(dst.digits), slices.Clone(src.digits); len(to) > 0; {
		size := min(to[0].size, from[0].size)
		if to[0].size%size != 0 || from[0].size%size != 0 {
			return nil, false
		}
		take := func(digits *[]digit) int {
			d := &(*digits)[0]
			if d.size /= size; d.size == 1 {
				*digits = (*digits)[1:]
			}
			return d.size * d.stride
		}
		levels = append(levels, loop{size, take(&to), take(&from)})
	}
	sortBy(levels, func(l loop) int { return -l.dst })
	for _, l := range levels {
		if last := len(nest) - 1; last >= 0 && nest[last].dst == l.size*l.dst && nest[last].src == l.size*l.src {
			l.size *= nest[last].size
			nest = nest[:last]
		}
		nest = append(nest, l)
	}
	for len(nest) < 2 {
		nest = append([]loop{{1, 1, 1}}, nest...)
	}
	return nest, true
}

// sweep visits positions from..to of a nest. It calls visit for each rectangle of the two innermost levels, with the
// offsets of its start and its size.
func sweep(nest []loop, from, to int, visit func(dst, src, rows, count int)) {
	outer, middle, inner := nest[:len(nest)-1], nest[len(nest)-2], nest[len(nest)-1]
	for from < to {
		rest, at := from/inner.size, from%inner.size
		rows, count := 1, min(inner.size-at, to-from)
		if count == inner.size {
			rows = min((to-from)/count, middle.size-rest%middle.size)
		}
		dst, src := at*inner.dst, at*inner.src
		for _, l := range slices.Backward(outer) {
			dst, src, rest = dst+rest%l.size*l.dst, src+rest%l.size*l.src, rest/l.size
		}
		visit(dst, src, rows, count)
		from += rows * count
	}
}

func positions(nest []loop) int {
	count := 1
	for _, l := range nest {
		count *= l.size
	}
	return count
}

// sortBy is a stable sort in place. Those of package slices add 10 kB to a program for each type.
func sortBy[T any, K cmp.Ordered](s []T, key func(T) K) []T {
	sort.SliceStable(s, func(i, j int) bool { return key(s[i]) < key(s[j]) })
	return s
}
