package analyze

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// curveBits lists the bits per weight at which the curve has a point, besides the plain 8-bit model.
var curveBits = []int64{2, 3, 4, 6}

// searchRounds is how often a search halves the span of sizes that the curve leaves it.
const searchRounds = 4

// listLayers has prepare say which layers are quantized.
func (s *study) listLayers(context.Context) error {
	if err := s.Config.Validate(); err != nil {
		return err
	}
	g, err := prepare.Graph(s.float, s.sized(0))
	if err != nil {
		return err
	}
	for _, n := range g.Nodes {
		if param, _ := lowering.Weights(n); param != nil {
			kind := strings.Replace(n.Kind(), string(graph.AddMM), string(graph.Linear), 1)
			s.found.Layers = append(s.found.Layers, Layer{Name: n.Name, Kind: kind, Weights: len(param.Value.Floats)})
		}
	}
	if len(s.found.Layers) == 0 {
		return errors.New("the model has no convolution or linear layer to quantize")
	}
	return nil
}

// sized gives the configuration with a size budget in the place of a width for all weights. For 0 it has neither.
func (s *study) sized(bytes int64) prepare.Config {
	config := s.Config
	config.Weights.Bits, config.MaxSize = 0, bytes
	return config
}

// trial is a model that was calibrated and scored.
type trial struct {
	Point
	config prepare.Config
	graph  *graph.Graph
}

// try takes a configuration the way that a user will, so that no point is an estimate.
func (s *study) try(ctx context.Context, config prepare.Config) (t trial, err error) {
	g, err := prepare.Graph(s.float, config)
	if err == nil {
		err = eval.Describe(g, s.samples.set)
	}
	if err != nil {
		return t, err
	}
	s.tried++
	few, stage := s.samples.few, func(name string, done, total int) {
		s.Progress(fmt.Sprintf("model %d: %s", s.tried, name), done, total)
	}
	g, err = convert.Calibrate(ctx, g, eval.Calibration(few, eval.Indices(few.Len()), len(s.samples.batches[0])), convert.Calibration{
		CorrectBias: true, Threads: s.Threads, Progress: func(samples int) { stage("calibrate", samples, few.Len()) }, Stage: stage,
	})
	if err != nil {
		return t, err
	}
	if t.graph, err = convert.Graph(g, convert.Options{}); err != nil {
		return t, err
	}
	t.config = config
	t.Point, err = s.samples.score(ctx, t.graph, func(done, total int) { stage("score", done, total) })
	bits := map[string]float64{}
	for _, n := range t.graph.Nodes {
		if lowering.Quantized(n) {
			weights := n.Inputs[graph.SlotWeight].Value
			bits[n.Name] = 8 * float64(modelfile.StoredSize(weights)) / float64(len(weights.Int8s))
		}
	}
	for _, layer := range s.found.Layers {
		t.Bits = append(t.Bits, bits[layer.Name])
	}
	return t, err
}

// tryGiven comes before the curve, since a size that cannot be met refuses the call.
func (s *study) tryGiven(ctx context.Context) (err error) {
	switch {
	case s.Budget == nil:
		s.result, err = s.try(ctx, s.Config)
	case s.Budget.accepts == nil:
		s.result, err = s.try(ctx, s.sized(s.Budget.bytes))
	}
	return err
}

// traceCurve goes from the 8-bit model down. If the budget is one of quality, the result is the smallest point that meets it.
func (s *study) traceCurve(ctx context.Context) error {
	var weights int64
	for _, layer := range s.found.Layers {
		weights += int64(layer.Weights)
	}
	widest, err := s.try(ctx, s.sized(0))
	if err != nil {
		return err
	}
	if s.consider(widest); s.result.graph == nil {
		return s.unreachable(widest.Point)
	}
	s.found.Curve = []Point{widest.Point}
	for _, bits := range slices.Backward(curveBits) {
		t, err := s.try(ctx, s.sized(max(widest.Bytes-weights*(8-bits)/8, 1)))
		if errors.As(err, new(*convert.SizeError)) {
			return nil
		} else if err != nil {
			return err
		}
		s.consider(t)
		s.found.Curve = slices.Insert(s.found.Curve, 0, t.Point)
	}
	return nil
}

// consider makes a model the result if it meets a budget of quality and is the smallest to, and reports whether it meets it.
func (s *study) consider(t trial) bool {
	accepted := s.Budget != nil && s.Budget.accepts != nil && s.Budget.accepts(t.Point, s.found.Float)
	if accepted && (s.result.graph == nil || t.Bytes < s.result.Bytes) {
		s.result = t
	}
	return accepted
}

// search bisects the sizes between the result and the point below it.
func (s *study) search(ctx context.Context) error {
	if s.Budget == nil || s.Budget.accepts == nil {
		return nil
	}
	low, high := int64(0), s.result.Bytes
	for _, p := range s.found.Curve {
		if p.Bytes < high {
			low = max(low, p.Bytes)
		}
	}
	for range searchRounds {
		middle, tooSmall := (low+high+1)/2, &convert.SizeError{}
		switch t, err := s.try(ctx, s.sized(middle)); {
		case errors.As(err, &tooSmall):
			low = tooSmall.Least
		case err != nil:
			return err
		case s.consider(t):
			high = middle
		default:
			low = middle
		}
	}
	return nil
}

func (s *study) unreachable(widest Point) error {
	gives := fmt.Sprintf("%.1f dB", widest.SNR)
	if s.Budget.needsLabels {
		gives = fmt.Sprintf("%.2f%%, against %.2f%% in float", 100**widest.Quality(), 100**s.found.Float.Quality())
	}
	return fmt.Errorf("no size has %s: even 8-bit weights give %s; relax the budget, widen the activations, or leave layers in float",
		s.budgetText(), gives)
}

func (s *study) budgetText() string {
	return strings.Replace(s.Budget.text, "accuracy", s.found.Float.Measure(), 1)
}
