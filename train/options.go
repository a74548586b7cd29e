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

// The defaults of fields that are left zero.
const (
	// DefaultRate is the learning rate of Adam and AdamW on a float model, and DefaultSGDRate that of SGD.
	DefaultRate    = 1e-3
	DefaultSGDRate = 1e-2
	// DefaultScaleRate is the learning rate of learned scales: about the largest relative change in one step.
	DefaultScaleRate = 1e-2
	// DefaultTemperature and DefaultTeacherShare are those of a Distillation.
	DefaultTemperature  = 2
	DefaultTeacherShare = 0.5
)

// Options configures the steps of a Trainer. The zero value is Adam on all processors, with a learning rate that is found
// by trial and a loss that is chosen by the target.
type Options struct {
	// Loss applies to every output that has a target and no entry in Losses.
	Loss Loss
	// Losses holds losses by output name. The loss of a step is the sum over the outputs.
	Losses map[string]Loss

	Optimizer Optimizer
	// Rate is the learning rate, used as given for every parameter. If it is 0, each parameter's rate scales with the
	// magnitude of its channel (except in SGD), and the first step is tried at up to six rates to find one that a trained
	// model tolerates. The ceiling is DefaultRate or DefaultSGDRate; for Adam on a prepared model it is 1.5% of the mean
	// weight magnitude, at most 1e-2.
	//
	// ScaleRate is the learning rate of learned scales, which Adam moves in log space. It follows the schedule. The trial
	// lowers its default by the same factor as the rate.
	Rate, ScaleRate float64
	// ClipNorm, if positive, clips the total L2 norm of the gradients, like clip_grad_norm_. Learned scales are excluded.
	ClipNorm float64

	// Distillation is off unless its Teacher is set.
	Distillation Distillation

	// Force trains on data that does not seem to fit the model, as when the model is to move to a new domain.
	// Without it that is a data.ErrMisfit.
	Force bool
	// Seed seeds shuffling, augmentation and dropout.
	Seed uint64
	// Threads is how many threads a step uses, or 0 for one per processor. Ranks on one machine divide those.
	Threads int
}

// Distillation trains a model to reproduce the outputs of a teacher, and needs no labels.
//
// Under cross-entropy the teacher's term is T²·KL(teacher ‖ student). Any other loss takes the teacher's output as its
// target. With no target and no loss, the loss is log(1 + squared error / the teacher's variance). If the teacher then
// has about the student's weights, the inputs of the last layers and of up to 16 others are matched too, and dropout is
// off.
type Distillation struct {
	// Teacher is usually the float model that was prepared. It has the same inputs and outputs, and runs on each batch
	// after augmentation.
	Teacher *graph.Graph
	// Share is the weight of the teacher's term, up to 1, for an output that also has a target. The target gets the rest.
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
