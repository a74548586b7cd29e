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
	// The columns take turns on several states, so that decoding one code need not wait for the last. Each state costs
	// three bytes, so a matrix of fewer than largeMatrix codes has few.
	fewLanes, manyLanes, largeMatrix = 2, 32, 1 << 15
	// A state stays at or above least, by taking in 16 bits at a time.
	least = 1 << 16
)

// firstStates gives those with which coding starts, and so decoding ends.
func firstStates(codes int) []uint32 {
	if codes < largeMatrix {
		return slices.Repeat([]uint32{least}, fewLanes)
	}
	return slices.Repeat([]uint32{least}, manyLanes)
}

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
	states := firstStates(len(codes))
	mask := len(states) - 1
	// The decoder goes forward, so this goes backward, and so do its bytes.
	reversed, escaped := make([]byte, 0, len(codes)), []byte{}
	for row, class := range slices.Backward(m.Rows) {
		for column, code := range slices.Backward(codes[row*len(m.Columns):][:len(m.Columns)]) {
			table, x := &t.classes[(class+m.Columns[column])%classes], states[column&mask]
			if table.frequency[uint8(code)] == 0 || code == escape {
				code, escaped = escape, append(escaped, byte(code))
			}
			frequency := uint32(table.frequency[uint8(code)])
			if x>>(32-precision) >= frequency {
				reversed, x = append(reversed, byte(x>>8), byte(x)), x>>16
			}
			states[column&mask] = x/frequency<<precision + x%frequency + uint32(table.start[uint8(code)])
		}
	}
	for _, x := range slices.Backward(states) {
		reversed = binary.BigEndian.AppendUint32(reversed, x)
	}
	slices.Reverse(reversed)
	m.Stream = slices.Concat(reversed, escaped)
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
	d := decoder{slots: &tablesFor(bits).slots, states: firstStates(len(dst))}
	if d.at = 4 * len(d.states); len(m.Stream) < d.at {
		return errStream
	}
	for lane := range d.states {
		d.states[lane] = binary.LittleEndian.Uint32(m.Stream[4*lane:])
	}
	// With room for all that a row can take in, the inner loop need not look for the end.
	d.stream = append(slices.Clip(m.Stream), make([]byte, 2*len(m.Columns)+len(window{}))...)
	for row, class := range m.Rows {
		if d.row(dst[row*len(m.Columns):][:len(m.Columns)], m.Columns, class); d.at > len(m.Stream) {
			return errStream
		}
	}
	escaped := m.Stream[d.at:]
	for rest := rawbytes.View[byte](dst); ; escaped = escaped[:len(escaped)-1] {
		at := bytes.IndexByte(rest, -escape)
		if at < 0 && len(escaped) == 0 && slices.Equal(d.states, firstStates(len(dst))) {
			return nil
		} else if at < 0 || len(escaped) == 0 {
			return errStream
		}
		rest[at], rest = escaped[len(escaped)-1], rest[at+1:]
	}
}

type decoder struct {
	slots  *[classes * total]uint32
	states []uint32
	stream []byte
	at     int
}

func (d *decoder) row(dst []int8, columns []uint8, class uint8) {
	for first := 0; first < len(dst); first += len(d.states) {
		states := d.states[:min(len(d.states), len(dst)-first)]
		pop(dst[first:], states, columns[first:], class, d.slots)
		d.at += refill(states, (*window)(d.stream[d.at:]))
	}
}

// pop takes a code off each state. Inlined, its loop and that of refill would run out of registers, and take twice as long.
//
//go:noinline
func pop(codes []int8, states []uint32, columns []uint8, class uint8, slots *[classes * total]uint32) {
	codes, columns, _ = codes[:len(states)], columns[:len(states)], slots[0]
	for i, x := range states {
		slot := slots[(uint32(class)+uint32(columns[i]))%classes*total+x%total]
		codes[i], states[i] = int8(slot), slot>>8&0xfff*(x>>precision)+slot>>20
	}
}

// window is the part of the stream that one refill can reach.
type window [2*manyLanes + 1]byte

// refill gives the bytes that it takes. It has no branch, which would be mispredicted for every third code.
//
//go:noinline
func refill(states []uint32, words *window) int {
	at, _ := uint32(0), words[0]
	for i, x := range states {
		refilled := x<<16 | uint32(words[at%(2*manyLanes)]) | uint32(words[at%(2*manyLanes)+1])<<8
		if x >= least {
			refilled = x
		}
		states[i], at = refilled, at+uint32((uint64(x)-least)>>62&2)
	}
	return int(at)
}
