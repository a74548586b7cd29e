package autograd

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant/function"
)

// layer is the arithmetic of a unit, in floats and in codes.
type layer interface {
	// Forward sets the unit's Out.
	Forward() error
	// Backward may overwrite or take the gradient of Out, and gives one to each operand that needs it.
	Backward(gradient *buffer[float32])
}

type constructor func(*Unit) (layer, error)

// constructors has the layer of each operation that can be trained, apart from those of package function.
var constructors = map[graph.Op]constructor{
	graph.Conv: newWeighted, graph.ConvTranspose: newWeighted, graph.AddMM: newWeighted, graph.Linear: newWeighted,
	graph.BatchNorm: newBatchNorm, graph.Embedding: newEmbedding,

	graph.Input: newInput, graph.Param: newConstant, graph.Observe: newEpilogueOnly, graph.Clip: newEpilogueOnly,
	graph.Add: newSum, graph.Sub: newSum, graph.MaxPool: newMaxPool, graph.GlobalMaxPool: newMaxPool,

	graph.Dropout: inFloat(newDropout), graph.Detach: inFloat(newIdentity),

	graph.PReLU:      nonlinear(preluGradient),
	graph.Affine:     nonlinear(affineGradient),
	graph.Mul:        nonlinear(productGradient),
	graph.Div:        nonlinear(quotientGradient),
	graph.Remainder:  nonlinear(moduloGradient),
	graph.FMod:       nonlinear(moduloGradient),
	graph.Softmax:    nonlinear(softmaxGradient),
	graph.LogSoftmax: nonlinear(logSoftmaxGradient),

	graph.AvgPool:       linearMap(averageGradient),
	graph.GlobalAvgPool: linearMap(globalAverageGradient),
	graph.Reshape:       linearMap(reshapeGradient),
	graph.Flatten:       linearMap(reshapeGradient),
	graph.Resize:        linearMap(resizeGradient),
	graph.PixelShuffle:  linearMap(shuffleGradient),
	graph.Concat:        linearMap(concatGradient),
	graph.Slice:         linearMap(sliceGradient),
	graph.Gather:        linearMap(gatherGradient),
	graph.Pad:           linearMap(padGradient),
	graph.Transpose:     linearMap(transposeGradient),

	graph.Size: newSize, graph.LSTM: inFloat(newRNN), graph.GRU: inFloat(newRNN), graph.Dequantize: inFloat(newIdentity),

	graph.ReduceMin:      nonlinear(extremeGradient),
	graph.ReduceMax:      nonlinear(extremeGradient),
	graph.LayerNorm:      nonlinear(layerNormGradient),
	graph.GroupNorm:      nonlinear(groupNormGradient),
	graph.MatMul:         nonlinear(matMulGradient),
	graph.GatherElements: nonlinear(indexingGradient),
	graph.GatherND:       nonlinear(indexingGradient),
	graph.GridSample:     nonlinear(gridSampleGradient),
	graph.Take:           nonlinear(indexingGradient),

	graph.Cast:           linearMap(reshapeGradient),
	graph.ReduceSum:      linearMap(reduceSumGradient),
	graph.ReduceMean:     linearMap(reduceMeanGradient),
	graph.CumSum:         linearMap(cumSumGradient),
	graph.Expand:         linearMap(sumGradient),
	graph.Choose:         linearMap(choiceGradient),
	graph.PixelUnshuffle: linearMap(unshuffleGradient),
}

// constructorOf gives nil for an operation that cannot be trained.
func constructorOf(n *graph.Node) constructor {
	switch {
	case n.Op == graph.Param && integerOf(n) != "":
		return newIntegerConstant
	case n.Type().IsInteger() && len(n.Inputs) > 0:
		return linearMap(nil) // which has no gradient
	case function.Index(n.Op) >= 0:
		return nonlinear(functionGradient)
	case function.CombinationIndex(n.Op) >= 0:
		return nonlinear(combinationGradient)
	default:
		return constructors[n.Op]
	}
}
