// Package analyze shows what quantization does to a model.
//
// [Compare] runs two models on the same data, and finds the layers at which they diverge. [Model] measures
// a float model's quality at each size, and chooses the size for a [Budget]. Package
// report draws its result.
package analyze
