// Package fused constructs the layers in which a convolution or a linear layer, its batch norm and its ReLU
// are one operation.
//
// Prepare finds these patterns in any model; the constructors here say so outright. Each gives what its
// parts would in a sequence, takes the options of all of them, and is one node of the traced graph. The
// parameters of its batch norm are under "bn": "features.0.bn.weight".
//
// Package autograd trains them, as docs/fused-layers.md explains.
package fused
