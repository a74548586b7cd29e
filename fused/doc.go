// Package fused constructs the layers in which a convolution or a linear layer, its batch norm and its ReLU
// are one operation.
//
// They are PyTorch's intrinsic.ConvBnReLU2d and its family. Prepare also fuses the plain layers of any model.
// Each constructor computes what its parts would in a sequence, takes the options of all of them, and is one node
// of the traced graph. The parameters of its batch norm are under "bn": "features.0.bn.weight". For other
// combinations, give a convolution or linear layer nn.WithBatchNorm, nn.WithReLU or nn.WithReLU6.
//
// Package autograd trains them, as docs/internals.md explains.
package fused
