// Package train fits a float or a prepared model to data.
//
// A [Trainer] lowers the model onto gorgonia, one node for each fused layer. [Trainer.Run] is the whole
// loop, with schedules, validation and checkpoints; [Trainer.Step] is one step of a loop of your own.
// The same seed and number of threads give the same result, bit for bit, on one kind of CPU.
//
// In a program that was built with the tag mpi and started by mpirun, Run shares each batch among the ranks.
package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
)

// ErrNotFinite means that a step met NaN or an infinity. Such a step updates no parameter.
var ErrNotFinite = autograd.ErrNotFinite

// currentDefaults is the edition of the defaults. A run goes on with the one that it began with: 0 for release
// 0a8e827, and 1 for eb7e470, which held nothing out and took any gain for one.
const currentDefaults = 2

// Trainer trains one graph in place. It is not safe for concurrent use.
type Trainer struct {
	graph           *graph.Graph
	options         Options
	isa             kernels.ISA
	inputs, outputs []string
	teacher         *teacher
	detector        detector
	padding         *eval.Padding
	own             ownLoop
	// balance holds the class weights that a run has found, by output.
	balance map[string][]float64
	// hints names the layers whose inputs are compared with the teacher's.
	hints []string

	// group holds the ranks that share a run, while it lasts, and is otherwise nil.
	group *ranks.Group
	model *autograd.Model
	// programs holds the plans of recent batch shapes, the latest first.
	programs []*program
	// trained is the program that last went backward.
	trained *program

	// params are those that solver moves, slot by slot.
	params []*autograd.Param
	solver *Solver
	scales scaleSolver
	// baseRate and scaleRate are the learning rates before any schedule.
	baseRate, scaleRate float64
	scaleRateGiven      bool
	// defaults is the edition of them that the trainer follows.
	defaults int

	// pending counts the batches whose gradients wait for an update.
	pending int
	// norm is that of the gradients of the last update, before clipping.
	norm float64
}

// New gives a trainer for a float or prepared graph. Nothing else may change the graph while it is trained.
func New(g *graph.Graph, options Options) (*Trainer, error) {
	if g == nil {
		return nil, errors.New("there is no model to train")
	}
	t := &Trainer{graph: g, defaults: currentDefaults, balance: map[string][]float64{}, scaleRateGiven: options.ScaleRate > 0}
	t.inputs, t.outputs = eval.Names(g)
	var err error
	if t.options, err = options.resolved(t.outputs); err != nil {
		return nil, err
	}
	if t.isa, err = kernels.DefaultISA(); err != nil {
		return nil, err
	}
	if err := t.start(); err != nil {
		return nil, err
	}
	if t.padding, err = eval.NewPadding(g); err != nil {
		return nil, err
	}
	if t.detector.layout, err = detect.Of(g); err != nil {
		return nil, err
	}
	if g := t.options.Distillation.Teacher; g != nil {
		if t.teacher, err = newTeacher(g, t); err != nil {
			return nil, fmt.Errorf("the teacher: %w", err)
		}
	}
	return t, nil
}

// start reads the graph as it is now.
func (t *Trainer) start() error {
	model, err := autograd.New(t.graph, autograd.Options{ISA: t.isa, Threads: t.options.Threads})
	if err != nil {
		return err
	}
	model.Inherit(t.model)
	t.model, model.Ranks, t.programs, t.trained = model, t.group, nil, nil
	t.resetOptimizer()
	return nil
}

func (t *Trainer) resetOptimizer() {
	t.params, t.pending, t.baseRate, t.scaleRate = nil, 0, t.chooseRate(), t.options.ScaleRate
	t.solver = newSolver(t.options.Optimizer, t.baseRate, t.isa, t.model.Team())
	t.scales = scaleSolver{Solver: newSolver(Adam(), t.options.ScaleRate, t.isa, t.model.Team())}
	for _, p := range t.model.Params() {
		if p.Scale {
			t.scales.add(p)
		} else {
			t.params = append(t.params, p)
			t.solver.add(p.Values)
		}
	}
}

// Graph gives the graph that New was given, with the current parameters. Within a callback of Run, only this call brings
// them up to date.
func (t *Trainer) Graph() *graph.Graph {
	t.model.Store()
	return t.graph
}

// Steps gives the number of updates so far.
func (t *Trainer) Steps() int { return t.solver.steps }

// backward sums the gradients over the ranks if the batch is the last of its step.
func (t *Trainer) backward(batch *data.Batch, last bool) (float64, error) {
	earlier := t.pending
	if t.pending, t.trained = 0, nil; earlier == 0 {
		t.model.ClearGradients()
	}
	p, err := t.programFor(batch.Inputs, autograd.Training)
	if err != nil {
		return 0, err
	}
	if err := p.train(batch, t.seed(streamDropout, t.Steps(), earlier), last); err != nil {
		return 0, t.atStep(err)
	}
	t.pending, t.trained = earlier+1, p
	p.recordShapes()
	return p.loss, nil
}

func (t *Trainer) atStep(err error) error {
	if errors.Is(err, ErrNotFinite) {
		err = fmt.Errorf("%w; check the data, lower the learning rate or clip the gradients", err)
	}
	return fmt.Errorf("step %d: %w", t.Steps()+1, err)
}

// update moves the parameters by the mean gradient of the batches that are waiting.
func (t *Trainer) update() error {
	scale := 1 / float64(t.pending)
	t.pending = 0
	if err := checkAmount("the learning rate", t.solver.Rate); err != nil {
		return t.atStep(err)
	}
	for i, p := range t.params {
		t.solver.slots[i].gradient = p.Gradient()
	}
	t.scales.gather()
	norm, culprit := t.solver.norm()
	if culprit >= 0 {
		return t.atStep(t.params[culprit].Node.Wrap(fmt.Errorf("in its gradient, %w", ErrNotFinite)))
	}
	if _, culprit = t.scales.norm(); culprit >= 0 {
		return t.atStep(t.scales.scales[culprit].Node.Wrap(fmt.Errorf("in the gradient of its scale, %w", ErrNotFinite)))
	}
	t.scales.step(scale)
	if t.norm = norm * scale; t.options.ClipNorm > 0 && t.norm > t.options.ClipNorm {
		scale *= t.options.ClipNorm / t.norm
	}
	t.solver.step(scale)
	t.model.Changed()
	return nil
}

// Forward runs the model in eval mode, and changes no state. A prepared model gives the bits that it will give once
// converted.
func (t *Trainer) Forward(inputs Tensors) (Tensors, error) {
	batch, err := t.batchOf(inputs, nil)
	if err != nil {
		return nil, err
	}
	p, err := t.programFor(batch.Inputs, autograd.Evaluation)
	if err != nil {
		return nil, err
	}
	if err := p.forward(batch.Inputs, 0); err != nil {
		return nil, err
	}
	return p.tensors(), nil
}

// Outputs gives a copy of the outputs of the last Step or Backward, or nil.
func (t *Trainer) Outputs() Tensors {
	if t.trained == nil {
		return nil
	}
	return t.trained.tensors()
}

// Gradient gives a copy of a parameter's gradient, summed over the batches accumulated so far, or else over those of the
// last update.
func (t *Trainer) Gradient(name string) (*tensor.Dense, error) {
	i := slices.IndexFunc(t.params, func(p *autograd.Param) bool { return p.Node.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the model has no trainable parameter %q", name)
	}
	return dense(t.params[i].StoredGradient(), t.params[i].Node.Value.Shape), nil
}

// The streams of random numbers. Each is a function of the seed and the position in the run, which
// are therefore all the random state there is to save.
const (
	streamOrder = iota
	streamAugment
	streamDropout
	streamStatistics
	streamTrial
)

// seed gives the seed of a stream at some step or epoch, and batch within it.
func (t *Trainer) seed(stream, position, batch int) uint64 {
	var mixer rand.PCG
	seed := t.options.Seed
	for _, word := range [...]int{stream, position, batch} {
		mixer.Seed(seed, uint64(word))
		seed = mixer.Uint64()
	}
	return seed
}
