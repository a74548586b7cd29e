// Package scores reads the output of a classifier or a segmenter, which has a score for each class on axis 1.
package scores

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/op"
)

// Kind says what scores are.
type Kind int

// The kinds.
const (
	Logits Kind = iota
	// Probabilities come from a softmax, and Independent ones from a sigmoid.
	Probabilities
	Independent
)

// KindOf looks at what computes n, past all that only rounds or rearranges.
func KindOf(n *graph.Node) Kind {
	for n.Op == graph.Observe || n.Op == graph.Quantize || n.Op == graph.Dequantize || len(n.Inputs) == 1 && n.Traits().Reach == op.Copy {
		n = n.Inputs[0]
	}
	switch p := n.Codes; {
	case n.Op == graph.Softmax:
		return Probabilities
	case n.Op == graph.Sigmoid, n.Op == graph.Lookup && p.Dequantize(p.Lo) >= 0 && p.Dequantize(p.Hi) <= 1+p.Scale: // a sigmoid on codes
		return Independent
	}
	return Logits
}

// Probability gives the probability of yes for a binary score.
func (k Kind) Probability(score float32) float64 {
	if k == Logits {
		return 1 / (1 + math.Exp(-float64(score)))
	}
	return float64(score)
}

// Yes reports whether that probability is above 0.5.
func (k Kind) Yes(score float32) bool { return score > 0.5 || k == Logits && score > 0 }

// Unlabeled is the label of a sample or pixel that losses and metrics leave out.
const Unlabeled = -100

// LeastProbability keeps the logarithm and the reciprocal of a probability finite.
const LeastProbability = 1e-30

// Table is an output, read by position: a sample, or a pixel of one.
type Table struct {
	Values          []float32
	Classes, Pixels int
}

// Of gives the table of an output. One that has no classes to choose from has no positions.
func Of(values []float32, shape []int) Table {
	if len(shape) < 2 || shape[1] < 2 {
		return Table{Classes: 1, Pixels: 1}
	}
	return Table{values, shape[1], graph.Elements(shape[2:])}
}

// Positions gives the number of samples times pixels.
func (t Table) Positions() int { return len(t.Values) / t.Classes }

// Index gives the place of a score among the values.
func (t Table) Index(position, class int) int {
	return (position/t.Pixels*t.Classes+class)*t.Pixels + position%t.Pixels
}

// Best gives the first class with the highest score.
func (t Table) Best(position int) (best int) {
	row := t.Values[t.Index(position, 0):]
	for class := range t.Classes {
		if row[class*t.Pixels] > row[best*t.Pixels] {
			best = class
		}
	}
	return best
}

// Rank counts the classes that come ahead of one: those with a higher score, and earlier ones with the same.
func (t Table) Rank(position, class int) (ahead int) {
	row := t.Values[t.Index(position, 0):]
	for other := range t.Classes {
		if a, b := row[other*t.Pixels], row[class*t.Pixels]; a > b || a == b && other < class {
			ahead++
		}
	}
	return ahead
}

// LogSoftmax fills dst with the logarithms of the probabilities, after dividing the logits by a temperature.
func (t Table) LogSoftmax(dst []float64, position int, kind Kind, temperature float64) {
	row := t.Values[t.Index(position, 0):]
	for class := range dst {
		logit := float64(row[class*t.Pixels])
		if kind == Probabilities {
			logit = math.Log(max(logit, LeastProbability))
		}
		dst[class] = logit / temperature
	}
	top, sum := slices.Max(dst), 0.0
	for _, logit := range dst {
		sum += math.Exp(logit - top)
	}
	logSum := math.Log(sum)
	for class := range dst {
		dst[class] = dst[class] - top - logSum
	}
}
