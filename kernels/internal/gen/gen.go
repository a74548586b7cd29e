// Package gen regenerates all assembly:
//
//	go generate ./kernels/internal/gen
//
// The generators are modules of their own, so that users never download what they need. Module
// vector is the language of the passes, and each architecture's module emits it and adds the
// convolution tiles.
package gen

//go:generate go run -C x86 .
//go:generate go run -C x86 ./conv
//go:generate go run -C arm64 .
//go:generate go run -C arm64 ./conv
