// Package fused holds the layers in which a convolution or a linear layer, its batch norm and its ReLU
// are one operation: their constructors, and their forward and backward passes in training.
//
// Prepare finds these patterns in any model; the constructors here say so outright. Each gives what its
// parts would in a sequence, takes the options of all of them, and is one node of the traced graph. The
// parameters of its batch norm are under "bn": "features.0.bn.weight".
//
// A step goes through forward.go and backward.go, which use norm.go for the batch norm and
// weight_quantizer.go for the weights. docs/fused-layers.md explains it.
package fused
