// Package training holds the vector kernels of training: the epilogue of a fused layer and its backward
// pass, the derivatives of activations, and the steps of optimizers. Inference does not link it.
//
// Each kernel is a loop in Go and, under the same name, a pass in kernels/internal/gen/vector/passes from which its
// assembly is generated. Kernels check nothing: no slice may be shorter than the first.
package training
