package misfit

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/ranges"
)

const (
	// A batch norm is stale if the second moment of its median channel, about the running mean, is this many times its
	// running variance, or the variance that many times less. Data that fits is within closeRatio.
	staleRatio, closeRatio = 10, 3
	// minValues of each channel are needed to tell.
	minValues = 64
)

// norms gives the batch norms that keep statistics.
func (p *Probe) norms() []*graph.Node {
	return slices.DeleteFunc(slices.Clone(p.model.Nodes), func(n *graph.Node) bool { return !n.KeepsStatistics() })
}

// upTo gives the float model that ends before the batch norm and the activation of a node.
func (p *Probe) upTo(n *graph.Node) (*eval.Runner, error) {
	last := n.Inputs[graph.SlotX]
	if n.Op.Weighted() {
		last = &graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Inputs: n.Inputs[:min(len(n.Inputs), graph.SlotGamma)]}
		last.Clip = nil
	}
	return eval.FloatUpTo(p.model, last, p.threads)
}

// moments gives the variance of each channel of a model's output, and its mean square about a centre. Both are nil
// if there are too few values.
func (p *Probe) moments(ctx context.Context, r *eval.Runner, centres []float32, change *rescaling) (variances, squares []float64, _ error) {
	sums, squares, count := make([]float64, len(centres)), make([]float64, len(centres)), 0.0
	err := p.each(ctx, r, change, func(_ *data.Batch, outputs []data.Array) {
		y, run := outputs[0].Floats, graph.Elements(outputs[0].Shape[2:])
		for i := range len(y) / run {
			c, sum, square := i%len(centres), 0.0, 0.0
			for _, v := range y[i*run:][:run] {
				d := float64(v - centres[c])
				sum, square = sum+d, square+d*d
			}
			sums[c], squares[c] = sums[c]+sum, squares[c]+square
		}
		count += float64(len(y) / len(centres))
	})
	if err != nil || count < minValues {
		return nil, nil, err
	}
	for c, sum := range sums {
		squares[c] /= count
		variances = append(variances, max(squares[c]-sum*sum/count/count, 0))
	}
	return variances, squares, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// drift gives the ratio by which the data differs from the statistics of a norm, in its median channel. It is at least 1.
func (p *Probe) drift(ctx context.Context, r *eval.Runner, norm *graph.Node, change *rescaling) (float64, error) {
	variances, squares, err := p.moments(ctx, r, norm.Inputs[graph.SlotMean].Value.Floats, change)
	if variances == nil {
		return 1, err
	}
	ratios, epsilon := make([]float64, len(variances)), float64(norm.Epsilon)+math.SmallestNonzeroFloat32
	for c, running := range norm.Inputs[graph.SlotVariance].Value.Floats {
		ratios[c] = max((squares[c]+epsilon)/(float64(running)+epsilon), (float64(running)+epsilon)/(variances[c]+epsilon))
	}
	return median(ratios), nil
}

// StaleNorms reports whether an unfrozen batch norm, except those named, has running statistics far from the data's.
// A change of data shows at the first norm. After a short run the error grows with depth, so it checks the barely updated too.
func (p *Probe) StaleNorms(ctx context.Context, except map[string]bool) (bool, error) {
	for i, norm := range slices.Backward(p.norms()) {
		if norm.Frozen || except[norm.Name] || isNew(norm) || i > 0 && !barelyUpdated(norm) {
			continue
		}
		r, err := p.upTo(norm)
		if err != nil {
			return false, err
		}
		if drift, err := p.drift(ctx, r, norm, nil); err != nil || drift > staleRatio {
			return err == nil, err
		}
	}
	return false, nil
}

// checkNorm lets a model with a new head move to new data, unless that data only seems to be scaled wrongly.
func (p *Probe) checkNorm(ctx context.Context, newHead bool) error {
	norms := p.norms()
	switch {
	case p.matchesStoredRange():
		return nil
	case len(norms) == 0 || isNew(norms[0]):
		return p.checkBias(ctx)
	case barelyUpdated(norms[0]):
		return nil
	}
	norm := norms[0]
	r, err := p.upTo(norm)
	if err != nil {
		return err
	}
	own, err := p.drift(ctx, r, norm, nil)
	if err != nil || !(own > staleRatio) {
		return err
	}
	drifts := map[*rescaling]float64{}
	best, err := p.bestRescaling(-closeRatio, false, func(change *rescaling) (_ float64, err error) {
		drifts[change], err = p.drift(ctx, r, norm, change)
		return -drifts[change], err
	})
	if err != nil || best == nil && newHead {
		return err
	}
	remedy := "check that they are prepared as in its training"
	if best != nil {
		remedy = fmt.Sprintf("it is %.1f times off with %s", drifts[best], best)
	}
	return Error(fmt.Errorf("with inputs from %s, the variance at the batch norm of %q is %.3g times off its statistics; %s", p.span(), norm.Name, own, remedy))
}

// The bias dominates a first convolution of at least minChannels if, in the median channel, its square is biasRatio times
// the variance of the output. In the pretrained models of docs/results.md it is 0.08 to 24 times.
const biasRatio, minChannels = 2000, 8

// checkBias stands in for checkNorm where the batch norm was folded into the first convolution. The bias
// reveals only images whose values are far too small.
func (p *Probe) checkBias(ctx context.Context) error {
	change, images := p.currentScaling()
	at := slices.IndexFunc(p.model.Nodes, func(n *graph.Node) bool { return n.Op.Weighted() })
	if !images || change.from.deviation[0] < centred.deviation[0] || at < 0 || len(p.field.Shape) != 3 {
		return nil
	}
	layer := p.model.Nodes[at]
	bias := layer.Input(graph.SlotBias)
	if layer.Op != graph.Conv || bias == nil || bias.Value == nil || len(bias.Value.Floats) < minChannels {
		return nil
	}
	r, err := p.upTo(layer)
	if err != nil {
		return err
	}
	ratios, _, err := p.moments(ctx, r, bias.Value.Floats, nil)
	for c, variance := range ratios {
		ratios[c] = float64(bias.Value.Floats[c]) * float64(bias.Value.Floats[c]) / variance
	}
	if ratios == nil || !(median(ratios) > biasRatio) || math.IsInf(median(ratios), 1) { // as for blank images, which the verdict names
		return err
	}
	change.to = scaling{bytes.mean, bytes.deviation, change.from.bgr}
	return Error(fmt.Errorf("with inputs from %s, the first layer, %q, gives little but its bias; the model seems to take %s", p.span(), layer.Name, &change))
}

// matchesStoredRange reports whether the model's stored input range is like the data's. Its statistics can then be off only because
// they lag behind a short run.
func (p *Probe) matchesStoredRange() bool {
	known, _ := ranges.Of(p.model) // Check has read them
	was, carried := known[p.field.Name]
	is, _ := p.Ranges.Range(p.field.Name)
	return carried && max(is.Typical, was.Typical) < 1.5*min(is.Typical, was.Typical)
}

// barelyUpdated reports whether the variances of a norm are still dominated by their initial value of 1, and so say nothing of any data.
func barelyUpdated(norm *graph.Node) bool {
	variances := norm.Inputs[graph.SlotVariance].Value.Floats
	return len(variances) > 3 && slices.Max(variances) <= min(1.5*slices.Min(variances), 1)
}
