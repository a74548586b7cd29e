package tiles

import "fmt"

// Transform is one of the four functions of a tile.Winograd.
type Transform struct {
	Symbol string
	Size   int
	Floats bool
	// Input is set for Bᵀ, and not for Aᵀ. In integers the first pass Widens codes to words, and the
	// last Divides by the factor that the weights carry.
	Input, Widens, Divides bool
}

// Winograd declares a tile.Winograd, but for its products, and gives the functions to assemble.
func (p *Package) Winograd(size int, set string) (transforms []Transform) {
	name := Name(fmt.Sprint("winograd", size), p.Floats, set)
	p.Declare("var %s = tile.Winograd{\nSize: %d,", name, size)
	for i, field := range []string{"InputDown", "InputAlong", "OutputDown", "OutputAlong"} {
		p.Declare("%s: %s%[1]s,", field, name)
		transforms = append(transforms, Transform{name + field, size, p.Floats, i < 2, i == 0 && !p.Floats, i == 3 && !p.Floats})
	}
	p.Declare("}\n")
	for _, t := range transforms {
		p.Function(t.Symbol, "t *Transform")
	}
	return transforms
}

// Apply multiplies vectors by the matrix of t. Shifted gives a·2^bits.
//
// The rows of Bᵀ sum to at most 10 in magnitude, so two passes over codes fit words. The last product
// of F(4, 3) is doubled here, since weights that carried that factor too would not.
func Apply[V any](t Transform, v []V, plus, minus func(a, b V) V, shifted func(a V, bits int) V) []V {
	switch {
	case t.Input && t.Size == 2:
		return []V{minus(v[0], v[2]), plus(v[1], v[2]), minus(v[2], v[1]), minus(v[1], v[3])}
	case t.Input:
		farEven, farOdd := minus(v[4], shifted(v[2], 2)), minus(v[3], shifted(v[1], 2))
		even, odd := minus(v[4], v[2]), minus(v[3], v[1])
		twice := plus(odd, odd)
		return []V{
			plus(shifted(minus(v[0], v[2]), 2), even), plus(farEven, farOdd), minus(farEven, farOdd),
			plus(even, twice), minus(even, twice), minus(minus(v[5], v[3]), shifted(odd, 2)),
		}
	}
	even, odd := plus(v[1], v[2]), minus(v[1], v[2])
	if t.Size == 2 {
		return []V{plus(v[0], even), minus(odd, v[3])}
	}
	farEven, farOdd := plus(v[3], v[4]), minus(v[3], v[4])
	return []V{
		plus(plus(v[0], even), farEven), plus(odd, plus(farOdd, farOdd)),
		plus(even, shifted(farEven, 2)), plus(plus(odd, shifted(farOdd, 3)), plus(v[5], v[5])),
	}
}
