package analyze

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/lowering"
	"github.com/qatkit/qatkit/internal/scores"
	"github.com/qatkit/qatkit/quant"
)

// Grade sums up how close an output is to that of the float model.
type Grade string

// The grades. docs/quantization.md says where each begins.
const (
	Close     Grade = "close"
	Degraded  Grade = "degraded"
	Collapsed Grade = "collapsed"
)

const (
	// These are ratios of an output's variance to its noise. On the pretrained models of docs/accuracy.md,
	// outputs above closeSNR keep about nine answers in ten, and those below collapsedSNR fewer than half.
	closeSNR, collapsedSNR Decibels = 15, 8
	// A softmax or a sigmoid magnifies small errors, so probabilities are graded more mildly.
	probabilityAllowance Decibels = 6
	// faithfulSNR stands for any better one when the drops between layers are compared.
	faithfulSNR Decibels = 30
)

// Verdict says whether a model has kept the answers of its reference.
type Verdict struct {
	Samples int             `json:"samples"`
	Outputs []OutputVerdict `json:"outputs"`
	// Warnings is about the data.
	Warnings []string `json:"warnings,omitempty"`
	// Promoted names the layers that Review moved to float, and Share is their part of the multiplications.
	Promoted []string `json:"promoted,omitempty"`
	Share    float64  `json:"promoted_share,omitempty"`
}

// OutputVerdict is about one output.
type OutputVerdict struct {
	Name  string   `json:"name"`
	SNR   Decibels `json:"snr_db"`
	Grade Grade    `json:"grade"`
	// Part says which indices have collapsed, if the output as a whole has not.
	Part string `json:"part,omitempty"`
	// Unless the grade is Close, Layer is where the harm begins, and Advice says what to try.
	Layer  string `json:"layer,omitempty"`
	Advice string `json:"advice,omitempty"`
}

// Good reports whether every output is close, and nothing is wrong with the data.
func (v *Verdict) Good() bool {
	return len(v.Warnings) == 0 && !slices.ContainsFunc(v.Outputs, func(o OutputVerdict) bool { return o.Grade != Close })
}

// Lines gives the verdict as sentences. Those that call for attention begin with "warning:".
func (v *Verdict) Lines() (lines []string) {
	for _, warning := range v.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	if len(v.Promoted) > 0 {
		lines = append(lines, fmt.Sprintf("left %q in float, since most of the error arose there; that is %.3g%% of the multiplications, which take about twice as long in float",
			v.Promoted, 100*v.Share))
	}
	for _, o := range v.Outputs {
		figure := fmt.Sprintf("%.1f dB", o.SNR)
		if math.IsInf(float64(o.SNR), 1) {
			figure = "identical"
		}
		state := map[Grade]string{Close: "is close to float", Degraded: "is degraded", Collapsed: "has collapsed"}[o.Grade]
		if o.Part != "" {
			state += " at " + o.Part
		}
		line := fmt.Sprintf("output %q %s (%s on %d samples)", o.Name, state, figure, v.Samples)
		if o.Grade != Close {
			line = fmt.Sprintf("warning: %s; the harm begins at %q; %s", line, o.Layer, o.Advice)
		}
		lines = append(lines, line)
	}
	return lines
}

// String gives the Lines.
func (v *Verdict) String() string { return strings.Join(v.Lines(), "\n") }

// margin gives how far an output is above the least that is close.
func (s *spread) margin(kind scores.Kind) Decibels {
	if kind != scores.Logits {
		return s.snr() + probabilityAllowance - closeSNR
	}
	return s.snr() - closeSNR
}

func (c *comparer) verdict(samples int) *Verdict {
	v := &Verdict{Samples: samples}
	for i, in := range c.reference.Graph.Inputs() {
		if seen := c.inputs[i]; seen.Lo == seen.Hi && c.counts[i] > 1 {
			v.Warnings = append(v.Warnings, fmt.Sprintf("input %q is %v throughout the data, which cannot stand for real inputs; give typical samples", in.Name, seen.Lo))
		}
	}
	for i, o := range c.outputs {
		judged := OutputVerdict{Name: o.Name, SNR: o.SNR, Grade: Close}
		switch margin := c.spreads[i].margin(scores.KindOf(c.reference.Graph.Outputs[i].Node)); {
		case !(margin >= collapsedSNR-closeSNR):
			judged.Grade = Collapsed
		case c.spreads[i].collapsedPart() != "":
			judged.Grade, judged.Part = Collapsed, c.spreads[i].collapsedPart()
		case margin < 0:
			judged.Grade = Degraded
		}
		c.blame(&judged, i)
		v.Outputs = append(v.Outputs, judged)
	}
	return v
}

func (c *comparer) blame(o *OutputVerdict, output int) {
	if o.Grade != Close {
		culprit := c.culprit(c.other.Graph.Outputs[slices.Index(c.other.outputs, output)].Node)
		o.Layer, o.Advice = valueName(culprit), c.advice(culprit)
	}
}

// culprit gives the node ahead of an output at which the signal-to-noise falls the most. If it falls nowhere,
// as when only a small part has collapsed, that is the last node that rounds.
func (c *comparer) culprit(output *graph.Node) *graph.Node {
	ahead := map[*graph.Node]bool{output: true}
	for _, n := range slices.Backward(c.other.Graph.Nodes) {
		for _, in := range n.Activations() {
			ahead[in] = ahead[in] || ahead[n]
		}
	}
	snr, worst, steepest := map[*graph.Node]Decibels{}, output, Decibels(0)
	for _, n := range c.other.Graph.Nodes {
		before := faithfulSNR
		for _, in := range n.Activations() {
			before = min(before, snr[in])
		}
		snr[n] = before
		if layer := c.layers[valueName(n)]; layer != nil && layer.other == n && layer.values > 0 {
			snr[n] = min(max(layer.SNR, 0), faithfulSNR)
		}
		rounds := lowering.Quantized(n) || n.Type().IsCodes() && !lowering.MovesCodes(n)
		if drop := before - snr[n]; ahead[n] && (drop > steepest || steepest == 0 && rounds) {
			worst, steepest = n, max(drop, 0)
		}
	}
	return worst
}

func (c *comparer) advice(culprit *graph.Node) string {
	const clipping = 0.01
	nodes, keep := c.other.Graph.Nodes, fmt.Sprintf("leave it in float with --keep-float %q", valueName(culprit))
	narrow := func(n *graph.Node) bool {
		return n.Value != nil && n.Value.DType == graph.I8 && n.Value.Bits > 0 && n.Value.Bits < quant.MaxBits || n.Op == graph.Quantize && n.Codes.Hi <= math.MaxInt8 && n.Codes.Lo == 0
	}
	switch layer := c.layers[valueName(culprit)]; {
	case !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Type().IsCodes() }):
		return "check that both files hold the same model"
	case layer != nil && layer.values > 0 && float64(layer.clipped) > clipping*float64(layer.values):
		return "its values are beyond its range, so calibrate on data like this, with another --observer, or " + keep
	case slices.ContainsFunc(nodes, narrow):
		return "fine-tune with train --distill, give it more bits (analyze finds where), or " + keep
	case !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Type().IsPerChannel() }):
		return "let activations have a scale for each channel, fine-tune with train --distill, or " + keep
	}
	return "check the preprocessing of the data, fine-tune with train --distill, or " + keep
}
