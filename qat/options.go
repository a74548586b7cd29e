package qat

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/train"
)

// Option configures a call. Giving one to a call that does not take it is an error.
type Option struct {
	name  string
	calls []string
	set   func(*settings)
}

const (
	prepareCall   = "Prepare"
	calibrateCall = "Calibrate"
	trainCall     = "Train"
	convertCall   = "Convert"
	evaluateCall  = "Evaluate"
)

// DefaultSamples is the default number of calibration samples.
const DefaultSamples = calibration.DefaultSamples

type settings struct {
	config                     prepare.Config
	weightBits, activationBits int
	maxSize                    int64
	target                     prepare.Target
	calibration                calibration.Options
	force                      bool
	verdict                    *analyze.Verdict
	training                   train.Options
	loop                       train.Loop
	history                    *train.Result
	callback                   func(train.Progress)
	teachers                   []any
	conversion                 convert.Options
	batch, threads             int
	seed                       uint64
	progress                   io.Writer
	// silent is set if the caller has taken charge of the warnings, as by Progress.
	silent bool
}

func option(name string, set func(*settings), calls ...string) Option {
	return Option{name, calls, set}
}

// begin gives the graph and the settings of a call.
func begin(call string, model any, options []Option) (*graph.Graph, *settings, error) {
	s := &settings{calibration: calibration.Defaults(), loop: train.Loop{Epochs: 1}, progress: io.Discard}
	for _, o := range options {
		if o.set == nil {
			continue
		}
		if !slices.Contains(o.calls, call) {
			return nil, nil, fmt.Errorf("qat.%s is an option of %s, not of %s", o.name, strings.Join(o.calls, ", "), call)
		}
		o.set(s)
	}
	if min(s.batch, s.threads, s.calibration.Samples) < 0 {
		return nil, nil, fmt.Errorf("a batch of %d, %d threads and %d samples must not be negative", s.batch, s.threads, s.calibration.Samples)
	}
	if err := checkInPlace(call, model); err != nil {
		return nil, nil, err
	}
	g, err := graphOf(model)
	return g, s, err
}

// tell writes lines to Progress. If there is none, those that begin with "warning:" go to package slog.
func (s *settings) tell(lines ...string) {
	for _, line := range lines {
		if warning, is := strings.CutPrefix(line, "warning: "); is && !s.silent {
			slog.Warn("qat: " + warning)
		} else if line != "" {
			_, _ = fmt.Fprintln(s.progress, line)
		}
	}
}

// Force has Calibrate, Train and Evaluate accept data that does not seem to fit the model, as for a new domain. It has
// Convert accept a collapsed model.
func Force() Option {
	return option("Force", func(s *settings) { s.force = true }, calibrateCall, trainCall, evaluateCall, convertCall)
}

// Config has Prepare follow a configuration, which can set widths and observers layer by layer.
func Config(config prepare.Config) Option {
	return option("Config", func(s *settings) { s.config = config }, prepareCall)
}

// WeightBits has Prepare give weights 2 to 8 bits, in place of the default of a Config.
func WeightBits(bits int) Option {
	return option("WeightBits", func(s *settings) { s.weightBits = bits }, prepareCall)
}

// ActivationBits has Prepare give activations 2 to 8 bits, in place of the default of a Config.
func ActivationBits(bits int) Option {
	return option("ActivationBits", func(s *settings) { s.activationBits = bits }, prepareCall)
}

// Target has Prepare follow the constraints of the runtime that will run the exported model. Prepare then also accepts a
// prepared or a trained model.
func Target(target prepare.Target) Option {
	return option("Target", func(s *settings) { s.target = target }, prepareCall)
}

// MaxSize has Prepare limit the size of the converted file, also after training. Calibration gives more bits to the more
// sensitive layers, and returns a convert.SizeError if the size cannot be met.
func MaxSize(bytes int64) Option {
	return option("MaxSize", func(s *settings) { s.maxSize = cmp.Or(bytes, -1) }, prepareCall)
}

// Samples has Calibrate use at most that many random samples, or all for 0.
func Samples(count int) Option {
	return option("Samples", func(s *settings) { s.calibration.Samples = count }, calibrateCall)
}

// CorrectBias turns Calibrate's bias correction on, which is the default, or off. It subtracts from each layer the mean
// error that quantizing its weights causes.
func CorrectBias(correct bool) Option {
	return option("CorrectBias", func(s *settings) { s.calibration.CorrectBias = correct }, calibrateCall)
}

// Rounding selects how Calibrate rounds weights. The default is GPTQ below 8 bits and under MaxSize.
func Rounding(rounding convert.Rounding) Option {
	return option("Rounding", func(s *settings) { s.calibration.Rounding = rounding }, calibrateCall)
}

// Promote says whether Calibrate may keep in float the few layers of an 8-bit model that cause most of its error. By
// default it may; see analyze.ReviewOptions.
func Promote(promote bool) Option {
	return option("Promote", func(s *settings) { s.calibration.Promote = promote }, calibrateCall)
}

// Verdict has Calibrate store its comparison with the float model in v, instead of writing it to Progress.
func Verdict(v *analyze.Verdict) Option {
	return option("Verdict", func(s *settings) { s.verdict = v }, calibrateCall)
}

// Epochs sets the number of epochs of Train. The default is 1.
func Epochs(count int) Option {
	return option("Epochs", func(s *settings) { s.loop.Epochs = count }, trainCall)
}

// Rate sets the peak learning rate of Train. By default it is found by trial.
func Rate(rate float64) Option {
	return option("Rate", func(s *settings) { s.training.Rate = rate }, trainCall)
}

// Optimizer sets the optimizer of Train. The default is Adam.
func Optimizer(optimizer train.Optimizer) Option {
	return option("Optimizer", func(s *settings) { s.training.Optimizer = optimizer }, trainCall)
}

// Schedule sets the learning rate schedule of Train. The default is cosine annealing.
func Schedule(schedule train.Schedule) Option {
	return option("Schedule", func(s *settings) { s.loop.Schedule = schedule }, trainCall)
}

// Loss sets the loss of Train for the named outputs or, with no names, for all the others. The default is chosen by the
// target; see train.Loss.
func Loss(loss train.Loss, outputs ...string) Option {
	return option("Loss", func(s *settings) {
		if len(outputs) == 0 {
			s.training.Loss = loss
		} else if s.training.Losses == nil {
			s.training.Losses = map[string]train.Loss{}
		}
		for _, output := range outputs {
			s.training.Losses[output] = loss
		}
	}, trainCall)
}

// Freeze keeps Train from updating some layers, modules or parameters. A path may have * as a wildcard, or be train.Head.
func Freeze(paths ...string) Option {
	return option("Freeze", func(s *settings) { s.loop.Freeze = append(s.loop.Freeze, paths...) }, trainCall)
}

// TrainOnly has Train update only these paths, and Freeze the rest.
func TrainOnly(paths ...string) Option {
	return option("TrainOnly", func(s *settings) { s.loop.TrainOnly = append(s.loop.TrainOnly, paths...) }, trainCall)
}

// Augment has Train crop and flip the samples at random.
func Augment(augmentation train.Augmentation) Option {
	return option("Augment", func(s *settings) { s.loop.Augmentation = augmentation }, trainCall)
}

// Distill has Train distill from a teacher, usually the float model. The data then needs no labels.
func Distill(teacher any) Option {
	return option("Distill", func(s *settings) { s.teachers = []any{teacher} }, trainCall)
}

// Validation sets the data that Train scores at the start and after each epoch, to keep the best model. Without it, Train
// holds out part of its data, unless it trains from scratch.
func Validation(set data.Set) Option {
	return option("Validation", func(s *settings) { s.loop.Validation = set }, trainCall)
}

// KeepLast has Train hold nothing out, and keep the last model even if that is worse than the first.
func KeepLast() Option {
	return option("KeepLast", func(s *settings) { s.loop.KeepLast = true }, trainCall)
}

// Metric sets the validation metric by which Train picks the best model.
func Metric(metric train.Metric) Option {
	return option("Metric", func(s *settings) { s.loop.Metric = metric }, trainCall)
}

// Patience has Train stop early after that many epochs without a better validation score.
func Patience(epochs int) Option {
	return option("Patience", func(s *settings) { s.loop.Patience = epochs }, trainCall)
}

// History has Train store the losses and scores of its run, even if that fails.
func History(result *train.Result) Option {
	return option("History", func(s *settings) { s.history = result }, trainCall)
}

// Callback has Train call a function after each step and each validation. To stop the run, cancel its context.
func Callback(call func(train.Progress)) Option {
	return option("Callback", func(s *settings) { s.callback = call }, trainCall)
}

// Checkpoint has Train save its whole state to a file about once a minute, on cancellation and at the end.
func Checkpoint(path string) Option {
	return option("Checkpoint", func(s *settings) { s.loop.Checkpoint = path }, trainCall)
}

// Resume has Train go on from its Checkpoint, if that file exists. Without it, an unfinished run there is an error.
func Resume() Option {
	return option("Resume", func(s *settings) { s.loop.Resume = true }, trainCall)
}

// NewData lets Resume continue on changed data.
func NewData() Option {
	return option("NewData", func(s *settings) { s.loop.NewData = true }, trainCall)
}

// DType has Convert store the weights of float layers as graph.F32, graph.BF16 or graph.F16. With
// graph.I8, a model with nothing quantized is an error.
func DType(dtype graph.DType) Option {
	return option("DType", func(s *settings) { s.conversion.DType = dtype }, convertCall)
}

// Unquantized has Convert give the float form of a prepared model.
func Unquantized() Option {
	return option("Unquantized", func(s *settings) { s.conversion.Unquantized = true }, convertCall)
}

// Seed seeds the sampling of Calibrate, and the shuffling, augmentation and dropout of Train.
func Seed(seed uint64) Option {
	return option("Seed", func(s *settings) { s.seed = seed }, calibrateCall, trainCall)
}

// Batch sets the batch size of Calibrate, Train and Evaluate. 0 is the default.
func Batch(size int) Option {
	return option("Batch", func(s *settings) { s.batch = size }, calibrateCall, trainCall, evaluateCall)
}

// Threads sets the threads of Calibrate, Train and Evaluate. 0, the default, is one per processor.
func Threads(count int) Option {
	return option("Threads", func(s *settings) { s.threads = count }, calibrateCall, trainCall, evaluateCall)
}

// Progress has Calibrate, Train and Evaluate print their progress: as a bar if w is a terminal, and otherwise as a few
// lines. Warnings go there too, and without it to package slog.
func Progress(w io.Writer) Option {
	return option("Progress", func(s *settings) {
		if s.progress, s.silent = w, true; w == nil {
			s.progress = io.Discard
		}
	}, calibrateCall, trainCall, evaluateCall, convertCall)
}
