package layers

import "github.com/qatkit/qatkit/graph"

// operation is the float arithmetic of a node, channels-last, with one x for each of Unit.In.
//
// It knows nothing of quantization: the unit dequantizes its operands, applies the node's Clip and
// observer to y, takes the gradient back through both, and gets frozen codes from the engine.
type operation interface {
	// forward overwrites y.
	forward(y []float32, x [][]float32)
	// backward overwrites each dx that is not nil, and adds to the gradients of its parameters. It
	// is given the x and y of forward again, and may overwrite dy.
	backward(dx [][]float32, dy []float32, x [][]float32, y []float32)
}

// operations has a row for each operation that is written in float alone. A constructor finds the
// node, the shapes, the team and the parameters in its unit.
var operations = map[graph.Op]func(*Unit) (operation, error){
	graph.GlobalAvgPool: newGlobalAverage,
	graph.Dropout:       newDropout,

	graph.LeakyReLU:   derived(leakyGradient),
	graph.HardSigmoid: derived(hardSigmoidGradient),
	graph.HardSwish:   derived(hardSwishGradient),
	graph.Sigmoid:     derived(sigmoidGradient),
	graph.SiLU:        derived(siluGradient),
	graph.Tanh:        derived(tanhGradient),
	graph.Exp:         derived(expGradient),
	graph.PReLU:       derived(preluGradient),
	graph.Affine:      derived(affineGradient),
	graph.Mul:         derived(productGradient),
	graph.Div:         derived(quotientGradient),
	graph.Softmax:     derived(softmaxGradient),
	graph.LogSoftmax:  derived(logSoftmaxGradient),

	graph.Add:          adjoined(sumGradient),
	graph.Sub:          adjoined(sumGradient),
	graph.AvgPool:      adjoined(averageGradient),
	graph.Resize:       adjoined(resizeGradient),
	graph.PixelShuffle: adjoined(shuffleGradient),
	graph.Concat:       adjoined(concatGradient),
	graph.Slice:        adjoined(sliceGradient),
	graph.Pad:          adjoined(padGradient),
	graph.Transpose:    adjoined(transposeGradient),
}
