package f32

import (
	"math"
	"unsafe"

	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32/internal/tiles"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/kernels/internal/tiling"
	"github.com/qatkit/qatkit/kernels/pass"
)

// Strides gives the distances, in floats, between the rows of a matrix and between its columns.
type Strides struct{ Row, Column int }

// Product multiplies two matrices that both change from run to run, on the tiles of a linear layer. Each sum is a
// chain of fused multiply-adds from 0, in order. It checks no bounds.
type Product struct {
	panels     []tiling.Panel
	pixels     []tile.Pixel
	steps      []int32
	right      Strides
	transposer pass.Transposer[float32]
	// Packed is the number of floats that Pack writes.
	Packed int
}

// ProductCall is the memory that one thread needs for products.
type ProductCall struct {
	call tile.Call
	_    [64]byte
}

var noBias [64]float32

// NewProduct plans for up to so many rows at a time, which must span less than 2 GB. One of the right matrix's strides must be 1.
func NewProduct(isa kernels.ISA, rows, depth, width int, left, right Strides, resultRow int) *Product {
	family := tiles.Sets[isa].Dense
	if isa == kernels.Generic {
		family = tiles.Fused[false]
	}
	layout, _ := tiling.NewLayout(kernels.Conv{In: 1, Out: width, Groups: 1}, family, 1) // which only a transposed one can fail
	p := &Product{panels: layout.Panels, right: right, transposer: pass.FloatsFor(isa).Transposer(), Packed: depth * layout.Slots}
	for row := range rows {
		p.pixels = append(p.pixels, tile.Pixel{Src: int32(4 * row * left.Row), Dst: int32(4 * row * resultRow)})
	}
	for k := range depth {
		p.steps = append(p.steps, int32(4*k*left.Column))
	}
	return p
}

// Pack lays the right matrix out for Multiply.
func (p *Product) Pack(packed, right []float32) {
	depth := len(p.steps)
	for _, panel := range p.panels {
		columns := panel.Kernel.Columns
		dst, src := packed[panel.Slot*depth:][:columns*depth], right[panel.First*p.right.Column:]
		if panel.Count < columns { // or what lay there might be slow to multiply
			clear(dst)
		}
		if p.right.Column != 1 {
			p.transposer.Rectangle(dst, src, panel.Count, depth, columns, p.right.Column)
			continue
		}
		for k := range depth {
			copy(dst[k*columns:][:panel.Count], src[k*p.right.Row:])
		}
	}
}

// Multiply computes the first rows of the product.
func (p *Product) Multiply(on *ProductCall, dst, left, packed []float32, rows int) {
	c := &on.call
	c.Src, c.Bias, c.Pixels, c.Steps = unsafe.Pointer(&left[0]), unsafe.Pointer(&noBias), p.pixels[:rows], p.steps
	c.Mode, c.Lo, c.Hi = tile.Store, float32(math.Inf(-1)), float32(math.Inf(1))
	for _, panel := range p.panels {
		c.Dst, c.Weights, c.Columns = unsafe.Pointer(&dst[panel.First]), unsafe.Pointer(&packed[panel.Slot*len(p.steps)]), panel.Count
		c.Ahead = uintptr(c.Weights)
		panel.Kernel.Run(c)
	}
	c.Src, c.Dst = nil, nil // which may be the caller's memory
}
