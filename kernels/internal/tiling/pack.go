package tiling

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/internal/tile"
	"github.com/qatkit/qatkit/quant"
)

// Spread copies one value per output channel into the slots of the panels. Padding is left alone.
func Spread[T kernels.Number](l *Layout, slots []T, value func(channel int) T) {
	for i := range l.Panels {
		p := &l.Panels[i]
		for position := range p.Kernel.Columns {
			if column := l.Family.SumOrder(p.Kernel, position); column < p.Count {
				slots[p.Slot+position] = value(l.channel(p, column))
			}
		}
	}
}

// SetBias packs a float bias, which may be nil.
func (c *Packed) SetBias(bias []float32) {
	clear(c.Bias)
	for i := 0; bias != nil && i < len(c.phases); i++ {
		Spread(c.Layout, rawbytes.View[float32](c.Bias)[i*c.Slots:], func(channel int) float32 { return bias[channel] + 0 }) // never −0, which CPUs clamp differently
	}
}

// FoldBias packs bias − Σ zero·w, so that kernels need not center their inputs. The bias may be nil. There is a zero
// point for each input channel, or one for all. sums is scratch for one value per output channel. The sums may wrap, as
// the kernels' own do: only the final one has to fit.
func (c *Packed) FoldBias(weights []int8, bias, zeros, sums []int32) {
	inputs, outputs := c.In/c.Groups, c.Out/c.Groups
	if len(zeros) == 1 {
		inputs, outputs = 1, c.Out
	}
	for i := range c.phases {
		clear(sums)
		copy(sums, bias)
		for _, row := range c.phases[i].rows {
			for group := 0; row >= 0 && group*outputs < c.Out; group++ {
				if zero, sums := zeros[group*inputs+int(row)%inputs], sums[group*outputs:][:outputs]; zero != 0 {
					for channel, w := range weights[int(row)*c.Out+group*outputs:][:len(sums)] {
						sums[channel] -= zero * int32(w)
					}
				}
			}
		}
		Spread(c.Layout, rawbytes.View[int32](c.Bias)[i*c.Slots:], func(channel int) int32 { return sums[channel] })
	}
}

// SetBounds packs what tile.ChannelCodes needs, from the codes of each output channel.
func (c *Packed) SetBounds(channels []quant.Params) {
	if c.bounds == nil {
		c.bounds = kernels.Aligned[float32](3 * c.Slots)
	}
	for _, p := range c.Panels {
		width := p.Kernel.Columns
		for position := range width {
			if column := c.Family.SumOrder(p.Kernel, position); column < p.Count {
				out, at := channels[c.channel(&p, column)], c.bounds[3*p.Slot+position:]
				at[0], at[width] = out.Limits()
				at[2*width] = math.Float32frombits(uint32(out.Zero))
			}
		}
	}
}

// eachStep visits every step of every panel, with the place of its weights and the rows that fill
// it. Steps come outermost, so that the source is read once and in order.
func (l *Layout) eachStep(packed []byte, visit func(dst []byte, panel *Panel, rows []int32)) {
	depth := l.Family.Depth
	for i := range l.phases {
		p := &l.phases[i]
		for step := range p.steps {
			for j := range l.Panels {
				panel := &l.Panels[j]
				size := panel.Kernel.Columns * l.Family.StepBytes()
				visit(packed[l.offset(p, panel)+step*size:][:size], panel, p.rows[step*depth:][:depth])
			}
		}
	}
}

// PackFloats packs weights in kernel order into memory that started as zeros.
func (l *Layout) PackFloats(packed []byte, weights []float32) {
	if l.winograd != nil {
		l.transformFloats(rawbytes.View[float32](packed), weights)
		return
	}
	l.eachStep(packed, func(dst []byte, panel *Panel, rows []int32) {
		copy(rawbytes.View[float32](dst), weights[int(rows[0])*l.Out+panel.First:][:panel.Count])
	})
}

// PackCodes packs weights in kernel order into memory that started as zeros.
func (l *Layout) PackCodes(packed []byte, weights []int8) {
	if l.winograd != nil {
		l.transformCodes(packed, weights)
		return
	}
	f, inOrder := l.Family, l.Family.Interleave == 0 && l.pixelsPerVector == 1
	l.eachStep(packed, func(dst []byte, panel *Panel, rows []int32) {
		done := 0
		if f.Element == tile.Words {
			if f.Depth == 2 && inOrder && min(rows[0], rows[1]) >= 0 {
				done = panel.Count
				interleaveWords(rawbytes.View[uint32](dst)[:done], weights[int(rows[0])*l.Out+panel.First:], weights[int(rows[1])*l.Out+panel.First:])
			}
			if done < panel.Count {
				interleave(l, rawbytes.View[int16](dst), weights, panel, rows, 0)
			}
			return
		}
		if (f.Depth == 4 || f.Depth == 8) && inOrder && slices.Min(rows) >= 0 {
			done = panel.Count &^ 7
			row := func(i int) []byte { return rawbytes.View[byte](weights[int(rows[i])*l.Out+panel.First:][:done]) }
			if f.Depth == 4 {
				interleaveFour(dst, row(0), row(1), row(2), row(3))
			} else {
				interleaveEight(dst, &[8][]byte{row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)})
			}
		}
		interleave(l, rawbytes.View[int8](dst), weights, panel, rows, done)
	})
}

// interleave fills one step from the position `from` on.
func interleave[T int8 | int16](l *Layout, dst []T, weights []int8, panel *Panel, rows []int32, from int) {
	for d, row := range rows {
		if row < 0 {
			continue
		}
		src := weights[int(row)*l.Out:]
		for position := from; position < panel.Kernel.Columns; position++ {
			if column := l.Family.Order(panel.Kernel, position); column < panel.Count {
				dst[position*len(rows)+d] = T(src[l.channel(panel, column)])
			}
		}
	}
}

func interleaveWords(dst []uint32, a, b []int8) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = uint32(uint16(a[i])) | uint32(b[i])<<16
	}
}

const evenBytes, evenWords, lowHalf = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff

// swap exchanges the parts of y under the mask with those of x above it.
func swap(x, y, mask uint64, shift int) (uint64, uint64) {
	t := (x>>shift ^ y) & mask
	return x ^ t<<shift, y ^ t
}

// interleaveFour transposes four rows of bytes, eight columns at a time inside 64-bit words.
// Training packs every weight at every step.
func interleaveFour(dst, a, b, c, d []byte) {
	le := binary.LittleEndian
	for i := 0; i+8 <= len(a); i += 8 {
		ab0, ab1 := swap(le.Uint64(a[i:]), le.Uint64(b[i:]), evenBytes, 8)
		cd0, cd1 := swap(le.Uint64(c[i:]), le.Uint64(d[i:]), evenBytes, 8)
		c04, c26 := swap(ab0, cd0, evenWords, 16)
		c15, c37 := swap(ab1, cd1, evenWords, 16)
		c01, c45 := swap(c04, c15, lowHalf, 32)
		c23, c67 := swap(c26, c37, lowHalf, 32)
		out := dst[4*i:][:32]
		le.PutUint64(out, c01)
		le.PutUint64(out[8:], c23)
		le.PutUint64(out[16:], c45)
		le.PutUint64(out[24:], c67)
	}
}

// interleaveEight is interleaveFour for eight rows.
func interleaveEight(dst []byte, rows *[8][]byte) {
	le := binary.LittleEndian
	for i := 0; i+8 <= len(rows[0]); i += 8 {
		var halves [2][4]uint64 // columns c and c+4 of four rows
		for h := range halves {
			four := rows[4*h:][:4]
			ab0, ab1 := swap(le.Uint64(four[0][i:]), le.Uint64(four[1][i:]), evenBytes, 8)
			cd0, cd1 := swap(le.Uint64(four[2][i:]), le.Uint64(four[3][i:]), evenBytes, 8)
			halves[h][0], halves[h][2] = swap(ab0, cd0, evenWords, 16)
			halves[h][1], halves[h][3] = swap(ab1, cd1, evenWords, 16)
		}
		out := dst[8*i:][:64]
		for c := range 4 {
			left, right := swap(halves[0][c], halves[1][c], lowHalf, 32)
			le.PutUint64(out[8*c:], left)
			le.PutUint64(out[8*c+32:], right)
		}
	}
}
