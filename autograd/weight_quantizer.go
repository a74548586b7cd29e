package autograd

import (
	"fmt"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/quant"
)

// weightQuantizer turns the master weights of a layer into codes at every step, and takes their
// gradient back.
//
// Under a live batch norm the codes stand for W, and the normalization follows the convolution.
// Otherwise they stand for W·k, with an int32 bias, and the layer is the converted one.
type weightQuantizer struct {
	model   *Model
	master  *Param
	observe *graph.Node
	conv    kernels.Conv
	// inputs describes the input's scales at the last step. weights is what gets quantized: the master weights plus
	// their compensation, times each input channel's relative scale. It is in scratch, unless neither applies.
	inputs                         fold.Inputs
	weights, compensation, scratch []float32
	factors                        []float32

	fold  fold.Folding
	codes []int8
	// codeScales holds the dequantization scale of each channel.
	codeScales []float32
	// clamps says that some weight may lie beyond the last code.
	clamps bool

	moments  passes.Moments
	sums     passes.WeightSums
	identity passes.Affine
	observed [2]float32
}

// noBatchNorm stands for a layer with nothing to fold.
var noBatchNorm = &graph.Node{}

func newWeightQuantizer(m *Model, w *weights, observe *graph.Node) *weightQuantizer {
	channels := w.conv.Out
	return &weightQuantizer{
		model: m, master: w.master, observe: observe, conv: w.conv,
		codes: kernels.Aligned[int8](len(w.master.Values)), moments: passes.NewMoments(channels), identity: passes.NewAffine(channels),
		sums: passes.WeightSums{Weights: make([]float64, channels), Codes: make([]float64, channels)},
	}
}

// quantize updates the observer if it is live, and sets the codes for the unit's input.
func (q *weightQuantizer) quantize(u *Unit) error {
	q.takeInputs(u)
	f, state, live := &q.fold, q.observe.Observer, u.usesBatchStatistics()
	folded := u.Node
	if live && (!state.SeesFolded() || u.Node.Input(graph.SlotMean) == nil) {
		folded = noBatchNorm
	}
	if err := f.Fold(folded, len(q.moments.Lo)); err != nil {
		return fmt.Errorf("%w: %w", ErrNotFinite, err)
	}
	needs := observers.Nothing
	if u.training() {
		needs = q.model.observers[q.observe].Needs()
	}
	mayVanish := live && state.SeesFolded()
	measured := needs == observers.Range || mayVanish
	if measured {
		if q.model.passes.Measure(q.moments, q.weights); !q.moments.Finite() {
			return fmt.Errorf("its weights %q: %w", q.master.Node.Name, ErrNotFinite)
		}
	}
	if err := q.updateObserver(needs); err != nil {
		return fmt.Errorf("its weights %q: %w", q.master.Node.Name, err)
	}
	if live {
		clear(f.Offsets)
		state.Shifts = nil // the running mean takes their place
	}
	if err := f.Quantize(state, q.conv.FanIn(), q.inputs.Scales...); err != nil {
		return err
	}
	if q.codeScales, q.clamps = f.Scales, !measured; live {
		q.codeScales = f.Steps
	}
	for c := 0; measured && c < len(f.Steps); c++ {
		magnitude, step := q.magnitude(c), abs(f.Steps[c])
		if mayVanish && magnitude <= step/2 {
			// With no code but 0 the channel would be constant, and γ could never grow again.
			f.Steps[c] = max(magnitude/float32(f.Limit), quant.MinScale)
		} else if magnitude >= step*(float32(f.Limit)+0.5) {
			q.clamps = true
		}
	}
	q.model.passes.QuantizeWeights(q.codes, q.weights, f.Steps, f.Lowest, f.Limit)
	return nil
}

func (q *weightQuantizer) takeInputs(u *Unit) {
	if stored := q.observe.Observer.Compensation; q.compensation == nil && len(stored) == len(q.master.Values) { // as late as this for a Sweep
		q.compensation = make([]float32, len(stored))
		kernels.ToKernelOrder(q.conv, q.compensation, stored)
	}
	q.inputs.Set(u.Node, u.In[0].Type())
	if q.weights = q.master.Values; q.inputs.Shares != nil || q.compensation != nil {
		q.scratch = append(q.scratch[:0], q.master.Values...)
		if q.weights = q.scratch; q.compensation != nil {
			q.model.addTo(q.weights, q.compensation)
		}
		q.scaleByInput(q.weights, q.inputs.Shares)
	}
}

// scaleByInput multiplies each of some weights, in kernel order, by the factor of the channel that it reads.
func (q *weightQuantizer) scaleByInput(weights, factors []float32) {
	inputs, outputs := q.conv.In/q.conv.Groups, q.conv.Out/q.conv.Groups
	if q.inputs.Shares == nil {
		return
	}
	q.factors = q.factors[:0]
	for i := range len(weights) / outputs {
		q.factors = append(q.factors, factors[i%q.conv.Groups*inputs+i/q.conv.Groups%inputs])
	}
	q.model.floats.Mul(weights, weights, q.factors, kernels.Shape{Batch: len(q.factors), Pixels: outputs, Channels: 1}, nil)
}

// undoInputScales divides the relative scales of the input channels out again.
func (q *weightQuantizer) undoInputScales(weights []float32) {
	if q.inputs.Shares != nil {
		q.scaleByInput(weights, q.inputs.Inverses(q.conv.In))
	}
}

func (q *weightQuantizer) magnitude(c int) float32 { return max(-q.moments.Lo[c], q.moments.Hi[c]) }

func abs(x float32) float32 { return max(x, -x) }

// updateObserver feeds it W, or W·k if it sees them folded.
func (q *weightQuantizer) updateObserver(needs observers.Need) error {
	m, values := q.model, q.weights
	observer, folds := m.observers[q.observe], q.observe.Observer.SeesFolded()
	switch {
	case needs == observers.Nothing:
		return nil
	case needs == observers.Range && !folds:
		return observer.UpdateRange(q.moments.Lo, q.moments.Hi)
	case needs == observers.Range && !q.observe.Observer.PerChannel:
		largest := float32(0)
		for c, gain := range q.fold.Gains {
			largest = max(largest, q.magnitude(c)*abs(gain))
		}
		q.observed = [2]float32{-largest, largest}
		return observer.UpdateRange(q.observed[:1], q.observed[1:])
	case folds:
		folded := m.tempFloats(len(values))
		defer folded.release(&m.memory)
		m.floats.Affine(folded.data, values, q.fold.Gains, q.identity.Offset, nil)
		values = folded.data
	}
	return observer.UpdateChannels(values, len(q.fold.Gains), 1)
}

// backward is the straight-through estimator: it turns the gradient of the dequantized weights into that of the master
// weights, in place. It adds to the gradients of a learned scale and of a folded γ, which needs n's gradientSums.
func (q *weightQuantizer) backward(gradient []float32, n *norm) {
	f, state, scales := &q.fold, q.observe.Observer, q.model.learnedScale(q.observe)
	gains, folded := q.identity.Gain, !n.live && n.gamma != nil
	if folded {
		gains = f.Gains
	} else if !q.clamps && scales == nil {
		return
	}
	q.undoInputScales(gradient)
	defer q.scaleByInput(gradient, q.inputs.Shares)
	q.model.passes.QuantizeWeightsBackward(q.sums, gradient, q.weights, q.codes, f.Steps, gains, f.Lowest, f.Limit)
	for c, step := range f.Steps {
		// A channel whose scale was widened, as where k vanishes, does not follow its observer.
		i, follows := 0, step == state.Scales[0]/f.Gains[c] && f.Gains[c] != 0
		if state.PerChannel {
			i, follows = c, abs(step) == state.Scales[c]
		}
		if follows {
			rounding := q.sums.Codes[c] - q.sums.Weights[c]/float64(step)
			scales.addGradient(i, rounding*float64(q.codeScales[c])/float64(state.Scales[i]))
		}
		if !folded {
			continue
		}
		product := q.sums.Weights[c]
		if follows && !state.SeesFolded() {
			product = q.sums.Codes[c] * float64(step)
		}
		n.addFoldedGamma(c, product)
	}
}
