package modelfile

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// maxPackedBits is the widest code that format versions 1 and 2 packed.
const maxPackedBits = 4

func packedSize(count, bits int) int { return count/8*bits + (count%8*bits+7)/8 }

// unpack reads codes that lie end to end in two's complement, from the lowest bit of the first byte on.
func unpack(packed []uint8, count, bits int) []int8 {
	codes, spare := make([]int8, count), 8-bits
	var waiting, held uint // the bits that were read and not yet used, and their number
	for i := range codes {
		if held < uint(bits) {
			waiting, held, packed = waiting|uint(packed[0])<<held, held+8, packed[1:]
		}
		codes[i] = int8(waiting) << spare >> spare
		waiting, held = waiting>>bits, held-uint(bits)
	}
	return codes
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
