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
}
