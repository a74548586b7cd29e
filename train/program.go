package train

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/autograd/tape"
	"github.com/qatkit/qatkit/convert/answers"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/kernels/geometry"
)

// maxPrograms bounds the batch shapes that a trainer remembers. They share parameters and working
// memory, so one that was forgotten costs only the time to plan it again.
const maxPrograms = 8

// program is the model and its losses for one shape of batch.
type program struct {
	trainer *Trainer
	mode    autograd.Mode
	plan    *autograd.Plan
	tape    *tape.Tape
	inputs  []*graph.Node
	shapes  [][]int
	feed    [][]float32
	heads   []head

	group *ranks.Group
	sums  gradientSums
	// loss is that of the last batch.
	loss float64
}

// programFor finds or makes the program for inputs of these shapes.
func (t *Trainer) programFor(inputs []data.Array, mode autograd.Mode) (*program, error) {
	t.programs = slices.DeleteFunc(t.programs, func(p *program) bool { return p.plan.Stale() })
	i := slices.IndexFunc(t.programs, func(p *program) bool {
		return p.mode == mode && slices.EqualFunc(p.shapes, inputs, func(shape []int, in data.Array) bool { return slices.Equal(shape, in.Shape) })
	})
	if i < 0 {
		p, err := t.newProgram(inputs, mode)
		if err != nil {
			return nil, err
		}
		t.programs = append(t.programs[:min(len(t.programs), maxPrograms-1)], p)
		i = len(t.programs) - 1
	}
	p := t.programs[i]
	copy(t.programs[1:], t.programs[:i])
	t.programs[0] = p
	return p, nil
}

// boundProgram is programFor with the targets of the batch bound.
func (t *Trainer) boundProgram(batch *data.Batch, mode autograd.Mode) (*program, error) {
	p, err := t.programFor(batch.Inputs, mode)
	if err != nil {
		return nil, err
	}
	return p, p.bind(batch)
}

func (t *Trainer) newProgram(inputs []data.Array, mode autograd.Mode) (_ *program, err error) {
	p := &program{trainer: t, mode: mode, inputs: t.graph.Inputs(), feed: make([][]float32, len(inputs))}
	shapes := map[string][]int{}
	for _, in := range inputs {
		shapes[in.Name] = slices.Clone(in.Shape)
		p.shapes = append(p.shapes, shapes[in.Name])
	}
	var hinted []graph.Output
	if t.model.NoDropout = len(t.hints) > 0; mode == autograd.Training { // a teacher's features are not dropped
		hinted = t.hinted()
		p.group = t.group // in evaluation, each batch goes to one rank
	}
	if p.plan, err = t.model.Plan(shapes, mode, hinted...); err != nil {
		return nil, err
	}
	for i, out := range slices.Concat(t.graph.Outputs, hinted) {
		h := head{name: out.Name, kind: scores.KindOf(out.Node), trainer: t, group: p.group, hint: i >= len(t.graph.Outputs)}
		h.output.Shape = p.plan.Outputs[i].Shape
		if err := memory.Resize("an output", &h.output.Floats, p.plan.Outputs[i].Size()); err != nil {
			return nil, err
		}
		p.heads = append(p.heads, h)
	}
	return p, nil
}

func (p *program) compileTape() error {
	stages, err := p.plan.Stages(autograd.Loss{Forward: p.measureLoss, Backward: p.seedGradients}, func(u *autograd.Unit) error {
		p.sums.after(u)
		return p.group.Err()
	})
	if err == nil {
		p.tape, err = tape.New(stages)
	}
	return err
}

func (p *program) begin(inputs []data.Array, seed uint64) error {
	for i, in := range inputs {
		p.feed[i] = in.Floats
	}
	const apart = 0xd1342543de82ef95 // so that each rank drops other values
	return p.plan.Begin(seed+uint64(p.group.Rank())*apart, p.feed...)
}

// forward fills the heads with the outputs.
func (p *program) forward(inputs []data.Array, seed uint64) (err error) {
	defer panics.Refused(&err)
	if err := p.begin(inputs, seed); err != nil {
		return err
	}
	if err := p.plan.Forward(); err != nil {
		return p.blame(err)
	}
	p.readOutputs()
	return nil
}

func (p *program) readOutputs() {
	for i := range p.heads {
		p.plan.Output(i, p.heads[i].output.Floats)
	}
}

// train takes a batch forward and backward. After the last of a step, the gradients are those of all ranks.
func (p *program) train(batch *data.Batch, seed uint64, last bool) error {
	if p.tape == nil {
		if err := p.compileTape(); err != nil {
			return err
		}
	}
	if err := p.bind(batch); err != nil {
		return err
	}
	if err := p.begin(batch.Inputs, seed); err != nil {
		return err
	}
	if p.sums.group = nil; last {
		p.sums.begin(p.group, p.plan.Units, p.trainer.model.Team())
	}
	if err := p.tape.Run(); err != nil {
		return p.blame(err)
	}
	return p.sums.group.FinishSums()
}

// bind gives each head its targets, before a forward pass has changed anything.
func (p *program) bind(batch *data.Batch) error {
	if err := p.trainer.padding.Find(context.Background(), batch.Inputs); err != nil {
		return err
	}
	teacher, anyLoss := p.trainer.teacher, false
	if teacher != nil {
		err := teacher.run(batch.Inputs)
		if d := &p.trainer.detector; err == nil && answers.Aims(d.layout) {
			err = d.weigh(teacher.outputs(len(p.trainer.outputs)), p.group)
		}
		if err != nil {
			return fmt.Errorf("the teacher: %w", err)
		}
	}
	for i := range p.heads {
		h := &p.heads[i]
		var target *data.Array
		if at := slices.IndexFunc(batch.Targets, func(a data.Array) bool { return a.Name == h.name }); at >= 0 {
			target = &batch.Targets[at]
		}
		if err := h.bind(target, teacher.target(i)); err != nil {
			return fmt.Errorf("output %q: %w", h.name, err)
		}
		anyLoss = anyLoss || h.hasLoss()
	}
	if !anyLoss {
		return fmt.Errorf("none of the outputs %q has a target and a loss; give labels, or a teacher to distill from", p.trainer.outputs)
	}
	return nil
}

func (p *program) measureLoss() error {
	p.readOutputs()
	return p.sumLosses()
}

func (p *program) sumLosses() error {
	p.loss = 0
	for i := range p.heads {
		h := &p.heads[i]
		loss, err := h.measure()
		if err != nil {
			return fmt.Errorf("output %q: %w", h.name, err)
		}
		if p.loss += loss; !finite(p.loss) {
			return fmt.Errorf("in the loss or the target of output %q, %w", h.name, ErrNotFinite)
		}
	}
	p.loss = p.group.Total(p.loss)
	return p.group.Err()
}

// blame traces values that are not finite from where they were noticed to where they began.
func (p *program) blame(err error) error {
	if errors.Is(err, ErrNotFinite) && p.group.Err() == nil {
		if n := p.plan.FirstNonFinite(); n != nil {
			return fmt.Errorf("the first bad layer is %w", n.Wrap(ErrNotFinite))
		}
	}
	return err
}

func (p *program) seedGradients() error {
	for i := range p.heads {
		if h := &p.heads[i]; h.hasLoss() {
			p.plan.AddGradient(i, h.outputGradient())
		}
	}
	return nil
}

// recordShapes makes the shapes of the samples the nominal ones.
func (p *program) recordShapes() {
	recorded := func(in *graph.Node, shape []int) bool {
		return len(in.Dims) == len(shape) && (len(shape) == 0 || slices.Equal(in.Dims[1:], shape[1:]))
	}
	if !slices.EqualFunc(p.inputs, p.shapes, recorded) {
		geometry.Remember(p.trainer.graph, p.shapes)
	}
}

func (p *program) tensors() Tensors {
	outputs := Tensors{}
	for _, h := range p.heads[:len(p.trainer.outputs)] {
		outputs[h.name] = dense(h.output.Floats, h.output.Shape)
	}
	return outputs
}
