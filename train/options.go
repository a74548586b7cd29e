package train

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
)

// The settings that stand for a zero.
const (
	// DefaultRate is the learning rate of Adam and AdamW on a float model, and DefaultSGDRate that of SGD.
	DefaultRate    = 1e-3
	DefaultSGDRate = 1e-2
	// DefaultScaleRate is about the share by which a learned scale can change in one step.
	DefaultScaleRate = 1e-2
	// DefaultTemperature and DefaultTeacherShare are those of a Distillation.
	DefaultTemperature  = 2
	DefaultTeacherShare = 0.5
)

// Options says how a Trainer takes a step. The zero value is Adam on all processors, with a rate that
// suits the model and a loss that suits each target.
type Options struct {
	// Loss serves every output that has a target and no entry in Losses.
	Loss Loss
	// Losses holds losses by output name. The loss of a step is the sum over the outputs.
	Losses map[string]Loss

	Optimizer Optimizer
	// Rate is the learning rate, and ScaleRate that of the logarithms of learned scales. On a prepared
	// model, Adam's default Rate is 1.5% of the mean magnitude of the weights. The first step lowers both
	// defaults to what a trained model can bear.
	Rate, ScaleRate float64
	// ClipNorm, if it is positive, scales down gradients whose joint Euclidean norm is above it.
	ClipNorm float64

	// Distillation adds a teacher, if it has one.
	Distillation Distillation

	// Force trains on data that does not seem to fit the model, as when the model is to move to a new domain.
	// Without it that is a data.ErrMisfit.
	Force bool
	// Seed decides the order of the data, augmentation and dropout.
	Seed uint64
	// Threads is how many threads a step uses, or 0 for one per processor. Ranks on one machine divide those.
	Threads int
}

// Distillation trains a model to give the outputs of another, which also works without labels.
//
// Under cross-entropy the loss is the divergence between the two models' softmaxes. Any other loss
// takes the teacher's output as its target. With no target and no loss, the loss is the squared error
// relative to the teacher's variance.
type Distillation struct {
	// Teacher is usually the float model that was prepared. It has the same inputs and outputs.
	Teacher *graph.Graph
	// Share is the teacher's part of the loss of an output that has a target too, up to 1.
	Share float64
	// Temperature divides the logits of both models.
	Temperature float64
}

// resolved checks the options against a model and fills in the defaults, all but the rate.
func (o Options) resolved(outputs []string) (Options, error) {
	o.Optimizer, o.Losses = o.Optimizer.orDefault(), maps.Clone(o.Losses)
	threads, _ := ranks.Threads()
	o.ScaleRate, o.Threads = cmp.Or(o.ScaleRate, DefaultScaleRate), cmp.Or(o.Threads, threads)
	d := &o.Distillation
	if d.Teacher == nil && *d != (Distillation{}) {
		return o, errors.New("distillation needs a teacher")
	}
	d.Share, d.Temperature = cmp.Or(d.Share, DefaultTeacherShare), cmp.Or(d.Temperature, DefaultTemperature)
	problems := []error{
		o.Optimizer.validate(), checkAmount("the learning rate", o.Rate), checkAmount("the rate of scales", o.ScaleRate),
		checkAmount("the clipping norm", o.ClipNorm), o.Loss.validate("the loss"),
		checkShare("the teacher's share", d.Share), checkAmount("the temperature", d.Temperature),
		checkAmount("the number of threads", float64(o.Threads)),
	}
	for _, name := range slices.Sorted(maps.Keys(o.Losses)) {
		if !slices.Contains(outputs, name) {
			return o, fmt.Errorf("there is a loss for %q, but the model's outputs are %q", name, outputs)
		}
		problems = append(problems, o.Losses[name].validate("the loss of "+name))
	}
	return o, errors.Join(problems...)
}

func checkShare(name string, share float64) error {
	if share >= 0 && share <= 1 {
		return nil
	}
	return fmt.Errorf("%s must be between 0 and 1, but is %v", name, share)
}

func (o Options) lossOf(output string) Loss {
	if loss, own := o.Losses[output]; own {
		return loss
	}
	return o.Loss
}
