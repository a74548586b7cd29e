package modelfile

import (
	"fmt"
	"io"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

// array is a tensor of the container. Its values are a slice of the type that elementTypes gives.
type array struct {
	dtype  string
	shape  []int
	values any
}

type elementType struct {
	size  int
	bytes func(values any) []byte
	read  func(r io.Reader, count int) (any, error)
}

// elementTypes is keyed by the names that safetensors uses.
var elementTypes = map[string]elementType{
	"F64":  storedAs[float64](),
	"F32":  storedAs[float32](),
	"I64":  storedAs[int64](),
	"BOOL": storedAs[uint8](),
	"I32":  storedAs[int32](),
	"BF16": storedAs[uint16](),
	"F16":  storedAs[uint16](),
	"I8":   storedAs[int8](),
	"U8":   storedAs[uint8](),
}

func storedAs[T rawbytes.Number]() elementType {
	return elementType{
		size:  rawbytes.Size[T](),
		bytes: func(values any) []byte { return rawbytes.LittleEndian(values.([]T)) },
		read: func(r io.Reader, count int) (any, error) {
			values := make([]T, count)
			return values, rawbytes.Read(r, values, rawbytes.Little)
		},
	}
}

// size gives the bytes that the type and the shape of e call for.
func (e entry) size() (int64, error) {
	element, known := elementTypes[e.DType]
	if !known {
		return 0, fmt.Errorf("the type %q is unknown", e.DType)
	}
	if err := graph.CheckShape(e.Shape); err != nil {
		return 0, err
	}
	count := graph.Elements(e.Shape)
	if count > math.MaxInt/element.size {
		return 0, fmt.Errorf("shape %v is too large for a 32-bit program", e.Shape)
	}
	return int64(count * element.size), nil
}

func (e entry) read(r io.Reader) (array, error) {
	values, err := elementTypes[e.DType].read(r, graph.Elements(e.Shape))
	return array{e.DType, e.Shape, values}, err
}
