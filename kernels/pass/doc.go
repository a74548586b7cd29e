// Package pass holds the inference kernels other than convolution, and splits their work among threads.
//
// Kernels come in tables, such as [Floats] and [Codes], with one table for each instruction set. Each kernel is a loop in
// Go and, under the same name, a pass in kernels/internal/gen/vector/passes from which its assembly is generated.
// Kernels check nothing: their callers do.
package pass
