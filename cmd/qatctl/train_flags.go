package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/train"
)

// The defaults suit fine-tuning: a short run in which the rate falls to zero.
const (
	defaultEpochs     = 2
	defaultAdamWDecay = 0.01
)

type trainFlags struct {
	data, validation       string
	heldOut                float64
	distill, thaw, newHead bool
	loss                   lossFlags

	optimizer, schedule, metric string
	momentum, weightDecay       float64
	warmup, stepFactor          float64
	stepEpochs                  int

	options train.Options
	loop    train.Loop
	source  sourceFlags
}

func (f *trainFlags) register(cmd *cobra.Command) {
	f.loop = train.Loop{Epochs: defaultEpochs, Accumulate: 1, Freezing: train.DefaultFreezing()}
	f.options.Distillation = train.Distillation{Share: train.DefaultTeacherShare, Temperature: train.DefaultTemperature}
	f.optimizer, f.schedule, f.momentum, f.stepEpochs, f.stepFactor = "adam", "cosine", 0.9, 1, 0.1
	flags, o, l := cmd.Flags(), &f.options, &f.loop

	dataFlag(cmd, &f.data, "DATA to train on")
	outputFlag(cmd, &l.Checkpoint, "checkpoint to write, during the run and at its end")
	pathFlag(cmd, &f.validation, "val", "", "DATA to score at the start and after each epoch")
	floatFlag(cmd, &f.heldOut, "val-share", belowOne, "or hold out this share of --data for that (default 0.1 to 0.2 for a trained model)")
	flags.BoolVar(&l.KeepBest, "keep-best", false, "hold out a share for a model that is trained from scratch too")
	flags.BoolVar(&l.KeepLast, "keep-last", false, "end with the last step, even if the start or an earlier epoch scored better")
	forceFlag(cmd, forceMisfit+", as for a new domain")
	choiceFlag(cmd, &f.metric, "metric", []string{string(train.ByAccuracy), string(train.ByLoss)}, "what counts as best (default balanced accuracy if there are labels, and mAP for a detector)")
	intFlag(cmd, &l.Patience, "patience", 1, unbounded, "stop after this many epochs without a better score, and keep the best")
	intFlag(cmd, &l.Epochs, "epochs", 1, unbounded, "passes over the data")
	intFlag(cmd, &l.Batch, "batch", 1, unbounded, "samples in a batch (default 64, or less for a small set without labels)")
	floatFlag(cmd, &o.Rate, "lr", positive, "learning rate (default found by trial)")
	flags.Uint64Var(&o.Seed, "seed", 0, "seed `N` of the order of the data, augmentation and dropout")
	flags.BoolVar(&l.Resume, "resume", false, "go on from the output file, if it exists")
	flags.BoolVar(&l.NewData, "new-data", false, "even though the data has changed, as when a broken file was removed")
	intFlag(cmd, &l.SaveEvery, "save-every", 0, unbounded, "steps between checkpoints (default about one a minute)")
	pathFlag(cmd, &l.Log, "log", "", "metrics log to write, a line of JSON for each step")
	threadsFlag(cmd, &o.Threads)

	flags.BoolVar(&f.newHead, "new-head", false, "replace the last layer of a float model by one for the classes of the data, or add one to an encoder")
	flags.StringSliceVar(&l.Freeze, "freeze", nil, "leave the layers with these `PATHS` as they are; * stands for any text, and head for the last layers")
	flags.StringSliceVar(&l.TrainOnly, "train-only", nil, "or all but those with these `PATHS`")
	f.loss.register(cmd)
	f.source.samples.registerIgnoring(cmd)
	choiceFlag(cmd, &f.optimizer, "optimizer", []string{"adam", "adamw", "sgd"}, "optimizer")
	floatFlag(cmd, &f.momentum, "momentum", belowOne, "momentum of sgd, or the first beta of adam")
	floatFlag(cmd, &f.weightDecay, "weight-decay", nonNegative, fmt.Sprintf("weight decay (default 0, or %v for adamw)", defaultAdamWDecay))
	floatFlag(cmd, &o.ScaleRate, "scale-lr", positive, fmt.Sprintf("learning rate of the logarithms of learned scales (default up to %v)", train.DefaultScaleRate))
	intFlag(cmd, &l.Accumulate, "accumulate", 1, unbounded, "batches in a step")
	floatFlag(cmd, &o.ClipNorm, "clip-norm", nonNegative, "scale down gradients whose joint norm is above this")

	choiceFlag(cmd, &f.schedule, "schedule", []string{"cosine", "step", "constant"}, "schedule of the learning rate")
	floatFlag(cmd, &f.warmup, "warmup", belowOne, "share of the run over which the rate first rises (default 0.1 with no --lr and no --schedule)")
	intFlag(cmd, &f.stepEpochs, "step-epochs", 1, unbounded, "epochs between the drops of --schedule step")
	floatFlag(cmd, &f.stepFactor, "step-factor", someShare, "what each drop multiplies the rate by")
	floatFlag(cmd, &l.Freezing.Norms, "freeze-norms", share, "share of the run after which batch norms freeze; 0 without labels or in small batches, unless a flag of freezing is given")
	floatFlag(cmd, &l.Freezing.Observers, "freeze-observers", share, "share of the run after which scales freeze")
	flags.BoolVar(&f.thaw, "thaw", false, "free the scales and batch norms that an earlier run left frozen")
	intFlag(cmd, &l.Freezing.Reestimate, "reestimate", 0, unbounded, "batches on which batch norms measure afresh before they freeze")

	intFlag(cmd, &l.Augmentation.Crop, "crop", 0, unbounded, "pad each sample by this much, and crop it at random")
	flags.BoolVar(&l.Augmentation.Flip, "flip", false, "mirror half of the samples")

	pathFlag(cmd, &f.source.teacher, "teacher", "", "MODEL whose outputs to learn too; then the data needs no labels")
	flags.BoolVar(&f.distill, "distill", false, "take the float form of MODEL as the teacher")
	floatFlag(cmd, &o.Distillation.Share, "teacher-share", someShare, "the teacher's part of the loss")
	floatFlag(cmd, &o.Distillation.Temperature, "temperature", positive, "divisor of the logits of both models")

	f.source.registerWithSamples(cmd)
	cmd.MarkFlagsMutuallyExclusive("val", "val-share")
	cmd.MarkFlagsMutuallyExclusive("keep-last", "keep-best")
	cmd.MarkFlagsMutuallyExclusive("keep-last", "patience")
	cmd.MarkFlagsMutuallyExclusive("teacher", "distill")
}

// resolve checks the flags against each other, and completes the options and the loop.
func (f *trainFlags) resolve(c *call) error {
	switch f.optimizer {
	case "sgd":
		f.options.Optimizer = train.SGD(f.momentum)
	case "adam":
		f.options.Optimizer = train.Adam()
	case "adamw":
		f.options.Optimizer = train.AdamW(defaultAdamWDecay)
	}
	if f.options.Optimizer.Momentum = f.momentum; c.given("weight-decay") {
		f.options.Optimizer.WeightDecay = f.weightDecay
	}
	f.options.Loss = f.loss.loss()
	f.loop.Schedule = map[string]train.Schedule{
		"cosine": train.Cosine(), "step": train.StepDecay(f.stepEpochs, f.stepFactor), "constant": train.Constant(),
	}[f.schedule]
	if f.warmup > 0 {
		f.loop.Schedule = train.Warmup(f.warmup, f.loop.Schedule)
	}
	if !c.given("schedule") && !c.given("warmup") {
		f.loop.Schedule = nil
	}
	if !slices.ContainsFunc([]string{"freeze-norms", "freeze-observers", "reestimate"}, c.given) {
		f.loop.Freezing = nil
	}
	f.loop.Metric, f.options.Force = train.Metric(f.metric), c.force
	distills := f.source.teacher != "" || f.distill
	if !distills {
		f.options.Distillation = train.Distillation{}
	}
	return cmp.Or(
		c.requires("--resume", f.loop.Resume, "new-data"),
		c.requires("--schedule step", f.schedule == "step", "step-epochs", "step-factor"),
		c.requires("--teacher or --distill", distills, "teacher-share", "temperature"),
	)
}
