// Package rawbytes moves slices of numbers to and from files without a pass over their elements,
// wherever the byte order allows it.
package rawbytes

import (
	"io"
	"slices"
	"unsafe"
)

// Number is an element of a fixed size.
type Number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// Order is a byte order.
type Order bool

// The byte orders.
const (
	Little Order = false
	Big    Order = true
)

// Native is the byte order of this machine.
var Native = Order(View[byte]([]uint16{1})[0] == 0)

// Size returns the bytes of one T.
func Size[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// LittleEndian returns the bytes of values, which may share their memory.
func LittleEndian[T Number](values []T) []byte {
	b := View[byte](values)
	if Native != Little {
		b = slices.Clone(b)
		swap(b, Size[T]())
	}
	return b
}

// Read fills values from r.
func Read[T Number](r io.Reader, values []T, order Order) error {
	b := View[byte](values)
	_, err := io.ReadFull(r, b)
	if order != Native {
		swap(b, Size[T]())
	}
	return err
}

// View returns the memory of s as elements of another type. It must be aligned for them.
func View[To, From Number](s []From) []To {
	count := len(s) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&s[0])), count)
}

func swap(b []byte, size int) {
	for i := 0; size > 1 && i < len(b); i += size {
		slices.Reverse(b[i : i+size])
	}
}
