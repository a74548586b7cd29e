// Package i8 holds the integer kernels: convolution, linear layers and the passes around them. Import
// it under that name, since the last element of its path hides a type.
//
// Activations are uint8 codes, channels-last. Every instruction set gives the bits that package
// quant defines, for all weights from −128 to 127: no kernel saturates.
package i8
