package kernels

import "unsafe"

const cacheLine = 64

// Number is a type that kernels compute with.
type Number interface {
	int8 | uint8 | int16 | int32 | float32
}

// Aligned gives count zeros that start on a cache line, so that no vector straddles two.
func Aligned[T Number](count int) []T {
	size := int(unsafe.Sizeof(T(0)))
	block := make([]T, count+cacheLine/size)
	skip := int(-uintptr(unsafe.Pointer(&block[0]))%cacheLine) / size
	return block[skip : skip+count : skip+count]
}
