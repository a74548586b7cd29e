package analyze

import (
	"cmp"
	"context"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

const (
	// DefaultSamples is the default of Options.Samples.
	DefaultSamples = 256
	// Accuracy needs more samples than calibration does.
	scoreFactor = 4
)

// Options configures Model. The zero value measures the model, and searches for nothing.
type Options struct {
	// Config configures the Result. Under a Budget, and on the Curve, a size replaces its Weights.Bits and MaxSize.
	Config prepare.Config
	// Budget, unless nil, asks for a search.
	Budget *Budget
	// Trained, unless nil, is a checkpoint or a converted model that was made from the float one.
	Trained *graph.Graph
	// Samples is the number of random calibration samples, or 0 for DefaultSamples. Scoring uses up to four times as many.
	Samples int
	// Force accepts data that does not seem to fit the model, which is otherwise a data.ErrMisfit.
	Force bool
	// Threads is one per processor if it is not positive.
	Threads int
	// Progress, unless nil, is called as each stage begins and advances.
	Progress func(stage string, done, total int)
}

// Analysis is the result of Model. All its models but Trained are only calibrated, with bias correction.
type Analysis struct {
	// Samples were used to calibrate, and ScoredSamples for each Point.
	Samples       int `json:"samples"`
	ScoredSamples int `json:"scored_samples"`
	// ByProbabilities says that errors are those of class probabilities; see Point.
	ByProbabilities bool    `json:"by_probabilities"`
	Layers          []Layer `json:"layers"`
	Float           Point   `json:"float"`
	// Curve holds models of about 2, 3, 4 and 6 bits per weight, and last the plain 8-bit one.
	Curve []Point `json:"curve"`
	// Budget describes the budget, if there was one.
	Budget string `json:"budget,omitempty"`
	// Config is the one that the search found, or without a budget the one given. Result is its model.
	Config  prepare.Config `json:"-"`
	Result  Point          `json:"result"`
	Trained *Point         `json:"trained,omitempty"`
	// Comparison is that of the float model with Trained, or else with Result.
	Comparison *Comparison `json:"comparison"`
}

// Layer is a quantized convolution or linear layer.
type Layer struct {
	Name    string `json:"name"`
	Kind    string `json:"operation"`
	Weights int    `json:"weights"`
}

// Point is the size and the quality of a whole model.
type Point struct {
	// Bits has the stored bits per weight of each of the Layers. A size budget gives more to the more sensitive ones. It
	// is nil for Float and Trained.
	Bits []float64 `json:"bits,omitempty"`
	// Bytes is the size of the converted file.
	Bytes int64 `json:"bytes"`
	// Error is the RMS distance from the float model's outputs. For an output with class labels it is the Hellinger
	// distance of the probabilities. For any other, and for all under MinSNR, it is the relative error of the values.
	Error float64 `json:"error"`
	// SNR is the signal-to-noise ratio of the outputs. As in Error, each output counts equally.
	SNR Decibels `json:"snr_db"`
	// Accuracy is the top-1 accuracy, or nil if the data has no labels.
	Accuracy *float64 `json:"accuracy,omitempty"`
	// MAP is a detector's mean average precision, or nil if the data has no boxes.
	MAP *float64 `json:"map,omitempty"`
}

// Quality gives the MAP or the Accuracy, or nil.
func (p Point) Quality() *float64 { return cmp.Or(p.MAP, p.Accuracy) }

// Measure names the Quality.
func (p Point) Measure() string {
	if p.MAP != nil {
		return "mAP"
	}
	return "accuracy"
}

// MeanBits gives the stored bits per weight of a point, over all Layers.
func (a *Analysis) MeanBits(p Point) float64 {
	var bits, weights float64
	for i, own := range p.Bits {
		bits, weights = bits+own*float64(a.Layers[i].Weights), weights+float64(a.Layers[i].Weights)
	}
	return bits / max(weights, 1)
}

// Model measures the trade-off between size and quality of a float model, and how each size is best divided among its
// layers. The set needs labels only for MaxDrop. Keep test data out of it, since a search fits the samples.
//
// It calibrates the model six times, or nine for MaxDrop and MinSNR.
func Model(ctx context.Context, float *graph.Graph, set data.Set, options Options) (*Analysis, error) {
	if options.Samples < 0 {
		return nil, fmt.Errorf("an analysis needs at least one sample, not %d", options.Samples)
	}
	options.Samples = cmp.Or(options.Samples, DefaultSamples)
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	s := &study{Options: options, float: float}
	// All that can refuse the call comes before the long stages.
	for _, stage := range []func(context.Context) error{
		s.listLayers,
		func(ctx context.Context) error { return s.readSamples(ctx, set) },
		s.scoreTrained,
		s.tryGiven,
		s.traceCurve,
		s.search,
		s.finish,
	} {
		if err := stage(ctx); err != nil {
			return nil, err
		}
	}
	return &s.found, nil
}

// study is what the stages of an analysis hand to each other.
type study struct {
	Options
	float   *graph.Graph
	samples *samples
	// tried counts the models so far, and result is the one to report on.
	tried  int
	result trial
	found  Analysis
}

func (s *study) readSamples(ctx context.Context, set data.Set) (err error) {
	if s.samples, err = newSamples(s.float, set, s.Samples, s.Threads); err != nil {
		return err
	}
	if !s.Force {
		if err := misfit.Check(ctx, s.float, s.samples.set, len(s.samples.batches[0]), s.Threads); err != nil {
			return err
		}
	}
	s.samples.byValues = s.Budget != nil && s.Budget.byValues
	s.found.Samples, s.found.ScoredSamples = s.samples.few.Len(), s.samples.total
	if s.found.Float, err = s.samples.score(ctx, s.float, func(done, total int) { s.Progress("read", done, total) }); err != nil {
		return err
	}
	s.found.ByProbabilities = s.found.Float.Accuracy != nil && !s.samples.byValues
	return s.Budget.check(s.found.Float)
}

func (s *study) scoreTrained(ctx context.Context) error {
	if s.Trained == nil {
		return nil
	}
	p, err := s.samples.score(ctx, s.Trained, func(done, total int) { s.Progress("trained model", done, total) })
	if err != nil {
		return fmt.Errorf("the trained model: %w", err)
	}
	s.found.Trained = &p
	return nil
}

func (s *study) finish(ctx context.Context) (err error) {
	a, few := &s.found, s.samples.few
	if a.Result, a.Config = s.result.Point, s.result.config; s.Budget != nil {
		a.Budget = s.budgetText()
	}
	a.Comparison, err = Compare(ctx, s.float, cmp.Or(s.Trained, s.result.graph), few, CompareOptions{
		Threads: s.Threads, Progress: func(samples int) { s.Progress("compare", samples, few.Len()) },
	})
	return err
}
