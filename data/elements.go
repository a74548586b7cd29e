package data

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

// MaxBytes is the limit on the memory that the arrays of one file take once they are read.
const MaxBytes int64 = 4 << 30

// maxInflation is the most that DEFLATE can expand: 258 bytes from two bits.
const maxInflation = 1032

// elementType reads elements that are stored in `size` bytes each.
type elementType struct {
	size int
	// integer is empty for floats.
	integer graph.DType
	read    func(a *Array, r io.Reader, count int, order rawbytes.Order) error
}

// elementTypes is keyed by NumPy's codes. Bytes stay bytes, and all else becomes float32.
var elementTypes = map[string]elementType{
	"b1": keptIn(graph.Bool, func(a *Array) *[]uint8 { return &a.Uint8s }),
	"u1": keptIn(graph.U8, func(a *Array) *[]uint8 { return &a.Uint8s }),
	"i1": keptIn(graph.I8, func(a *Array) *[]int8 { return &a.Int8s }),
	"u2": convertedBy(graph.U16, toFloats[uint16]),
	"i2": convertedBy(graph.I16, toFloats[int16]),
	"u4": convertedBy(graph.U32, toFloats[uint32]),
	"i4": convertedBy(graph.I32, toFloats[int32]),
	"u8": convertedBy(graph.U64, toFloats[uint64]),
	"i8": convertedBy(graph.I64, toFloats[int64]),
	"f2": convertedBy("", halvesToFloats),
	"f4": keptIn("", func(a *Array) *[]float32 { return &a.Floats }),
	"f8": convertedBy("", toFloats[float64]),
}

// keptIn reads elements unconverted, into one of the slices of an Array.
func keptIn[T rawbytes.Number](integer graph.DType, slice func(*Array) *[]T) elementType {
	return elementType{rawbytes.Size[T](), integer, func(a *Array, r io.Reader, count int, order rawbytes.Order) error {
		*slice(a) = make([]T, count)
		return rawbytes.Read(r, *slice(a), order)
	}}
}

func halvesToFloats(dst []float32, src []uint16) {
	for i := range dst {
		dst[i] = half.FromF16(src[i])
	}
}

// convertedBy reads in small pieces, so that the stored form is never in memory as a whole. It fills Int64s too, if that has room.
func convertedBy[T rawbytes.Number](integer graph.DType, convert func([]float32, []T)) elementType {
	return elementType{rawbytes.Size[T](), integer, func(a *Array, r io.Reader, count int, order rawbytes.Order) error {
		a.Floats = make([]float32, count)
		piece := make([]T, min(count, 1<<13))
		for rest := a.Floats; len(rest) > 0; rest = rest[len(piece):] {
			piece = piece[:min(len(piece), len(rest))]
			if err := rawbytes.Read(r, piece, order); err != nil {
				return err
			}
			convert(rest[:len(piece)], piece)
			for i := 0; a.Int64s != nil && i < len(piece); i++ {
				a.Int64s[count-len(rest)+i] = int64(piece[i])
			}
		}
		return nil
	}}
}

// storedArray is what the header of an NPY or IDX file says of the elements after it.
type storedArray struct {
	element     elementType
	order       rawbytes.Order
	shape       []int
	columnMajor bool
	// exact keeps wide integers as they are too, and not only as floats.
	exact bool
}

// memory gives the bytes that the array takes once it is read.
func (s storedArray) memory() int64 {
	if s.element.size == 1 {
		return int64(graph.Elements(s.shape))
	}
	if s.keepsIntegers() {
		return (4 + 8) * int64(graph.Elements(s.shape))
	}
	return 4 * int64(graph.Elements(s.shape))
}

func (s storedArray) keepsIntegers() bool { return s.exact && s.element.integer.Size() > 1 }

// check refuses an array that is past the limits, or that `available` bytes cannot hold.
func (s storedArray) check(available int64) error {
	if err := graph.CheckShape(s.shape); err != nil {
		return err
	}
	if err := checkMemory(s.memory()); err != nil {
		return err
	}
	if needed := int64(graph.Elements(s.shape)) * int64(s.element.size); needed > available {
		return fmt.Errorf("%w: it is too small for the %d bytes of the shape %v", errTruncated, needed, s.shape)
	}
	return nil
}

func checkMemory(bytes int64) error {
	if limit := min(MaxBytes, math.MaxInt); bytes > limit {
		return fmt.Errorf("%d bytes of arrays are past the limit of %d; use a part of the data, or a folder of images", bytes, limit)
	}
	return nil
}

var errTruncated = errors.New("the file is cut short")

func orTruncated(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errTruncated
	}
	return err
}

// read takes the rest of r. Reaching its end is what makes zip and gzip test their checksums.
func (s storedArray) read(r io.Reader, name string) (Array, error) {
	a := Array{Name: name, Shape: s.shape, Type: s.element.integer, Integer: s.element.integer != ""}
	if err := memory.Check("an array", s.memory()); err != nil {
		return Array{}, err
	}
	if s.keepsIntegers() {
		a.Int64s = make([]int64, graph.Elements(s.shape))
	}
	if err := s.element.read(&a, r, graph.Elements(s.shape), s.order); err != nil {
		return Array{}, orTruncated(err)
	}
	if _, err := io.ReadFull(r, make([]byte, 1)); err == nil {
		return Array{}, fmt.Errorf("it goes on after the last element of the shape %v", s.shape)
	} else if !errors.Is(err, io.EOF) {
		return Array{}, orTruncated(err)
	}
	if s.columnMajor {
		a.straighten(columnMajorStrides(s.shape))
	}
	return a, nil
}
