package analyze

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Grade rates an output against the float model's, by the ratio of its variance between samples to its error. For class
// scores, the agreement of the predictions can raise or lower it. A detector with a box layout is graded by its
// detections.
type Grade string

// The grades: Close from 15 dB, Degraded from 3 dB, and Collapsed below that.
const (
	Close     Grade = "close"
	Degraded  Grade = "degraded"
	Collapsed Grade = "collapsed"
)

const (
	// These are ratios of an output's variance between samples to its noise. At 8 bits, 16 pretrained models are close and
	// keep 91% or more of their answers; those that collapse at 3 or 4 bits mostly keep less than half.
	closeSNR, collapsedSNR Decibels = 15, 3
	// partAllowance is how much noisier than that the mean part of an output may be.
	partAllowance Decibels = 3
	// A softmax or a sigmoid magnifies small errors, so scores may be decisionAllowance noisier if closeKept of their decisions stand.
	decisionAllowance Decibels = 6
	// Whatever its noise, an output has not collapsed with usableKept of its decisions, and has with less than collapsedKept.
	closeKept, usableKept, collapsedKept = 0.95, 2. / 3, 1. / 3
	// faithfulSNR stands for any better one when the drops between layers are compared.
	faithfulSNR Decibels = 30
)

// ErrCollapsed means that a model was refused because its outputs no longer resemble the float model's.
var ErrCollapsed = errors.New("the quantized model has collapsed")

// Verdict grades the outputs of a model against its reference.
type Verdict struct {
	Samples int             `json:"samples"`
	Outputs []OutputVerdict `json:"outputs"`
	// Warnings lists problems with the data. Blank means that every input is constant, so the grades mean nothing.
	Warnings []string `json:"warnings,omitempty"`
	Blank    bool     `json:"blank,omitempty"`
	// Promoted names the layers that Review kept in float, and Share is their fraction of the multiplications.
	Promoted []string `json:"promoted,omitempty"`
	Share    float64  `json:"promoted_share,omitempty"`
}

// OutputVerdict is the grade of one output, with its figures.
type OutputVerdict struct {
	Name string `json:"name"`
	// SNR is as in a Difference. The grade goes by Signal, which counts only what varies between samples.
	SNR    Decibels `json:"snr_db"`
	Signal Decibels `json:"signal_db"`
	// Kept is the fraction of predictions or detections that agree with the reference, if the output is known to hold any.
	Kept  *float64 `json:"kept,omitempty"`
	Grade Grade    `json:"grade"`
	// Part says which indices have collapsed, if the output as a whole has not.
	Part string `json:"part,omitempty"`
	// Unless the grade is Close, Layer is where the SNR drops most, and Advice says what to try.
	Layer  string `json:"layer,omitempty"`
	Advice string `json:"advice,omitempty"`
}

// Good reports whether every output is close, and nothing is wrong with the data.
func (v *Verdict) Good() bool {
	return len(v.Warnings) == 0 && !slices.ContainsFunc(v.Outputs, func(o OutputVerdict) bool { return o.Grade != Close })
}

// Err gives an ErrCollapsed that says why, if an output has collapsed or the data was blank, and otherwise nil.
func (v *Verdict) Err() error {
	if v.Blank {
		return fmt.Errorf("%w: %s", ErrCollapsed, v.Warnings[0])
	}
	for _, o := range v.Outputs {
		if o.Grade == Collapsed {
			return fmt.Errorf("%w: %s", ErrCollapsed, o.describe(v.Samples))
		}
	}
	return nil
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
		line := o.describe(v.Samples)
		if o.Grade != Close {
			line = "warning: " + line
		}
		lines = append(lines, line)
	}
	return lines
}

func (o OutputVerdict) describe(samples int) string {
	figure := fmt.Sprintf("%.1f dB", o.Signal)
	if math.IsInf(float64(o.Signal), 1) {
		figure = "identical"
	}
	state := map[Grade]string{Close: "is close to float", Degraded: "is degraded", Collapsed: "has collapsed"}[o.Grade]
	if o.Part != "" {
		state += " at " + o.Part
	}
	text := fmt.Sprintf("output %q %s (%s on %d samples)", o.Name, state, figure, samples)
	if o.Kept != nil {
		text += fmt.Sprintf(", and keeps %.0f%% of its answers", 100**o.Kept)
	}
	if o.Grade != Close {
		text += fmt.Sprintf("; the harm begins at %q; %s", o.Layer, o.Advice)
	}
	return text
}

// String gives the Lines.
func (v *Verdict) String() string { return strings.Join(v.Lines(), "\n") }

// evidence is what the grade of an output rests on.
type evidence struct {
	spread
	agreement
	boxes *sightings
	// state marks an output that is only fed back. Its units are no answers, and a model can lose some.
	state bool
}

// judge fills in the grade and its figures. It gives how far the output's noise is below the most that is close.
func (e *evidence) judge(o *OutputVerdict) (margin Decibels) {
	whole := e.whole()
	parts, lost := e.byParts(e.kind != scores.Logits)
	kept, telling := e.kept()
	if o.Signal = min(whole.snr(), parts+partAllowance); e.certain {
		o.Kept = &kept
	}
	margin = o.Signal - closeSNR
	switch grade, share := e.boxes.grade(); {
	case grade != "":
		o.Grade, o.Kept = grade, &share
	case lost != "" && !e.state && whole.snr() >= closeSNR:
		o.Grade, o.Part = Collapsed, lost
	case !(o.Signal >= collapsedSNR) && kept < usableKept, telling && kept < collapsedKept:
		o.Grade = Collapsed
	case telling && kept < usableKept:
		o.Grade = Degraded
	case margin >= 0, e.certain && kept >= closeKept && margin >= -decisionAllowance:
		o.Grade = Close
	default:
		o.Grade = Degraded
	}
	if o.Grade == Collapsed {
		return min(margin, collapsedSNR-closeSNR-1)
	}
	return margin
}

func (c *comparer) verdict(samples int) *Verdict {
	v, states := &Verdict{Samples: samples, Blank: true}, lowering.States(c.reference.Graph)
	for i, in := range c.reference.Graph.Inputs() {
		seen := c.inputs[i]
		constant := seen.Lo == seen.Hi && c.counts[i] > 1
		if v.Blank = v.Blank && constant; constant && !in.Type().IsInteger() && !states[in] {
			v.Warnings = append(v.Warnings, fmt.Sprintf("input %q is %v throughout the data, which cannot stand for real inputs; give typical samples", in.Name, seen.Lo))
		}
	}
	v.Blank = v.Blank && v.Warnings != nil
	for i, o := range c.outputs {
		judged := OutputVerdict{Name: o.Name, SNR: o.SNR}
		c.evidence[i].judge(&judged)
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
	case slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Value != nil && n.Value.Budgeted }):
		return "raise --max-size, fine-tune with train, or " + keep
	case slices.ContainsFunc(nodes, narrow):
		return "use more bits or --max-size, fine-tune with train --distill, or " + keep
	case !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Type().IsPerChannel() }):
		return "let activations have a scale for each channel, fine-tune with train --distill, or " + keep
	}
	return "check the preprocessing of the data, fine-tune with train --distill, or " + keep
}
