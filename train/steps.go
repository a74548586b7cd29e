package train

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/eval/misfit"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// ownLoop is what a trainer has settled for the steps that its user takes.
type ownLoop struct {
	// HoldsNorms is set if the batch norms are trained ones. No re-estimation would make up for their lag.
	HoldsNorms bool `json:"holds_norms,omitempty"`
	// MostRate, unless it is 0, is the rate that the first step found.
	MostRate float64 `json:"most_rate,omitempty"`

	begun, thawed bool
	// sample holds the inputs of the first batch, until the first update has found a rate on them.
	sample []data.Array
}

// Step is Backward and then Update. It gives the loss of the batch before the update.
func (t *Trainer) Step(inputs, targets Tensors) (float64, error) {
	loss, err := t.Backward(inputs, targets)
	if err != nil {
		return loss, err
	}
	return loss, t.Update()
}

// Backward runs a batch forward and backward, and accumulates its gradients for Update. Targets go by output name. An
// error drops all accumulated gradients.
//
// Unless Thaw was called, a pretrained model is protected as in Run. The first batch calibrates it if it has no scales,
// and its batch norms stay frozen. With Options.Rate set, they do so only without labels or for fewer than 16 samples.
func (t *Trainer) Backward(inputs, targets Tensors) (float64, error) {
	batch, err := t.batchOf(inputs, targets)
	if err == nil && !t.own.begun {
		err = t.beginSteps(context.Background(), &batch)
	}
	if err != nil {
		t.pending = 0
		return 0, err
	}
	if t.own.HoldsNorms && !t.own.thawed && (t.options.Rate == 0 || len(batch.Targets) == 0 || t.samplesIn(&batch) < leastNormBatch) {
		for _, n := range t.graph.Nodes {
			if n.KeepsStatistics() && !n.Frozen {
				n.Frozen = true
				defer func() { n.Frozen = false }()
			}
		}
	}
	return t.backward(&batch, true)
}

func (t *Trainer) batchOf(inputs, targets Tensors) (batch data.Batch, err error) {
	if batch.Inputs, err = inputs.arrays("inputs", t.inputs); err != nil {
		return batch, err
	}
	batch.Targets, err = targets.arrays("outputs", t.outputs)
	return batch, err
}

// samplesIn gives 0 for a batch whose arrays do not agree on a number.
func (t *Trainer) samplesIn(batch *data.Batch) (samples int) {
	inputs := t.graph.Inputs()
	for i, a := range slices.Concat(batch.Inputs, batch.Targets) {
		axis := 0
		if i < len(batch.Inputs) {
			axis = inputs[i].Axis
		}
		if len(batch.Inputs) != len(inputs) || len(inputs) == 0 || axis >= len(a.Shape) || i > 0 && a.Shape[axis] != samples {
			return 0
		}
		samples = a.Shape[axis]
	}
	return samples
}

// beginSteps does with the first batch what Run does with its set.
func (t *Trainer) beginSteps(ctx context.Context, batch *data.Batch) error {
	r := &run{Trainer: t, Loop: Loop{Batch: t.samplesIn(batch)}}
	if r.Batch == 0 || misfit.NewNorms(t.graph, nil) || misfit.Untrained(t.graph) && t.teacher == nil {
		t.own.begun = true
		return nil
	}
	set, err := t.match(newBatchSet(batch, t.graph.Inputs(), r.Batch))
	if err != nil {
		return err
	}
	if _, err := r.boundProgram(batch, autograd.Evaluation); err != nil {
		return err
	}
	r.feed = newFeed(t, set, streamOrder, r.Batch, Augmentation{})
	// One batch says too little of the labels, and whoever gives a rate has taken charge.
	if err := r.checkFit(ctx, newBatchSet(&data.Batch{Inputs: batch.Inputs}, t.graph.Inputs(), r.Batch), t.options.Rate == 0); err != nil {
		return err
	}
	if r.follow(r.chooseRecipe()); t.options.Rate == 0 {
		r.Freezing.Norms = 0
	}
	switch rate := t.Rate(); {
	case t.own.thawed:
	case t.unobserved() != nil: // the ranges of one batch have yet to grow
		if err := r.calibrate(ctx); err != nil {
			return err
		}
		t.SetRate(rate)
	case r.spareRanges():
		t.freezeRanges()
	}
	if t.own.begun, t.own.HoldsNorms = true, !r.newNorms; t.options.Rate == 0 && !r.newNorms {
		t.own.sample = eval.CloneArrays(batch.Inputs)
	}
	return nil
}

// Update takes an optimizer step with the mean of the accumulated gradients, and writes the parameters into the graph.
//
// Without Options.Rate, the first Update of a pretrained model finds the learning rate that moves the float model's
// features and outputs by 2.5% of their standard deviation.
func (t *Trainer) Update() error {
	if t.pending == 0 {
		return errors.New("there is no gradient to update with; call Backward first")
	}
	if t.own.sample != nil {
		if err := t.findStepRate(); err != nil {
			t.pending = 0
			return t.atStep(err)
		}
	}
	if err := t.update(); err != nil {
		return err
	}
	t.model.Store()
	calibration.Mark(t.graph, nil) // which was a verdict on other weights
	return nil
}

const (
	// stepDrift is the share of their deviation by which a first step may move the features and the outputs of a trained
	// model. A run's trial allows more, since a run warms up, decays and can fall back on its start.
	stepDrift = 0.025
	// probeOctaves is how far below its ceiling the rate is tried, where the drift is in proportion to it.
	probeOctaves = 8
)

// findStepRate takes the step at a small rate, to see how far that moves the float model. It has only the samples of the
// step itself, whose loss would fall even at a harmful rate.
func (t *Trainer) findStepRate() error {
	inputs, wanted := t.own.sample, t.solver.Rate
	t.own.sample = nil
	t.measureUnits()
	before, err := t.floatFeatures(inputs)
	if err != nil {
		return err
	}
	trial := t.newTrial()
	if err := trial.step(probeOctaves); err != nil {
		return err
	}
	after, err := t.floatFeatures(inputs)
	if trial.undo(); err != nil {
		return err
	}
	var drift float64
	for i := range before {
		drift = max(drift, relativeDistance(before[i].Floats, after[i].Floats))
	}
	t.lowerRates(trial.rate, trial.scaleRate, max(probeOctaves+math.Log2(drift/stepDrift), 0))
	t.own.MostRate = t.baseRate
	t.SetRate(wanted)
	return nil
}

// floatFeatures gives what the last layers of the float model read, and its outputs unless those layers are new.
func (t *Trainer) floatFeatures(inputs []data.Array) ([]data.Array, error) {
	float, err := convert.Graph(t.Graph(), convert.Options{Unquantized: true})
	if err != nil {
		return nil, err
	}
	if misfit.NewHead(t.graph) && t.teacher == nil {
		float.Outputs = nil
	}
	_, beforeLayer := lowering.AroundLayers(float)
	for _, n := range float.Nodes {
		if n.Op.Weighted() && !beforeLayer[n] {
			float.Outputs = append(float.Outputs, graph.Output{Name: hintName(n.Name), Node: n.Inputs[graph.SlotX]})
		}
	}
	r, err := eval.New(float, t.options.Threads)
	if err != nil {
		return nil, err
	}
	return r.Run(context.Background(), inputs)
}

// relativeDistance gives the root mean square of b − a over the deviation of a, or over its size if that is all alike.
func relativeDistance(a, b []float32) float64 {
	var sum, squares, distance float64
	for i, v := range a {
		if d := float64(b[i] - v); finite(d) {
			sum, squares, distance = sum+float64(v), squares+float64(v)*float64(v), distance+d*d
		}
	}
	if variation := squares - sum*sum/float64(len(a)); variation > 1e-9*squares {
		squares = variation
	}
	if squares == 0 {
		return 0
	}
	return math.Sqrt(distance / squares)
}

// batchSet shows one batch as a set.
type batchSet struct {
	arrays  []data.Array
	fields  []data.Field
	samples int
}

func newBatchSet(batch *data.Batch, inputs []*graph.Node, samples int) *batchSet {
	s := &batchSet{arrays: slices.Concat(batch.Inputs, batch.Targets), samples: samples}
	for i, a := range s.arrays {
		f := data.Field{Name: a.Name, Target: i >= len(inputs), Integer: a.Integer}
		if !f.Target {
			f.Axis = inputs[i].Axis
		}
		f.Shape = slices.Delete(slices.Clone(a.Shape), f.Axis, f.Axis+1)
		s.fields = append(s.fields, f)
	}
	return s
}

func (s *batchSet) Len() int             { return s.samples }
func (s *batchSet) Fields() []data.Field { return s.fields }

func (s *batchSet) Read(dst []float32, field int, indices []int) error {
	f := s.fields[field]
	run := graph.Elements(f.Shape[f.Axis:])
	for _, index := range indices {
		for block := range slices.Chunk(s.arrays[field].Floats, s.samples*run) {
			dst = dst[copy(dst, block[index*run:][:run]):]
		}
	}
	return nil
}
