// Package nn holds the float layers and containers from which models are written.
//
// A model is a [Layer], a [Sequential], a [Keyed] module, or any struct that holds such parts and has
// a Forward method from values to values. [Trace] calls Forward on symbolic proxies
// and gives the graph that is trained, prepared and converted, and [Run] calls it on tensors.
//
// Constructors and operations return no errors. An error travels with the layer or the value, and
// comes out of Trace, Run or [Value.Tensor] with the module path of the layer that made it.
//
// Shapes are channels-first, and defaults and initial weights are PyTorch's.
package nn
