package main

import "slices"

// zips interleave the low halves of two vectors, and the high halves.
var zips = []string{"zip1", "zip2"}

// weightVectors gives the number of vectors that the weights of one step fill.
func (k *kernel) weightVectors() int { return k.columns() * k.depth * k.element.size() / vectorBytes }

// splitSpare gives vectors for the inputs of a step and for its weights.
func (k *kernel) splitSpare() (x, w []int) {
	at := len(k.spare) - k.weightVectors()
	return k.spare[:at], k.spare[at:]
}

func (k *kernel) nextOffset() { k.Go("MOVWU.P 4(%s), %s", step, offsets[0]) }

func (k *kernel) passWeights() { k.Go("ADD $%d, %s", k.weightVectors()*vectorBytes, weights) }

// byLane is the dense step that loads 32 bits of each row, and multiplies all columns by their lanes.
// A row is loaded as soon as a register is free, for the cores that run in order.
func (k *kernel) byLane(height int) {
	x, w := k.splitSpare()
	lanes := len(k.product)
	k.nextOffset()
	if k.element == words {
		// This deinterleaves the two weights of each column: a vector has eight columns for one lane.
		for pair := range slices.Chunk(w, 2) {
			k.Word("ld2 {vD.8h, vE.8h}, [xN], #32", pair[0], pair[1], int(weights))
		}
	} else {
		k.LoadAll(w, weights, 0)
		k.passWeights()
	}
	load := func(row int) {
		if row < height {
			k.LoadIndexed(4, x[row%len(x)], sources[row], offsets[0])
		}
	}
	for row := range x {
		load(row)
	}
	// Rows go in twos, which keeps the products of one accumulator apart.
	for rows := range slices.Chunk(span(0, height), 2) {
		for lane := range lanes {
			for _, row := range rows {
				for v, sum := range k.sums[row] {
					k.Word(k.product[v%lanes], sum, w[v-v%lanes+lane], x[row%len(x)], lane)
				}
			}
		}
		for _, row := range rows {
			load(row + len(x))
		}
	}
}

// byPairs is the dense step that repeats two bytes of a row across a vector, and sums in 16 bits.
func (k *kernel) byPairs(height int) {
	x, w := k.splitSpare()
	k.nextOffset()
	k.LoadAll(w, weights, 0)
	k.passWeights()
	for row := range height {
		k.Go("ADD %s, %s, %s", offsets[0], sources[row], scratch)
		k.Word("ld1r {vD.8h}, [xN]", x[row], int(scratch))
	}
	for row := range height {
		for v, sum := range k.sums[row] {
			k.Word(k.product[v%2], sum, x[row], w[v/2])
		}
	}
}

// widenSums adds the two short sums of each column, and the bias.
func (k *kernel) widenSums() {
	bias := k.loadBias()
	for _, sums := range k.sums {
		for v, sum := range sums {
			k.Word("saddlp vD.4s, vN.8h", sum, sum)
			k.Lanes("add", "4s", sum, sum, bias[v])
		}
	}
}

// byMatrix is the dense step that multiplies 8 bytes of two rows by those of two columns. Until
// unzipRows, the accumulators of an even row hold the first two of every four columns, for that row and
// the next, and those of an odd row the last two.
func (k *kernel) byMatrix(height int) {
	pairs := (height + 1) / 2
	x, free := k.spare[:pairs], k.spare[k.rows/2:][:4]
	k.nextOffset()
	for pair := range pairs {
		k.LoadIndexed(8, x[pair], sources[2*pair], offsets[0])
		if 2*pair+1 < height {
			k.LoadIndexed(8, free[pair], sources[2*pair+1], offsets[0])
			k.Lanes("zip1", "2d", x[pair], x[pair], free[pair])
		}
	}
	for v := range k.vectors {
		halves := free[v%2*2:][:2]
		k.LoadAll(halves, weights, 2*v*vectorBytes)
		for half, w := range halves {
			for pair := range pairs {
				k.Word(k.product[0], k.sums[2*pair+half][v], x[pair], w)
			}
		}
	}
	k.passWeights()
}

// unzipRows turns the accumulators of byMatrix into plain rows, which end up in other registers.
func (k *kernel) unzipRows() {
	for rows := range slices.Chunk(k.sums, 2) {
		for v := range k.vectors {
			rows[0][v], rows[1][v] = k.zip("2d", rows[0][v], rows[1][v], &k.spare[0])
		}
	}
}

// zip interleaves a and b. It takes the free vector and leaves a in its place.
func (k *kernel) zip(arrangement string, a, b int, free *int) (low, high int) {
	low, *free = *free, a
	k.Lanes("zip1", arrangement, low, a, b)
	k.Lanes("zip2", arrangement, b, a, b)
	return low, b
}

// byColumn is the depthwise step that takes one tap.
func (k *kernel) byColumn(height int) {
	x, w := k.splitSpare()
	k.nextOffset()
	k.LoadAll(w, weights, 0)
	k.passWeights()
	for i := 1; i < len(w); i++ {
		k.Go("ADD $%d, %s, %s", i*vectorBytes, offsets[0], offsets[i])
	}
	// Vector n of the step is part n%len(w) of row n/len(w).
	count := height * len(w)
	load := func(n int) {
		if n < count {
			k.LoadIndexed(vectorBytes, x[n%len(x)], sources[n/len(w)], offsets[n%len(w)])
		}
	}
	for n := range x {
		load(n)
	}
	for n := range count {
		row, part := n/len(w), n%len(w)
		for half, product := range k.product {
			k.Word(product, k.sums[row][part*len(k.product)+half], x[n%len(x)], w[part])
		}
		load(n + len(x))
	}
}

// byTaps is the depthwise step that interleaves four taps, so that one dot product takes them all.
func (k *kernel) byTaps(height int) {
	x, w := k.splitSpare()
	for pair := range slices.Chunk(offsets, 2) {
		k.Go("LDPW.P 8(%s), (%s, %s)", step, pair[0], pair[1])
	}
	k.LoadAll(w, weights, 0)
	k.passWeights()
	for row := range height {
		taps, free := x[row%2*5:][:4], x[row%2*5+4]
		for i, tap := range taps {
			k.LoadIndexed(k.columns(), tap, sources[row], offsets[i])
		}
		for v, inputs := range k.interleave(taps, free) {
			k.Word(k.product[0], k.sums[row][v], inputs, w[v])
		}
	}
}

// interleave gives vectors whose 32-bit lanes each hold one channel of four taps.
func (k *kernel) interleave(taps []int, free int) []int {
	ab, cd := []int{taps[0], taps[1]}, []int{taps[2], taps[3]}
	for _, pair := range [][]int{ab, cd} {
		if k.columns() == vectorBytes {
			pair[0], pair[1] = k.zip("16b", pair[0], pair[1], &free)
		} else {
			k.Lanes("zip1", "16b", pair[0], pair[0], pair[1])
		}
	}
	var vectors []int
	for v := 0; v < k.vectors; v += 2 {
		low, high := k.zip("8h", ab[v/2], cd[v/2], &free)
		vectors = append(vectors, low, high)
	}
	return vectors
}
