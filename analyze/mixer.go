package analyze

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// mixer gives the calibrated model of any mixture of widths without calibrating it. Calibration runs the
// float model, so a layer's width changes only the observer of its own weights. The mixer keeps those,
// by width and by layer.
type mixer struct {
	graph     *graph.Graph
	observers [quant.MaxBits + 1][]*graph.Observer
}

func (m *mixer) learn(bits int, calibrated *graph.Graph) {
	m.graph = calibrated
	for _, n := range quantizedLayers(calibrated) {
		_, observe := lowering.Weights(n)
		m.observers[bits] = append(m.observers[bits], observe.Observer)
	}
}

// mix gives the layers those widths. The graph is valid until the next call.
func (m *mixer) mix(bits []int) *graph.Graph {
	for i, n := range quantizedLayers(m.graph) {
		_, observe := lowering.Weights(n)
		observe.Observer = m.observers[bits[i]][i]
	}
	return m.graph
}
