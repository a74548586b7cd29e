package answers

import (
	"math"

	"github.com/qatkit/qatkit/detect"
)

// leastProbability keeps the logit of a saturated score finite.
const leastProbability = 1e-7

// Logit returns the inverse of the sigmoid, and its derivative.
func Logit(probability float32) (logit, slope float32) {
	p := min(max(float64(probability), leastProbability), 1-leastProbability)
	return float32(math.Log(p / (1 - p))), float32(1 / (p * (1 - p)))
}

// Part is some columns of a detector's outputs, with the weight of the squared error of each value.
type Part struct {
	detect.Span
	// Logits says that the errors are those of the logits of the values.
	Logits bool
	// Weights has the shape (samples, columns, candidates).
	Weights []float32
}

// Aims reports whether there is a layout whose candidates have fixed positions, unlike those that the graph has sorted.
func Aims(layout *detect.Table) bool { return layout != nil && layout.Class.Count == 0 }

// OfOutputs returns the weight of the squared error of each value of a detector's outputs.
func OfOutputs(d detect.Detector, values []Value) (weights [][]float32, _ error) {
	var outputs []detect.Output
	for _, v := range values {
		outputs, weights = append(outputs, detect.Output(v)), append(weights, make([]float32, len(v.Floats)))
	}
	t, err := d.Read(outputs)
	if err != nil {
		return nil, err
	}
	for _, p := range OfDetector(t) {
		for j, weight := range p.Weights {
			at := p.Index(j/t.Candidates/p.Count, j%t.Candidates, j/t.Candidates%p.Count)
			if p.Logits {
				_, slope := Logit(values[p.Output].Floats[at])
				weight *= slope * slope
			}
			weights[p.Output][at] = weight
		}
	}
	return weights, nil
}

// OfDetector is [Heads.Weights] for outputs with a known layout, which says where the heads are and what they hold.
func OfDetector(t *detect.Table) []Part {
	parts := []Part{{Span: t.Box}}
	for _, s := range []detect.Span{t.Objectness, t.Scores} {
		if s.Count > 0 {
			parts = append(parts, Part{Span: s, Logits: true})
		}
	}
	heads, values := make(Heads, len(parts)), make([]Value, len(parts))
	for i, p := range parts {
		heads[i] = &Head{sigmoid: p.Logits, cells: t.Candidates, positive: t.Candidates}
		values[i] = Value{[]int{t.Samples(), p.Count, t.Candidates}, make([]float32, t.Samples()*p.Count*t.Candidates)}
		for j := 0; p.Logits && j < len(values[i].Floats); j++ {
			values[i].Floats[j], _ = Logit(t.At(p.Span, j/t.Candidates/p.Count, j%t.Candidates, j/t.Candidates%p.Count))
		}
	}
	for i := range parts {
		parts[i].Weights = heads.Weights(values, i)
	}
	for j := range parts[0].Weights { // a head that has not been seen has the variance 1
		unit := t.Unit(j/t.Candidates/t.Box.Count, j%t.Candidates)
		parts[0].Weights[j] /= unit * unit
	}
	return parts
}
