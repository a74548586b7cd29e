package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// head is an output of a program, and what it is judged against.
type head struct {
	name string
	// output is the model's. Its padded positions, if they lie along an axis other than 0, are left out of the values that
	// the losses see, and of their shape and gradient.
	output           data.Array
	axis             int
	shape            []int
	values, gradient []float32
	rows             struct{ output, truth, lesson data.Array }
	restored         []float32
	kind             scores.Kind
	trainer          *Trainer
	group            *ranks.Group
	// hint marks a value inside the model, which only the teacher judges.
	hint bool
	// truth compares it with its target, and lesson with the teacher's output.
	truth, lesson term
	// chosen is the loss that truth was last bound with, and scored the shape under which that reads the values.
	chosen Loss
	scored []int
}

// term is one part of the loss. Its criterion is kept for as long as targets keep their form.
type term struct {
	criterion criterion
	// loss is its name, and text has its shaping too.
	loss, text string
	shape      []int
	labels     bool

	target []float32
	weight float64
}

func newHead(t *Trainer, out graph.Output, shape []int) head {
	return head{name: out.Name, output: data.Array{Shape: shape, Floats: make([]float32, graph.Elements(shape))}, kind: scores.KindOf(out.Node), trainer: t}
}

// strip leaves the padding of the batch out of the output, and gives the target and the lesson without it.
func (h *head) strip(loss Loss, target *data.Array, taught *lesson) (*data.Array, *lesson) {
	padding, targetAxis := h.trainer.padding, 0
	if h.axis = padding.Axis(h.output.Shape, h.hint); target != nil {
		targetAxis = padding.TargetAxis(target.Shape, h.output.Shape, h.axis)
	}
	choosesPosition := target == nil && loss.entropic && len(h.output.Shape) == 2
	if h.axis == 0 || target != nil && targetAxis == 0 || choosesPosition || loss.custom || h.trainer.defaults < currentDefaults ||
		taught != nil && !slices.Equal(taught.Shape, h.output.Shape) {
		h.axis, h.shape, h.values = 0, h.output.Shape, h.output.Floats
		return target, taught
	}
	if target != nil {
		padding.Rows(&h.rows.truth, target, targetAxis)
		target = &h.rows.truth
	}
	if taught != nil {
		padding.Rows(&h.rows.lesson, &taught.Array, h.axis)
		taught = &lesson{h.rows.lesson, taught.teacherOutput}
	}
	h.read()
	return target, taught
}

// read follows a new output.
func (h *head) read() {
	if h.axis > 0 {
		h.trainer.padding.Rows(&h.rows.output, &h.output, h.axis)
		h.shape, h.values = h.rows.output.Shape, h.rows.output.Floats
	}
}

// outputGradient gives the gradient in the shape of the output.
func (h *head) outputGradient() []float32 {
	if h.axis == 0 {
		return h.gradient
	}
	h.restored = slices.Grow(h.restored[:0], len(h.output.Floats))[:len(h.output.Floats)]
	h.trainer.padding.Restore(h.restored, h.gradient, h.output.Shape, h.axis)
	return h.restored
}

// bind sets the target and the teacher's lesson for a batch. Either may be nil.
func (h *head) bind(target *data.Array, taught *lesson) error {
	options := &h.trainer.options
	loss := options.lossOf(h.name)
	switch {
	case h.hint:
		loss = imitation(false).Times(hintWeight / float64(len(h.trainer.hints)))
	case loss.bind == nil && target == nil && taught != nil && h.trainer.defaults > 0:
		loss = imitation(true).Times(loss.factor())
	}
	switch target, taught = h.strip(loss, target, taught); {
	case target == nil:
		loss = loss.orDefault(pairing{})
	case h.truth.serves(target): // choosing allocates
		loss = h.chosen
	default:
		loss = loss.orDefault(pairing{output: h.shape, target: target.Shape, labels: target.Integer})
		h.chosen = loss
	}
	h.truth.weight, h.lesson.weight, h.truth.target = 0, 0, nil
	switch _, own := options.Losses[h.name]; {
	case loss.factor() == 0:
		return nil
	case target != nil && taught != nil:
		h.lesson.weight = loss.factor() * options.Distillation.Share
		h.truth.weight = loss.factor() - h.lesson.weight
	case target != nil:
		h.truth.weight = loss.factor()
	case taught != nil:
		h.lesson.weight = loss.factor()
	case own:
		return errors.New("it has a loss but no target; name an array after it")
	}
	if target != nil {
		if err := h.truth.bind(h, loss, target, nil); err != nil {
			return err
		}
	}
	if taught != nil {
		return h.lesson.bind(h, loss, &taught.Array, &taught.teacherOutput)
	}
	return nil
}

func (t *term) bind(h *head, loss Loss, target *data.Array, teacher *teacherOutput) error {
	t.target = target.Floats
	if t.loss == loss.name && t.serves(target) {
		return nil
	}
	t.criterion, t.loss, t.shape, t.labels = nil, loss.name, slices.Clone(target.Shape), target.Integer
	p := pairing{output: h.shape, target: t.shape, labels: t.labels, kind: h.kind, teacher: teacher, team: h.trainer.model.Team(), group: h.group}
	if teacher == nil {
		if p.shaping = loss.shaping; loss.classifies {
			p.output, p.target = scores.Labelled(p.output, p.target)
		}
		h.scored = p.output
	} else if h.truth.target != nil && len(h.scored) < len(h.shape) {
		p.output, p.target = h.scored, h.scored
	}
	if p.balanced {
		p.classWeights = h.trainer.balance[h.name]
	}
	switch {
	case !loss.entropic && (p.balanced || p.classWeights != nil || p.smoothing > 0):
		return fmt.Errorf("class weights and label smoothing need a cross-entropy, not %s", loss.name)
	case p.balanced && p.classWeights == nil:
		return errors.New("a balanced loss counts the classes in the data of Run; in a loop of your own, make it Weighted")
	}
	shown := Loss{name: loss.name, shaping: p.shaping}
	shown.balanced = false
	c, err := loss.bind(p)
	if t.text = shown.String(); err == nil {
		t.criterion = c
	}
	return err
}

func (t *term) serves(target *data.Array) bool {
	return t.criterion != nil && t.labels == target.Integer && slices.Equal(t.shape, target.Shape)
}

func (h *head) judged() bool { return h.truth.weight > 0 || h.lesson.weight > 0 }

// measure gives the loss of the values, and sets the gradient.
func (h *head) measure() (float64, error) {
	if !h.judged() {
		return 0, nil
	}
	h.read()
	h.gradient = slices.Grow(h.gradient[:0], len(h.values))[:len(h.values)]
	clear(h.gradient)
	var sum float64
	for _, t := range [...]*term{&h.truth, &h.lesson} {
		if t.weight == 0 {
			continue
		}
		loss, err := t.criterion.measure(h.gradient, h.values, t.target, float32(t.weight))
		if err != nil {
			return 0, err
		}
		sum += t.weight * loss
	}
	return sum, nil
}
