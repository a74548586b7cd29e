// Package ans stores a matrix of int8 weights at about their entropy, by range asymmetric numeral systems (Duda, 2013).
//
// Each code is taken to be drawn from a logistic distribution, whose spread is that of its row times that of its column.
// The distributions are fixed, so a file holds no tables. docs/formats.md has the details.
package ans

import (
	"math"
	"sync"

	"github.com/qatkit/qatkit/quant"
)

const (
	// The frequencies of a table add up to total.
	precision = 11
	total     = 1 << precision
	// Class k has a mean magnitude of 2^((k − unitClass)/2).
	classes, unitClass = 32, 16
	// escape stands for a code that is too rare to have a frequency. The code itself is stored apart.
	escape = math.MinInt8
)

// table is the distribution of one class.
type table struct {
	// start and frequency go by the code, as a byte.
	start, frequency [256]uint16
}

// tables holds every class for codes of one width.
type tables struct {
	classes [classes]table
	// slots has, for each class and each remainder of the state: the code, its frequency, and the remainder less its start.
	slots [classes * total]uint32
}

var byWidth [quant.MaxBits + 1]struct {
	once sync.Once
	*tables
}

func tablesFor(bits int) *tables {
	if bits < quant.MinBits || bits > quant.MaxBits {
		bits = quant.MaxBits
	}
	t := &byWidth[bits]
	t.once.Do(func() {
		t.tables = &tables{}
		for class := range t.classes {
			t.classes[class].fill(class, bits, t.slots[class*total:][:total])
		}
	})
	return t.tables
}

// fill rounds each product as written, since every CPU must arrive at the same table.
func (t *table) fill(class, bits int, slots []uint32) {
	mean := math.Sqrt(math.Ldexp(1, class-unitClass))
	ratio := mean / (mean + 1.375 + 6.5/(1+float64(4*mean)))
	lo, hi := max(-1<<(bits-1), escape+1), 1<<(bits-1)-1
	var densities [256]float64
	var sum float64
	for magnitude, power := 0, 1.0; magnitude <= -lo; magnitude, power = magnitude+1, float64(power*ratio) {
		for _, code := range [...]int{-magnitude, magnitude} {
			if code <= hi && densities[uint8(code)] == 0 {
				densities[uint8(code)] = power / float64((1+power)*(1+power))
				sum += densities[uint8(code)]
			}
		}
	}
	// Rounding the running sum leaves no slot over.
	var running float64
	next := 0
	for code := escape; code <= hi; code++ {
		running += densities[uint8(code)]
		end := 1 + int(math.Round(float64(running/sum*(total-1))))
		t.start[uint8(code)], t.frequency[uint8(code)] = uint16(next), uint16(end-next)
		for slot := next; slot < end; slot++ {
			slots[slot] = uint32(uint8(code)) | uint32(end-next)<<8 | uint32(slot-next)<<20
		}
		next = end
	}
}
