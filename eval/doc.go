// Package eval runs a model of any stage on data, and scores its outputs against their targets.
//
// A [Runner] runs the model as it would be shipped: float layers in float, and quantized ones in integers. It takes
// and gives real values, even where the model has raw codes. [Match] and [Batches] feed it from a data set, and
// [Padding] removes the padded positions of sequences. A [Scorer] computes the metrics, for evaluation, training
// and analysis alike.
package eval
