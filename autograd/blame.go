package autograd

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
)

// severity orders values by how surely they show a fault. Masks are made of −∞.
type severity int

const (
	allFinite severity = iota
	negativeInfinity
	positiveInfinity
	notANumber
)

func severityOf(values []float32) (worst severity) {
	for _, v := range values {
		switch {
		case math.IsNaN(float64(v)):
			return notANumber
		case v > math.MaxFloat32:
			worst = positiveInfinity
		case v < -math.MaxFloat32:
			worst = max(worst, negativeInfinity)
		}
	}
	return worst
}

// taint is the severity of a value, and the node where that originated.
type taint struct {
	severity severity
	origin   *graph.Node
}

// worstTaint gives the first of the worst among some values.
func worstTaint(taints map[*Value]taint, values []*Value) (worst taint) {
	for _, v := range values {
		if taints[v].severity > worst.severity {
			worst = taints[v]
		}
	}
	return worst
}

// FirstNonFinite gives the node where the NaN or infinity that stops the forward pass or reaches an output originated,
// or nil. It ignores one that disappears on the way, as a mask does in its softmax.
//
// It runs the forward pass again, on the inputs and the seed of the last Begin, so it moves
// statistics as a step does: it is for a run that has failed.
func (p *Plan) FirstNonFinite() *graph.Node {
	inputs := make([][]float32, len(p.inputs))
	for i, in := range p.inputs {
		inputs[i] = in.values
	}
	defer func(group *ranks.Group) { p.model.Ranks = group }(p.model.Ranks)
	if p.model.Ranks = nil; p.Begin(p.seed, inputs...) != nil { // the other ranks may have seen nothing wrong
		return nil
	}
	taints := map[*Value]taint{}
	for _, u := range p.Units {
		if slices.ContainsFunc(u.Params, func(p *Param) bool { return severityOf(p.Values) != allFinite }) {
			return u.Node
		}
		cause := worstTaint(taints, u.In)
		takesMasks := u.Node.Op == graph.Softmax || u.Node.Op == graph.LogSoftmax
		if cause.severity == allFinite || cause.severity == negativeInfinity && takesMasks {
			cause.origin = u.Node
		}
		if u.Forward() != nil {
			return cause.origin
		}
		if u.Out.integer == "" {
			taints[u.Out] = taint{severityOf(u.Out.floats.data), cause.origin}
		}
	}
	return worstTaint(taints, p.Outputs).origin
}
