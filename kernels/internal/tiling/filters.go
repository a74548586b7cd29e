package tiling

import "unsafe"

// filters holds Winograd's matrix G for each size of tile, times filterScales.
var (
	filters = map[int][][3]int{
		2: {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}},
		4: {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 12}},
	}
	filterScales = map[int]float32{2: 2, 4: 24}
	// oneAxisFactors replace the factor of the second axis, so that integer weights carry the power of two that kernels
	// expect.
	oneAxisFactors = map[int]uint64{2: 2, 4: 8}
	// inverses undo, modulo 2^32, the factor of 3 that each axis of F(4, 3) leaves.
	inverses = map[int]uint32{1: 0xaaaa_aaab, 2: 0x38e3_8e39}
)

func (l *Layout) transformFloats(packed, weights []float32) {
	factor := func(g int) float32 { return float32(g) / filterScales[l.winograd.Size] }
	transformFilters(l, packed, factor, 1, func(dst []float32, row int, p *Panel) {
		clear(dst[copy(dst, weights[row*l.Out+p.First:][:p.Count]):])
	})
}

// transformCodes works on four int16 in a uint64: two columns of a step. A negative one borrows from the next, which is
// harmless in a linear map and is undone at the end.
func (l *Layout) transformCodes(packed []byte, weights []int8) {
	fours := unsafe.Slice((*uint64)(unsafe.Pointer(&packed[0])), len(packed)/8)
	transformFilters(l, fours, func(g int) uint64 { return uint64(g) }, oneAxisFactors[l.winograd.Size], func(dst []uint64, row int, p *Panel) {
		first, second := weights[row*l.Out+p.First:][:p.Count], weights[(row+1)*l.Out+p.First:][:p.Count]
		for i := range dst {
			var four uint64
			if 2*i+1 < len(first) {
				four = uint64(first[2*i+1])<<32 + uint64(second[2*i+1])<<48
			}
			if 2*i < len(first) {
				four += uint64(first[2*i]) + uint64(second[2*i])<<16
			}
			dst[i] = four
		}
	})
	const signs = 0x8000_8000_8000_8000
	for i, four := range fours {
		fours[i] = (four + signs) ^ signs
	}
}

// transformFilters packs G·g·Gᵀ for every 3×3 filter g, or oneAxis·g·Gᵀ for every row of three: by panel, by position,
// and then by step. gather gives the step of a panel that starts at a row of the weights.
func transformFilters[T uint64 | float32](l *Layout, packed []T, factor func(int) T, oneAxis T, gather func(dst []T, row int, p *Panel)) {
	var matrix [][3]T
	for _, row := range filters[l.winograd.Size] {
		matrix = append(matrix, [3]T{factor(row[0]), factor(row[1]), factor(row[2])})
	}
	depth, length, count, downs := l.Family.Depth, l.sumLength(), l.winograd.taps(), matrix
	if l.winograd.axes == 1 {
		downs = [][3]T{{oneAxis}}
	}
	for i := range l.Panels {
		p := &l.Panels[i]
		width := p.Kernel.Columns / depth
		run := width * winogradChannels / depth          // the steps that are transformed together
		taps, half := make([]T, 9*run), make([]T, 3*run) // g, and one row of G·g
		for k := 0; k < length; k += winogradChannels {
			for tap := range count {
				row := (k/l.In*count+tap)*l.In + k%l.In
				for step := range winogradChannels / depth {
					gather(taps[tap*run+step*width:][:width], row+step*depth, p)
				}
			}
			at := p.Slot/depth*l.steps + k/depth*width
			for _, down := range downs {
				combine(half, down, taps)
				for _, along := range matrix {
					combine(packed[at:][:run], along, half)
					at += length / depth * width
				}
			}
		}
	}
}

// combine weighs the three parts of src. Inlined, it would run out of registers.
//
//go:noinline
func combine[T uint64 | float32](dst []T, by [3]T, src []T) {
	n, x, y, z := len(dst), by[0], by[1], by[2]
	a, b, c := src[:n], src[n:][:n], src[2*n:][:n]
	for i := range dst {
		dst[i] = x*a[i] + y*b[i] + z*c[i]
	}
}
