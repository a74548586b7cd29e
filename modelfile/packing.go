package modelfile

import (
	"encoding/binary"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// maxPackedBits is the widest code that format versions 1 and 2 packed. Eight such codes fit in a uint32.
const maxPackedBits = 4

func packedSize(count, bits int) int { return count/8*bits + (count%8*bits+7)/8 }

// unpack reads codes that lie end to end in two's complement, from the lowest bit of the first byte on.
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

func unpackedTensor(a array, r *tensorRecord) (*graph.Tensor, error) {
	t := &graph.Tensor{DType: graph.I8, Shape: r.Packed, Bits: r.Bits}
	if err := graph.CheckShape(t.Shape); err != nil {
		return nil, err
	}
	packed, _ := a.values.([]uint8)
	if t.Bits < quant.MinBits || t.Bits > maxPackedBits || len(packed) != packedSize(graph.Elements(t.Shape), t.Bits) {
		return nil, fmt.Errorf("it does not hold the shape %v packed at %d bits", t.Shape, t.Bits)
	}
	t.Int8s = unpack(packed, graph.Elements(t.Shape), t.Bits)
	return t, nil
}
