package passes

import (
	"fmt"

	"github.com/qatkit/qatkit/kernels/internal/gen/vector"
)

// transposes gives the rows that transpose one type of element.
func transposes(suffix string, e vector.Elem) []vector.Pass {
	rows := []vector.Pass{{Name: "Transpose" + suffix, Portable: fmt.Sprintf("transpose[%s]", e), Build: transposeBlocks(e)}}
	for n := 2; n <= 4; n++ {
		rows = append(rows,
			vector.Pass{Name: fmt.Sprint("Interleave", suffix, n), Portable: fmt.Sprintf("interleave%d[%s]", n, e), Build: interleave(e, n)},
			vector.Pass{Name: fmt.Sprint("Deinterleave", suffix, n), Portable: fmt.Sprintf("deinterleave%d[%s]", n, e), Build: deinterleave(e, n)},
		)
	}
	return rows
}

// transposeBlocks takes rows and columns that are multiples of vector.Block.
func transposeBlocks(e vector.Elem) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src, rows, cols := b.Buffer("dst", e), b.Buffer("src", e), b.Int("rows"), b.Int("cols")
		dstStride, srcStride := b.Int("dstStride"), b.Int("srcStride")
		b.For(cols, b.Index(vector.Block), func(c vector.Int) {
			to, from := dst.From(c.Mul(dstStride)), src.From(c)
			b.For(rows, b.Index(vector.Block), func(r vector.Int) {
				b.Transpose(to.From(r), dstStride, from.From(r.Mul(srcStride)), srcStride)
			})
		})
	}
}

func planes(first vector.Buffer, count int, stride vector.Int) []vector.Buffer {
	list := []vector.Buffer{first}
	for len(list) < count {
		list = append(list, list[len(list)-1].From(stride))
	}
	return list
}

func interleave(e vector.Elem, count int) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src, n, stride := b.Buffer("dst", e), b.Buffer("src", e), b.Int("n"), b.Int("stride")
		sources := planes(src, count, stride)
		b.Each(n, func(i vector.Int) {
			var fields []vector.Value
			for _, plane := range sources {
				fields = append(fields, plane.Load(i))
			}
			dst.StoreInterleaved(i, fields...)
		})
	}
}

func deinterleave(e vector.Elem, count int) func(*vector.Builder) {
	return func(b *vector.Builder) {
		dst, src, n, stride := b.Buffer("dst", e), b.Buffer("src", e), b.Int("n"), b.Int("stride")
		targets := planes(dst, count, stride)
		b.Each(n, func(i vector.Int) {
			for k, field := range src.LoadInterleaved(i, count) {
				targets[k].Store(i, field)
			}
		})
	}
}
