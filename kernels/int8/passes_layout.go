package i8

import (
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/pass"
	"github.com/qatkit/qatkit/quant"
)

// Quantize gives the codes of src, by a true division. It returns false if src holds a NaN, whose
// code is out.Lo.
func (p *Passes) Quantize(dst []uint8, src []float32, out quant.Params) (ok bool) {
	pass.CheckLengths(len(dst), len(src))
	p.split(len(dst), pass.Grain, passJob{dst: dst, fa: src, out: out}, func(j *passJob, t pass.Part) {
		j.recordNaN(j.codes.Quantize(j.dst[t.Lo:t.Hi], j.fa[t.Lo:t.Hi], j.out))
	})
	return !p.sawNaN.Swap(false)
}

func (p *Passes) recordNaN(nan int32) {
	if nan != 0 {
		p.sawNaN.Store(true)
	}
}

// QuantizeChannelsLast is Quantize from channels-first floats to channels-last codes.
func (p *Passes) QuantizeChannelsLast(dst []uint8, src []float32, s kernels.Shape, out quant.Params) (ok bool) {
	pass.CheckLengths(s.Elements(), len(dst), len(src))
	if s.Channels == 1 || s.Pixels == 1 {
		return p.Quantize(dst, src, out)
	}
	m := pass.Transposition{Count: s.Batch, Rows: s.Channels, Cols: s.Pixels}
	tiles, grain := m.Tiles()
	p.split(tiles, grain, passJob{dst: dst, fa: src, out: out, matrices: m}, (*passJob).quantizeTiles)
	return !p.sawNaN.Swap(false)
}

func (j *passJob) quantizeTiles(part pass.Part) {
	channels, pixels := j.matrices.Rows, j.matrices.Cols
	for i := part.Lo; i < part.Hi; i++ {
		t := j.matrices.Tile(i)
		dst, src := j.dst[t.Dst:], j.fa[t.Src:]
		if channels == 3 {
			words, _ := pass.Scratch[int32, uint8](part, t.Cols, 0)
			j.recordNaN(j.codes.QuantizePlanes3(words, src, pixels, j.out))
			j.codes.PackTriples(rawbytes.View[int32](dst), words, len(words)/4)
			for i := len(words) &^ 3; i < len(words); i++ {
				dst[3*i], dst[3*i+1], dst[3*i+2] = uint8(words[i]), uint8(words[i]>>8), uint8(words[i]>>16)
			}
			continue
		}
		floats := part.Floats(t.Rows * t.Cols)
		j.floats.Transposer().Rectangle(floats, src, t.Rows, t.Cols, t.Rows, pixels)
		runs, length := contiguousRuns(t.Cols, t.Rows, channels)
		for r := range runs {
			j.recordNaN(j.codes.Quantize(dst[r*channels:][:length], floats[r*length:][:length], j.out))
		}
	}
}

// contiguousRuns joins the pixels of a tile into one run if it holds all their channels.
func contiguousRuns(pixels, width, channels int) (runs, length int) {
	if width == channels {
		return 1, pixels * width
	}
	return pixels, width
}

// Dequantize gives the real values of codes.
func (p *Passes) Dequantize(dst []float32, src []uint8, in quant.Params) {
	pass.CheckLengths(len(dst), len(src))
	p.split(len(dst), pass.Grain, passJob{fa: dst, a: src, pa: in}, func(j *passJob, t pass.Part) {
		j.codes.Dequantize(j.fa[t.Lo:t.Hi], j.a[t.Lo:t.Hi], j.pa)
	})
}

// DequantizeChannelsFirst is Dequantize from channels-last codes to channels-first floats.
func (p *Passes) DequantizeChannelsFirst(dst []float32, src []uint8, s kernels.Shape, in quant.Params) {
	pass.CheckLengths(s.Elements(), len(dst), len(src))
	if s.Channels == 1 || s.Pixels == 1 {
		p.Dequantize(dst, src, in)
		return
	}
	m := pass.Transposition{Count: s.Batch, Rows: s.Pixels, Cols: s.Channels}
	tiles, grain := m.Tiles()
	p.split(tiles, grain, passJob{fa: dst, a: src, pa: in, matrices: m}, (*passJob).dequantizeTiles)
}

func (j *passJob) dequantizeTiles(part pass.Part) {
	pixels, channels := j.matrices.Rows, j.matrices.Cols
	for i := part.Lo; i < part.Hi; i++ {
		t := j.matrices.Tile(i)
		floats := part.Floats(t.Rows * t.Cols)
		runs, length := contiguousRuns(t.Rows, t.Cols, channels)
		for r := range runs {
			j.codes.Dequantize(floats[r*length:][:length], j.a[t.Src+r*channels:][:length], j.pa)
		}
		j.floats.Transposer().Rectangle(j.fa[t.Dst:], floats, t.Rows, t.Cols, pixels, t.Cols)
	}
}

// Transpose turns (batch, rows, cols) into (batch, cols, rows), which changes either layout into the other.
func (p *Passes) Transpose(dst, src []uint8, batch, rows, cols int) {
	m := pass.Transposition{Count: batch, Rows: rows, Cols: cols}
	pass.CheckLengths(m.Elements(), len(dst), len(src))
	tiles, grain := m.Tiles()
	p.split(tiles, grain, passJob{dst: dst, a: src, matrices: m}, func(j *passJob, t pass.Part) {
		j.codes.Transposer().Tiles(t, j.dst, j.a, j.matrices)
	})
}
