package analyze

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
)

// mixer gives the calibrated model of any mixture of widths without calibrating it. Calibration runs the
// float model, so a layer's width changes only its own scales and its corrected bias. The mixer keeps
// those, by width and by layer.
type mixer map[int][]variant

type variant struct {
	observer *graph.Observer
	// offset is the running mean or the bias, whichever was corrected.
	offset *graph.Tensor
}

func offsetOf(layer *graph.Node) *graph.Node {
	if layer.Normalizes() {
		return layer.Input(graph.SlotMean)
	}
	return layer.Input(graph.SlotBias)
}

func (m mixer) learn(bits int, calibrated *graph.Graph) {
	for _, n := range quantizedLayers(calibrated) {
		_, observe := lowering.Weights(n)
		v := variant{observer: observe.Observer}
		if offset := offsetOf(n); offset != nil {
			v.offset = offset.Value
		}
		m[bits] = append(m[bits], v)
	}
}

// mix gives the layers of a calibrated graph those widths, in place.
func (m mixer) mix(g *graph.Graph, bits []int) *graph.Graph {
	for i, n := range quantizedLayers(g) {
		_, observe := lowering.Weights(n)
		v := m[bits[i]][i]
		if observe.Observer = v.observer; v.offset != nil {
			offsetOf(n).Value = v.offset
		}
	}
	return g
}
