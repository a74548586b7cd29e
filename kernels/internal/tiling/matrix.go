package tiling

import (
	"slices"
	"unsafe"

	"github.com/qatkit/qatkit/kernels/internal/tile"
)

// A matrix unit reads the weights of the dense kernels as they are, so each plan chooses between the two, and a block may use both.

const (
	// minMatrixPixels is the fewest at which AMX was measured to win. It lost at one pixel, and on sums of fewer than 64 products.
	minMatrixPixels = 128
	// minTilePixels take a dense kernel as long as a whole tile takes the unit.
	minTilePixels = 10
	// matrixTiles share one configuration of the unit, and their sums stay in the first-level cache.
	matrixTiles     = 4
	matrixSumsBytes = matrixTiles * tile.MatrixRows * 4 * len(noBias)
)

// SuitsMatrix reports whether a matrix unit is the fastest for a dense layout on bytes, at a spatial size that may be unknown.
func (l *Layout) SuitsMatrix(nominal []int) bool {
	axes, err := l.nominalAxes(nominal)
	pixels := 1
	for _, a := range axes {
		pixels *= a.Out
	}
	return err == nil && l.suitsMatrix(&l.phases[0], pixels)
}

func (l *Layout) suitsMatrix(p *phase, pixels int) bool {
	for i, r := range p.reads {
		if first := p.reads[i-i%tile.MatrixSteps]; r.tap != first.tap || int(r.element-first.element) != i%tile.MatrixSteps*l.Family.Depth {
			return false
		}
	}
	return !l.Family.Depthwise && p.steps > 0 && p.steps%tile.MatrixSteps == 0 && pixels >= minMatrixPixels && l.Panels[0].takesMatrix()
}

func (p *Panel) takesMatrix() bool { return p.Kernel.Columns%tile.MatrixColumns == 0 }

// matrixPlan has the rounds of a whole block and those of a shorter last one, by their numbers of pixels.
type matrixPlan struct {
	steps  []int32
	stride int
	rounds map[int][]matrixRound
}

// matrixRound is one call of the unit. Its pixels lead from the rows of the sums, counted as if a panel had the greatest width, to the outputs.
type matrixRound struct {
	tiles  []int32
	pixels []tile.Pixel
}

func newMatrixPlan(pt *part) *matrixPlan {
	if len(pt.pixels) < minTilePixels {
		return nil
	}
	m := &matrixPlan{stride: int(pt.pixels[1].Src - pt.pixels[0].Src), rounds: map[int][]matrixRound{}}
	for steps := range slices.Chunk(pt.steps, tile.MatrixSteps) {
		m.steps = append(m.steps, steps[0])
	}
	var last block
	pt.locate(&last, pt.blocks-1)
	m.rounds[len(pt.pixels)], m.rounds[len(last.pixels)] = m.cut(pt.pixels), m.cut(last.pixels)
	return m
}

// cut covers the first pixels of a block with tiles. A tile runs on through the padding between two rows of the image, whose
// sums are dropped, but never past the last pixel, which may be the end of the input.
func (m *matrixPlan) cut(pixels []tile.Pixel) (rounds []matrixRound) {
	latest := int(pixels[len(pixels)-1].Src) - (tile.MatrixRows-1)*m.stride
	for tiles := 0; len(pixels) > 0 && latest >= 0; tiles++ {
		start := min(int(pixels[0].Src), latest)
		var covered []tile.Pixel
		for row := range tile.MatrixRows {
			if len(pixels) > 0 && int(pixels[0].Src) == start+row*m.stride {
				sums := (tiles%matrixTiles*tile.MatrixRows + row) * 4 * len(noBias)
				covered, pixels = append(covered, tile.Pixel{Src: int32(sums), Dst: pixels[0].Dst}), pixels[1:]
			}
		}
		if len(covered) < minTilePixels {
			break
		}
		if tiles%matrixTiles == 0 {
			rounds = append(rounds, matrixRound{})
		}
		r := &rounds[len(rounds)-1]
		r.tiles, r.pixels = append(r.tiles, int32(start)), append(r.pixels, covered...)
	}
	return rounds
}

// runMatrix does what the worker's call asks on the first pixels of its block, and gives the others.
func (p *Plan) runMatrix(w *worker, panel *Panel, weights []byte) []tile.Pixel {
	unit, m, c, rest := p.packed.Matrix, w.part.matrix, &w.call, w.pixels
	finish := unit.Finish.Kernels[slices.IndexFunc(unit.Finish.Kernels, func(k tile.Kernel) bool { return k.Columns == panel.Kernel.Columns })]
	w.matrix = tile.MatrixCall{
		Src: c.Src, Weights: unsafe.Pointer(&weights[0]), Sums: unsafe.Pointer(&w.scratch[p.sums]),
		Steps: m.steps, Stride: m.stride, Columns: panel.Kernel.Columns,
	}
	c.Src, c.Steps, c.Resume = w.matrix.Sums, nil, true
	for _, r := range m.rounds[len(w.pixels)] {
		w.matrix.Tiles, c.Pixels, rest = r.tiles, r.pixels, rest[len(r.pixels):]
		unit.Run(&w.matrix)
		finish.Run(c)
	}
	c.Src, c.Resume = w.matrix.Src, false
	return rest
}
