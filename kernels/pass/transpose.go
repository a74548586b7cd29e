package pass

import (
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
)

const (
	// block is the side of the squares that a transposing kernel moves.
	block = 8
	// tileSide is the side of the tiles that a matrix is cut into: a tile of floats and its
	// transpose fit the first-level cache together.
	tileSide = 64
	tileArea = tileSide * tileSide
)

// Transposition is a batch of matrices, each stored by rows.
type Transposition struct{ Count, Rows, Cols int }

// Tile is a rectangle of one matrix. It starts at Src, and at Dst in the transposed batch.
type Tile struct{ Dst, Src, Rows, Cols int }

// Elements gives the number of values in the batch.
func (m Transposition) Elements() int { return m.Count * m.Rows * m.Cols }

// tileSize stretches a tile along a matrix that is narrow the other way.
func (m Transposition) tileSize() (rows, cols int) {
	along := func(across int) int { return tileArea / min(max(across, 1), tileSide) / tileSide * tileSide }
	return along(m.Cols), along(m.Rows)
}

// Tiles gives the number of tiles, and how many of them make a task.
func (m Transposition) Tiles() (total, grain int) {
	rows, cols := m.tileSize()
	area := min(rows, m.Rows) * min(cols, m.Cols)
	return m.Count * ceilDiv(m.Rows, rows) * ceilDiv(m.Cols, cols), Grain / max(area, 1)
}

// Tile gives the tile with that index.
func (m Transposition) Tile(i int) Tile {
	rows, cols := m.tileSize()
	down, across := ceilDiv(m.Rows, rows), ceilDiv(m.Cols, cols)
	start, row, col := i/(down*across)*m.Rows*m.Cols, i/across%down*rows, i%across*cols
	return Tile{start + col*m.Rows + row, start + row*m.Cols + col, min(rows, m.Rows-row), min(cols, m.Cols-col)}
}

// Transposer is the kernels that transpose one type of element.
type Transposer[T kernels.Number] struct {
	blocks func(dst, src []T, rows, cols, dstStride, srcStride int)
	// These take matrices of 2, 3 and 4 rows or columns.
	interleave, deinterleave [3]func(dst, src []T, n, stride int)
}

// Transposer gives the kernels that transpose codes.
func (k *Codes) Transposer() Transposer[uint8] {
	type kernel = func(dst, src []uint8, n, stride int)
	return Transposer[uint8]{
		k.TransposeCodes,
		[...]kernel{k.InterleaveCodes2, k.InterleaveCodes3, k.InterleaveCodes4},
		[...]kernel{k.DeinterleaveCodes2, k.DeinterleaveCodes3, k.DeinterleaveCodes4},
	}
}

// Transposer gives the kernels that transpose floats.
func (k *Floats) Transposer() Transposer[float32] {
	type kernel = func(dst, src []float32, n, stride int)
	return Transposer[float32]{
		k.TransposeFloats,
		[...]kernel{k.InterleaveFloats2, k.InterleaveFloats3, k.InterleaveFloats4},
		[...]kernel{k.DeinterleaveFloats2, k.DeinterleaveFloats3, k.DeinterleaveFloats4},
	}
}

// RectangleFor gives Transposer.Rectangle for floats or for codes, on buffers that are given as bytes.
func RectangleFor(isa kernels.ISA, floats bool) func(dst, src []byte, rows, cols, dstStride, srcStride int) {
	if floats {
		return FloatsFor(isa).Transposer().onBytes
	}
	return CodesFor(isa).Transposer().onBytes
}

func (k Transposer[T]) onBytes(dst, src []byte, rows, cols, dstStride, srcStride int) {
	k.Rectangle(rawbytes.View[T](dst), rawbytes.View[T](src), rows, cols, dstStride, srcStride)
}

// Tiles transposes a part of the tiles of m.
func (k Transposer[T]) Tiles(p Part, dst, src []T, m Transposition) {
	for i := p.Lo; i < p.Hi; i++ {
		t := m.Tile(i)
		k.Rectangle(dst[t.Dst:], src[t.Src:], t.Rows, t.Cols, m.Rows, m.Cols)
	}
}

// Rectangle sets dst[c·dstStride + r] to src[r·srcStride + c].
func (k Transposer[T]) Rectangle(dst, src []T, rows, cols, dstStride, srcStride int) {
	switch {
	case rows == 1 && dstStride == 1 || cols == 1 && srcStride == 1:
		copy(dst, src[:rows*cols])
	case rows == dstStride && rows-2 < len(k.interleave):
		k.interleave[rows-2](dst, src, cols, srcStride)
	case cols == srcStride && cols-2 < len(k.deinterleave):
		k.deinterleave[cols-2](dst, src, rows, dstStride)
	case rows < block || cols < block:
		transpose(dst, src, rows, cols, dstStride, srcStride)
	default:
		for _, r := range blockRuns(rows) {
			for _, c := range blockRuns(cols) {
				if r.length > 0 && c.length > 0 {
					k.blocks(dst[c.first*dstStride+r.first:], src[r.first*srcStride+c.first:], r.length, c.length, dstStride, srcStride)
				}
			}
		}
	}
}

// TransposesInVectors reports whether Rectangle has a vector kernel for these arguments.
func TransposesInVectors(rows, cols, dstStride, srcStride int) bool {
	const mostInterleaved = 4
	return (rows >= block || rows == dstStride && rows <= mostInterleaved) && (cols >= block || cols == srcStride && cols <= mostInterleaved)
}

type run struct{ first, length int }

// blockRuns covers n with whole blocks. The last may overlap the one before.
func blockRuns(n int) [2]run {
	return [...]run{{0, n / block * block}, {n - block, min(n%block, 1) * block}}
}

func transpose[T kernels.Number](dst, src []T, rows, cols, dstStride, srcStride int) {
	for r := range rows {
		for c, x := range src[r*srcStride:][:cols] {
			dst[c*dstStride+r] = x
		}
	}
}

func interleave2[T kernels.Number](dst, src []T, n, stride int) { transpose(dst, src, 2, n, 2, stride) }
func interleave3[T kernels.Number](dst, src []T, n, stride int) { transpose(dst, src, 3, n, 3, stride) }
func interleave4[T kernels.Number](dst, src []T, n, stride int) { transpose(dst, src, 4, n, 4, stride) }

func deinterleave2[T kernels.Number](dst, src []T, n, stride int) {
	transpose(dst, src, n, 2, stride, 2)
}
func deinterleave3[T kernels.Number](dst, src []T, n, stride int) {
	transpose(dst, src, n, 3, stride, 3)
}
func deinterleave4[T kernels.Number](dst, src []T, n, stride int) {
	transpose(dst, src, n, 4, stride, 4)
}
