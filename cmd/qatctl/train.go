package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
	"github.com/qatkit/qatkit/train/display"
)

func trainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "train MODEL --data DATA -o OUT",
		Short: "Run quantization-aware training, or train a float model",
		Long: `Fine-tune a prepared model with quantization-aware training, or train a float model in float.

A pretrained model is validated on held-out samples. If no epoch improves on the initial weights,
those are kept.

A checkpoint is saved about once a minute and on Ctrl-C: to OUT, or to OUT.unfinished if OUT already
holds a model. The same command with --resume continues, and gives the same bytes as an
uninterrupted run.

If qatctl is built with -tags mpi and started by mpirun, each batch is split across the ranks.`,
		Example: `  qatctl train prepared.safetensors --data train.npz --val test.npz -o trained.safetensors
  qatctl train prepared.safetensors --data photos/ --flip --epochs 10 --resume -o trained.safetensors
  qatctl train model.onnx --data photos/ --new-head --train-only head -o tuned.safetensors
  qatctl train prepared.safetensors --data unlabelled.npy --teacher model.onnx -o trained.safetensors`,
	}
	var f trainFlags
	f.register(cmd)
	return define(cmd, 1, f.run)
}

func (f *trainFlags) run(c *call) error {
	if err := f.resolve(c); err != nil {
		return err
	}
	if rank, _ := c.ctx.Value(rankKey{}).(int); rank == 0 { // the others may not even have the folder
		if err := f.checkOutputs(c); err != nil {
			return err
		}
	}
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	if g, err = f.withHead(c, g); err != nil {
		return err
	}
	t, err := f.trainer(c, g)
	if err != nil {
		return err
	}
	set, err := f.sets(c, g)
	if err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return err // a run that has not begun must not replace an earlier output
	}
	if g.Stage == graph.Float {
		c.note("%s is a float model and trains in float; for quantization-aware training, prepare it first", c.models[0])
	}
	lines := display.Display{To: c.log, Prepared: g.Stage == graph.Prepared, Tell: c.tell}
	f.loop.Progress, f.loop.Begin, f.loop.Stage = lines.Show, lines.Begin, lines.Stage
	result, err := t.Run(c.ctx, set, f.loop)
	stepped := lines.Close()
	switch {
	case err == nil:
		if !stepped {
			c.note("the run in %s was complete already", f.loop.Checkpoint)
		}
		defer c.tell(display.Warning(result, "--lr %s"))
		if result.Recipe != nil {
			c.verdict = result.Recipe.Verdict
		}
		return c.print(trainResult{c.describeWritten(f.loop.Checkpoint, g), result, f.loop.KeepLast, f.loop.Epochs})
	case errors.Is(err, train.ErrMemory) && result.Saved == "":
		return fmt.Errorf("%s: %w", c.models[0], err)
	case onlyCancelled(err) && result.Saved == "":
		return err // it had not begun, or has no file to go on from
	case onlyCancelled(err):
		return fmt.Errorf("interrupted after step %d; %s holds the run, and the same command with --resume continues it", result.Steps, result.Saved)
	case result.Saved != "":
		return fmt.Errorf("%s on %s: %s; %s holds the run up to step %d, and --resume continues it", c.models[0], f.data, err.Error(), result.Saved, result.Steps)
	default: // not wrapped: a checkpoint that failed after Ctrl-C is more than an interruption
		return fmt.Errorf("%s on %s: %s", c.models[0], f.data, err.Error())
	}
}

// onlyCancelled reports whether every cause of err is the cancellation.
func onlyCancelled(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(cause error) bool { return !onlyCancelled(cause) })
	}
	return errors.Is(err, context.Canceled)
}

// checkOutputs lets a checkpoint be trained in place, unless it is its own teacher.
func (f *trainFlags) checkOutputs(c *call) error {
	model, inputs := c.models[0], []string{f.data, f.validation, f.source.teacher, f.source.samples.classes}
	if f.loop.Log != "" {
		if err := c.willWrite(f.loop.Log, append(inputs, model, f.loop.Checkpoint)...); err != nil {
			return err
		}
	}
	if beside := f.loop.Checkpoint + train.UnfinishedSuffix; slices.ContainsFunc(append(inputs, f.loop.Log), func(path string) bool { return sameFile(path, beside) }) {
		return wrongCallf("the run would be saved to %s; give the output another name", beside)
	}
	if isONNX(model) || f.distill {
		inputs = append(inputs, model)
	}
	return c.willWrite(f.loop.Checkpoint, inputs...)
}

// withHead gives the model that is to be trained.
func (f *trainFlags) withHead(c *call, g *graph.Graph) (*graph.Graph, error) {
	if !f.newHead {
		return g, nil
	}
	var classes []string
	options, err := f.source.samples.options(c, f.data, g)
	if path := f.source.samples.classes; err == nil && path != "" {
		classes, err = readClasses(path)
	} else if err == nil {
		classes, err = data.Classes(f.data, append(options, data.Notes(nil))...)
	}
	if err != nil {
		return nil, err
	}
	m, err := qat.ReplaceHead(g, classes...)
	if err != nil {
		return nil, about(c.models[0], err)
	}
	c.note("the new head has %d classes, starting with %q", len(classes), classes[:min(len(classes), 10)])
	return m.Graph(), nil
}

func (f *trainFlags) trainer(c *call, g *graph.Graph) (t *train.Trainer, err error) {
	switch teacher := &f.options.Distillation.Teacher; {
	case f.source.teacher != "":
		m, err := f.source.load(c, f.source.teacher)
		if err == nil {
			err = about(f.source.teacher, tokens.PoolLike(m.Graph(), g))
		}
		if err != nil {
			return nil, err
		}
		*teacher = m.Graph()
	case f.distill && endedFrozen(g) && !c.force:
		return nil, fmt.Errorf("%s has been trained, so its float form is no longer the float model; give that as --teacher, or --force", c.models[0])
	case f.distill:
		if *teacher, err = convert.Graph(g, convert.Options{Unquantized: true}); err != nil {
			return nil, about(c.models[0], err)
		}
	}
	if t, err = train.New(g, f.options); err != nil {
		return nil, about(c.models[0], err)
	}
	if f.thaw {
		t.Thaw()
	} else if endedFrozen(g) && !f.loop.Resume {
		c.note("the scales and batch norms of %s are frozen, so only its weights train; --thaw would unfreeze them", c.models[0])
	}
	return t, nil
}

// endedFrozen reports whether g is the result of an earlier run.
func endedFrozen(g *graph.Graph) bool {
	return g.Stage == graph.Prepared && !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Observer != nil && !n.Observer.Frozen })
}

// sets gives the training data, and puts the validation data in the loop.
func (f *trainFlags) sets(c *call, g *graph.Graph) (data.Set, error) {
	set, err := f.source.samples.open(c, f.data, g, 0)
	if err != nil {
		return nil, err
	}
	// The validation folder must number its classes as the training folder does.
	if err := c.nameClasses(g, set); err != nil {
		return nil, about(c.models[0]+" on "+f.data, err)
	}
	switch {
	case f.validation != "":
		f.loop.Validation, err = f.source.samples.open(c, f.validation, g, 0, data.TestSplit())
	case f.heldOut > 0:
		set, f.loop.Validation, err = data.Split(set, f.heldOut, f.options.Seed)
		err = about(f.data, err)
	}
	return set, err
}

type trainResult struct {
	written
	train.Result
	keptLast bool
	epochs   int
}

func (r trainResult) write(p *page) {
	r.written.write(p)
	epoch := len(r.Losses) - 1
	if len(r.Scores) > 0 && !r.keptLast {
		epoch = r.Best
	}
	text := fmt.Sprintf("%s; epoch %d has loss %.4f", counted(r.Steps, "step"), epoch+1, r.Losses[epoch])
	if epoch < len(r.Scores) {
		text += ", " + display.ScoreText(r.Scores[epoch])
	}
	if r.KeptStart {
		text = counted(r.Steps, "step") + "; the initial weights are kept"
	}
	if len(r.Losses) < r.epochs {
		text += fmt.Sprintf("; stopped early, after epoch %d", len(r.Losses))
	}
	p.line("%s", text)
	if outcome := display.Outcome(r.Result); outcome != "" {
		p.line("%s", outcome)
	}
}
