package ans

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/internal/rawbytes"
)

const (
	// The codes of a row take turns on lanes states, so that decoding one need not wait for the last.
	lanes = 4
	// A state stays at or above least, by taking in 16 bits at a time.
	least = 1 << 16
)

// Matrix is the coded form of weights.
type Matrix struct {
	// The class of a code is that of its row plus that of its column, modulo the number of classes.
	Rows, Columns []uint8
	// Stream holds the states, the words that they take in, and then the escaped codes from last to first.
	Stream []byte
}

// Encode takes codes of a width, row after row. Those that do not fit it only take more room.
func Encode(codes []int8, rows, bits int) Matrix {
	m, t := classify(codes, rows), tablesFor(bits)
	states := [lanes]uint32{least, least, least, least}
	// The decoder goes forward, so this goes backward, and so do its bytes.
	reversed, escaped := make([]byte, 0, len(codes)), []byte{}
	for row, class := range slices.Backward(m.Rows) {
		for column, code := range slices.Backward(codes[row*len(m.Columns):][:len(m.Columns)]) {
			table, x := &t.classes[(class+m.Columns[column])%classes], states[column%lanes]
			if table.frequency[uint8(code)] == 0 || code == escape {
				code, escaped = escape, append(escaped, byte(code))
			}
			frequency := uint32(table.frequency[uint8(code)])
			if x>>(32-precision) >= frequency {
				reversed, x = append(reversed, byte(x>>8), byte(x)), x>>16
			}
			states[column%lanes] = x/frequency<<precision + x%frequency + uint32(table.start[uint8(code)])
		}
	}
	for _, x := range slices.Backward(states[:]) {
		reversed = binary.BigEndian.AppendUint32(reversed, x)
	}
	slices.Reverse(reversed)
	m.Stream = append(reversed, escaped...)
	return m
}

// prior is how many average codes each row and column is taken to have besides its own. It pulls the classes of short
// ones together, which then cost less to store.
const prior = 8

// classify measures the columns, and then the rows against them.
func classify(codes []int8, rows int) Matrix {
	columns := len(codes) / rows
	m := Matrix{Rows: make([]uint8, rows), Columns: make([]uint8, columns)}
	rowSums, columnSums, sum := make([]int64, rows), make([]int64, columns), int64(1)
	for row := range rows {
		for column, code := range codes[row*columns:][:columns] {
			magnitude := max(int64(code), -int64(code))
			rowSums[row], columnSums[column] = rowSums[row]+magnitude, columnSums[column]+magnitude
		}
		sum += rowSums[row]
	}
	mean := float64(sum) / float64(len(codes))
	halfOctaves := func(x float64) int {
		_, exponent := math.Frexp(x * x * math.Sqrt2)
		return exponent - 1
	}
	offsets := make([]int, columns)
	for column, own := range columnSums {
		offsets[column] = min(max(halfOctaves((float64(own)/mean+prior)/float64(rows+prior)), -classes/4), classes/4)
		m.Columns[column] = uint8(offsets[column]) % classes
	}
	lowest, highest := -slices.Min(offsets), classes-1-slices.Max(offsets)
	for row, own := range rowSums {
		m.Rows[row] = uint8(min(max(unitClass+halfOctaves((float64(own)/mean+prior)/float64(columns+prior)*mean), lowest), highest))
	}
	return m
}

var errStream = errors.New("its coded weights do not fit their shape")

// Decode fills dst, which has a place for each row and column.
func (m Matrix) Decode(dst []int8, bits int) error {
	if len(m.Stream) < 4*lanes {
		return errStream
	}
	d := decoder{slots: &tablesFor(bits).slots, at: 4 * lanes}
	for lane := range d.states {
		d.states[lane] = binary.LittleEndian.Uint32(m.Stream[4*lane:])
	}
	// With room for all that a row can take in, the inner loop need not look for the end.
	d.stream = append(slices.Clip(m.Stream), make([]byte, 2*len(m.Columns)+8)...)
	for row, class := range m.Rows {
		if d.row(dst[row*len(m.Columns):][:len(m.Columns)], m.Columns, class); d.at > len(m.Stream) {
			return errStream
		}
	}
	escaped := m.Stream[d.at:]
	for rest := rawbytes.View[byte](dst); ; escaped = escaped[:len(escaped)-1] {
		at := bytes.IndexByte(rest, -escape)
		if at < 0 && len(escaped) == 0 && d.states == [lanes]uint32{least, least, least, least} {
			return nil
		} else if at < 0 || len(escaped) == 0 {
			return errStream
		}
		rest[at], rest = escaped[len(escaped)-1], rest[at+1:]
	}
}

type decoder struct {
	slots  *[classes * total]uint32
	states [lanes]uint32
	stream []byte
	at     int
}

func (d *decoder) row(dst []int8, columns []uint8, class uint8) {
	x0, x1, x2, x3, slots, at, i := d.states[0], d.states[1], d.states[2], d.states[3], d.slots, d.at, 0
	for ; i+lanes <= len(dst); i += lanes {
		codes, offsets, words := dst[i:i+lanes:i+lanes], columns[i:i+lanes:i+lanes], binary.LittleEndian.Uint64(d.stream[at:])
		var taken uint
		codes[0], x0 = pop(slots, class+offsets[0], x0)
		codes[1], x1 = pop(slots, class+offsets[1], x1)
		codes[2], x2 = pop(slots, class+offsets[2], x2)
		codes[3], x3 = pop(slots, class+offsets[3], x3)
		x0, taken = refill(x0, words, taken)
		x1, taken = refill(x1, words, taken)
		x2, taken = refill(x2, words, taken)
		x3, taken = refill(x3, words, taken)
		at += int(taken / 8)
	}
	for d.states = [lanes]uint32{x0, x1, x2, x3}; i < len(dst); i++ {
		var taken uint
		x := &d.states[i%lanes]
		dst[i], *x = pop(slots, class+columns[i], *x)
		*x, taken = refill(*x, binary.LittleEndian.Uint64(d.stream[at:]), 0)
		at += int(taken / 8)
	}
	d.at = at
}

func pop(slots *[classes * total]uint32, class uint8, x uint32) (int8, uint32) {
	slot := slots[uint32(class)%classes*total+x%total]
	return int8(slot), slot>>8&0xfff*(x>>precision) + slot>>20
}

// refill has no branch, which would be mispredicted for every third code.
func refill(x uint32, words uint64, taken uint) (uint32, uint) {
	low := uint32(int64(uint64(x)-least) >> 63)
	return x<<(low&16) | uint32(uint16(words>>(taken&63)))&low, taken + uint(low&16)
}
