// Package analyze shows what quantization does to a model.
//
// [Compare] runs two models on the same data, and finds the layers at which they part.
package analyze
