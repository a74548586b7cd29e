// Package f32 holds the float32 kernels: convolution, its gradients and the passes around it.
//
// Activations are channels-last. Instruction sets agree to rounding, not to the bit.
package f32
