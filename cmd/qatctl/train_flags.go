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

	beginGroup(cmd, "Data")
	dataFlag(cmd, &f.data, "DATA to train on")
	intFlag(cmd, &l.Epochs, "epochs", 1, unbounded, "number of epochs")
	intFlag(cmd, &l.Batch, "batch", 1, unbounded, "batch size (default 64, or less for a small unlabelled dataset)")
	intFlag(cmd, &l.Augmentation.Crop, "crop", 0, unbounded, "augment: pad each sample by N, then take a random crop")
	flags.BoolVar(&l.Augmentation.Flip, "flip", false, "augment: random horizontal flip")
	flags.Uint64Var(&o.Seed, "seed", 0, "random seed `N` for shuffling, augmentation and dropout")

	beginGroup(cmd, "Checkpoints")
	outputFlag(cmd, &l.Checkpoint, "checkpoint to write, during the run and at its end")
	intFlag(cmd, &l.SaveEvery, "save-every", 0, unbounded, "steps between checkpoints (default about once a minute)")
	flags.BoolVar(&l.Resume, "resume", false, "resume from the output file, if it exists")
	flags.BoolVar(&l.NewData, "new-data", false, "resume even though the data has changed, as after removing a broken file")
	pathFlag(cmd, &l.Log, "log", "", "metrics log to write, one JSON line per step")

	beginGroup(cmd, "Validation")
	pathFlag(cmd, &f.validation, "val", "", "DATA to validate on, at the start and after each epoch")
	floatFlag(cmd, &f.heldOut, "val-share", belowOne, "fraction of --data to hold out instead (default 0.1 to 0.2 if pretrained)")
	choiceFlag(cmd, &f.metric, "metric", []string{string(train.ByAccuracy), string(train.ByLoss)}, "picks the best epoch: %s (default balanced accuracy or mAP)")
	intFlag(cmd, &l.Patience, "patience", 1, unbounded, "stop early after N epochs without improvement, and keep the best")
	flags.BoolVar(&l.KeepBest, "keep-best", false, "hold out data and keep the best epoch when training from scratch too")
	flags.BoolVar(&l.KeepLast, "keep-last", false, "keep the final weights, even if earlier ones scored better")

	beginGroup(cmd, "Optimizer")
	choiceFlag(cmd, &f.optimizer, "optimizer", []string{"adam", "adamw", "sgd"}, "one of %s")
	floatFlag(cmd, &o.Rate, "lr", positive, "learning rate (default found by trial)")
	floatFlag(cmd, &o.ScaleRate, "scale-lr", positive, fmt.Sprintf("learning rate of learned scales, in log space (default up to %v)", train.DefaultScaleRate))
	floatFlag(cmd, &f.momentum, "momentum", belowOne, "SGD momentum, or Adam's beta1")
	floatFlag(cmd, &f.weightDecay, "weight-decay", nonNegative, fmt.Sprintf("weight decay (default 0, or %v for adamw)", defaultAdamWDecay))
	intFlag(cmd, &l.Accumulate, "accumulate", 1, unbounded, "accumulate gradients over N batches per step")
	floatFlag(cmd, &o.ClipNorm, "clip-norm", nonNegative, "clip the global gradient norm to X")

	beginGroup(cmd, "Learning rate schedule")
	choiceFlag(cmd, &f.schedule, "schedule", []string{"cosine", "step", "constant"}, "one of %s")
	floatFlag(cmd, &f.warmup, "warmup", belowOne, "fraction of the run to warm up for (default 0.1 without --lr or --schedule)")
	intFlag(cmd, &f.stepEpochs, "step-epochs", 1, unbounded, "epochs between decays, for --schedule step")
	floatFlag(cmd, &f.stepFactor, "step-factor", someShare, "decay factor (gamma), for --schedule step")

	f.loss.register(cmd)
	f.source.samples.registerIgnoring(cmd)

	beginGroup(cmd, "Freezing (without these, batch norms start frozen if batches are small or unlabelled)")
	floatFlag(cmd, &l.Freezing.Norms, "freeze-norms", share, "freeze batch norms after this fraction of the run")
	floatFlag(cmd, &l.Freezing.Observers, "freeze-observers", share, "freeze observers after this fraction of the run")
	intFlag(cmd, &l.Freezing.Reestimate, "reestimate", 0, unbounded, "batches to re-estimate batch norms on before freezing")

	beginGroup(cmd, "Transfer learning")
	flags.BoolVar(&f.newHead, "new-head", false, "give a float model or an encoder a new head for the data's classes")
	flags.StringSliceVar(&l.Freeze, "freeze", nil, "freeze these module `PATHS`; * is a wildcard, head means the last layers")
	flags.StringSliceVar(&l.TrainOnly, "train-only", nil, "freeze all but these module `PATHS`")
	flags.BoolVar(&f.thaw, "thaw", false, "unfreeze the observers and batch norms that an earlier run froze")

	beginGroup(cmd, "Distillation (the data then needs no labels)")
	pathFlag(cmd, &f.source.teacher, "teacher", "", "teacher model")
	flags.BoolVar(&f.distill, "distill", false, "use the unquantized MODEL as the teacher")
	floatFlag(cmd, &o.Distillation.Share, "teacher-share", someShare, "weight of the distillation loss")
	floatFlag(cmd, &o.Distillation.Temperature, "temperature", positive, "softmax temperature of both models")

	beginGroup(cmd, generalGroup)
	forceFlag(cmd, forceMisfit+", as in a new domain")
	threadsFlag(cmd, &o.Threads)

	f.source.registerWithSamples(cmd)
	cmd.MarkFlagsMutuallyExclusive("val", "val-share")
	cmd.MarkFlagsMutuallyExclusive("keep-last", "keep-best")
	cmd.MarkFlagsMutuallyExclusive("keep-last", "patience")
	cmd.MarkFlagsMutuallyExclusive("teacher", "distill")
}

// resolve checks the flags against each other, and completes the options and the loop.
func (f *trainFlags) resolve(c *call) error {
	f.options.Optimizer = map[string]train.Optimizer{
		"sgd": train.SGD(f.momentum), "adam": train.Adam(), "adamw": train.AdamW(defaultAdamWDecay),
	}[f.optimizer]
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
