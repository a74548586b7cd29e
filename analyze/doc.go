// Package analyze shows what quantization does to a model.
//
// [Compare] runs two models on the same data, and finds the layers at which they part. [Model] measures
// how much each layer of a float model minds narrow weights, and chooses widths for a [Budget]. Package
// report draws its result.
package analyze
