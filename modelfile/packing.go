package modelfile

import (
	"encoding/binary"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// maxPackedBits is the widest code that is packed. Eight such codes fit in a uint32.
const maxPackedBits = 4

// StoredSize gives the bytes that t takes in a file: its elements, scales and zero points.
func StoredSize(t *graph.Tensor) int {
	return elementsSize(t) + graph.F32.Size()*len(t.Scales) + len(t.Zeros)
}

func elementsSize(t *graph.Tensor) int {
	if isPacked(t) {
		return packedSize(graph.Elements(t.Shape), t.Bits)
	}
	return graph.Elements(t.Shape) * t.DType.Size()
}

func isPacked(t *graph.Tensor) bool {
	return t.DType == graph.I8 && t.Bits >= quant.MinBits && t.Bits <= maxPackedBits
}

func packedSize(count, bits int) int { return count/8*bits + (count%8*bits+7)/8 }

// pack lays codes end to end in two's complement, from the lowest bit of the first byte on.
func pack(codes []int8, bits int) ([]uint8, error) {
	size := packedSize(len(codes), bits)
	packed := make([]uint8, size+4) // room to store a whole word at the end
	spare := 8 - bits
	for first := 0; first < len(codes); first += 8 {
		var word uint32
		for i, code := range codes[first:min(first+8, len(codes))] {
			if code<<spare>>spare != code {
				return nil, fmt.Errorf("the code %d does not fit in %d bits", code, bits)
			}
			word |= uint32(uint8(code)<<spare>>spare) << (i * bits)
		}
		binary.LittleEndian.PutUint32(packed[first/8*bits:], word)
	}
	return packed[:size], nil
}

func unpack(packed []uint8, count, bits int) []int8 {
	// A table turns the bits of two codes into their two bytes.
	var pairs [1 << (2 * maxPackedBits)][2]int8
	spare := 8 - bits
	for i := range pairs {
		pairs[i] = [2]int8{int8(i) << spare >> spare, int8(i>>bits) << spare >> spare}
	}
	groups, step := (count-1)/8+1, uint(2*bits)&15
	codes := make([]int8, 8*groups)
	for g := range groups {
		rest := packed[g*bits:]
		if len(rest) < 4 {
			rest = append(make([]uint8, 0, 4), rest...)[:4]
		}
		word, group := binary.LittleEndian.Uint32(rest), codes[8*g:][:8]
		for i := 0; i < 8; i += 2 {
			*(*[2]int8)(group[i:]) = pairs[uint8(word)]
			word >>= step
		}
	}
	return codes[:count:count]
}
