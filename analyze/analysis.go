package analyze

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
)

const (
	// DefaultSamples is enough to rank layers.
	DefaultSamples = 256
	// Whole models are fewer than the trials of single layers, and accuracy needs more samples than
	// the error of outputs does.
	scoreFactor = 4
)

// widths lists what is tried. Weights of 5 to 7 bits take as much room as those of 8.
var widths = []int{2, 3, 4, 8}

// Options says how Model goes about it. The zero value measures, and chooses nothing.
type Options struct {
	// Config gives all but the widths of weights. A search gives no layer less than its EdgeBits and its
	// rules do, and ignores Config.Weights.Bits.
	Config prepare.Config
	// Budget, unless nil, asks for a search.
	Budget *Budget
	// Trained, unless nil, is a checkpoint or a converted model that was made from the float one.
	Trained *graph.Graph
	// Samples is the number, picked at random, on which models are calibrated and layers are tried;
	// DefaultSamples if 0. Whole models are scored on up to four times as many.
	Samples int
	// Force takes data that does not seem to fit the model, which is otherwise a data.ErrMisfit.
	Force bool
	// Threads is one per processor if it is not positive.
	Threads int
	// Progress, unless nil, is told as each stage of the work begins and as it advances.
	Progress func(stage string, done, total int)
}

// Analysis is what Model finds. Only Trained has seen any training; all other models are calibrated,
// with bias correction.
type Analysis struct {
	// Samples were used to calibrate and to try layers, and ScoredSamples for each Point.
	Samples       int `json:"samples"`
	ScoredSamples int `json:"scored_samples"`
	// ByProbabilities says that errors are those of class probabilities; see Point.
	ByProbabilities bool    `json:"by_probabilities"`
	Layers          []Layer `json:"layers"`
	Float           Point   `json:"float"`
	// Uniform has a point for each width, which all layers have that may.
	Uniform []Uniform `json:"uniform"`
	// Mixed holds the mixtures that were scored, from small to large.
	Mixed []Point `json:"mixed"`
	// Budget describes the budget, if there was one.
	Budget string `json:"budget,omitempty"`
	// Config is the one that the search found, or without a budget the one given. Result is its model.
	Config  prepare.Config `json:"-"`
	Result  Point          `json:"result"`
	Trained *Point         `json:"trained,omitempty"`
	// Comparison is that of the float model with Trained, or else with Result.
	Comparison *Comparison `json:"comparison"`
}

// Layer is the sensitivity of a convolution or a linear layer.
type Layer struct {
	Name    string `json:"name"`
	Kind    string `json:"operation"`
	Weights int    `json:"weights"`
	// LeastBits is the narrowest that the configuration lets a search make its weights.
	LeastBits int `json:"least_bits"`
	// Trials goes from the narrowest width to 8 bits.
	Trials []Trial `json:"trials"`
}

// Trial is the effect of one width of a layer's weights, while all else has 8 bits.
type Trial struct {
	Bits int `json:"bits"`
	// Bytes is what the layer's weights take in a file.
	Bytes int64 `json:"bytes"`
	// Error is that of the model's outputs, as in a Point.
	Error float64 `json:"error"`
}

// Point is the size and the quality of a whole model.
type Point struct {
	// Bits has the width of the weights of each of the Layers. It is nil for Float and Trained.
	Bits []int `json:"bits,omitempty"`
	// Bytes is what the parameters take in a converted file, which also has a header.
	Bytes int64 `json:"bytes"`
	// Error is the root mean square of how far the outputs are from the float model's. For an output with
	// class labels that is the Hellinger distance of the probabilities. For any other, and for all under
	// MinSNR, it is the error of the values as a share of their size.
	Error float64 `json:"error"`
	// SNR is that of the values of the outputs. As in Error, each output counts the same.
	SNR Decibels `json:"snr_db"`
	// Accuracy is the share of the labels that were predicted, or nil if the data has none.
	Accuracy *float64 `json:"accuracy,omitempty"`
}

// Uniform is a model with one width throughout, but for the layers that must be wider.
type Uniform struct {
	Width int `json:"width"`
	Point
}

// Model measures the sensitivity of each layer of a float model, and the trade of size against quality.
// The set needs labels only for MaxDrop. Keep test data out of it, since a search fits the samples.
//
// It runs the model on Samples samples three times for each layer, and about a hundred times besides.
func Model(ctx context.Context, float *graph.Graph, set data.Set, options Options) (*Analysis, error) {
	if options.Samples < 0 {
		return nil, fmt.Errorf("an analysis needs at least one sample, not %d", options.Samples)
	}
	options.Samples = cmp.Or(options.Samples, DefaultSamples)
	if options.Progress == nil {
		options.Progress = func(string, int, int) {}
	}
	s := &study{Options: options, float: float, scored: map[string]Point{}}
	// All that can refuse the call comes before the long stages.
	for _, stage := range []func(context.Context) error{
		s.listLayers,
		func(ctx context.Context) error { return s.readSamples(ctx, set) },
		s.scoreTrained,
		s.calibrateWidths,
		s.tryLayers,
		s.traceCurve,
		s.search,
		s.finish,
	} {
		err := stage(ctx)
		if errors.Is(err, errNoMixture) && options.Config.Activations.PerChannel == nil {
			// The scales of channels take room too. The Config of the result shows that they were given up.
			options.Config.Activations.PerChannel = new(false)
			return Model(ctx, float, set, options)
		}
		if err != nil {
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
	// whole has the configured activations, and probe those of 8 bits.
	whole, probe      *mixer
	narrowActivations bool
	// frontier holds the mixtures that are expected to be the best for their size, from small to large.
	frontier []mixture
	// scored goes by the printed widths.
	scored map[string]Point
	found  Analysis
}

// each runs the steps of a stage, and tells of its progress.
func (s *study) each(ctx context.Context, stage string, steps int, step func(i int) error) error {
	s.Progress(stage, 0, steps)
	for i := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(i); err != nil {
			return err
		}
		s.Progress(stage, i+1, steps)
	}
	return nil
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
	err = s.each(ctx, "read", len(s.samples.batches), func(i int) error {
		_, err := s.samples.batch(ctx, i)
		return err
	})
	if err != nil {
		return err
	}
	if s.found.Float, err = s.samples.score(ctx, s.float, len(s.samples.batches)); err != nil {
		return err
	}
	s.found.ByProbabilities = s.found.Float.Accuracy != nil && !s.samples.byValues
	return s.Budget.check(s.found.Float)
}

func (s *study) scoreTrained(ctx context.Context) error {
	if s.Trained == nil {
		return nil
	}
	p, err := s.samples.score(ctx, s.Trained, len(s.samples.batches))
	if err != nil {
		return fmt.Errorf("the trained model: %w", err)
	}
	s.found.Trained = &p
	return nil
}

// finish takes the configuration the way that a user will, so that Result is no estimate.
func (s *study) finish(ctx context.Context) error {
	a := &s.found
	var g *graph.Graph
	steps := []func() error{
		func() (err error) {
			if g, err = s.calibrated(ctx, a.Config); err != nil || s.Budget == nil {
				return err
			}
			return checkWidths(g, a.Result.Bits)
		},
		func() (err error) {
			a.Result, err = s.samples.score(ctx, g, len(s.samples.batches))
			a.Result.Bits = widthsOf(g)
			return err
		},
		func() (err error) {
			a.Comparison, err = Compare(ctx, s.float, cmp.Or(s.Trained, g), s.samples.few, CompareOptions{Threads: s.Threads})
			return err
		},
	}
	return s.each(ctx, "check", len(steps), func(i int) error { return steps[i]() })
}
