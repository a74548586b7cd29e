package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/convert/answers"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/internal/memory"
)

// head is an output of a program, with its targets and losses.
type head struct {
	name string
	// output is the model's. If it has padded positions, axis is theirs, and shape, values and gradient leave them out.
	output           data.Array
	axis             int
	shape            []int
	values, gradient []float32
	rows             struct{ output, target, teacher data.Array }
	restored         []float32
	kind             scores.Kind
	trainer          *Trainer
	group            *ranks.Group
	// hint marks an intermediate feature, which is compared only with the teacher's.
	hint bool
	// supervised is the loss against the target, and distilled the loss against the teacher's output.
	supervised, distilled term
	// cachedLoss caches the supervised loss, and lossShape is the shape in which that reads the values.
	cachedLoss Loss
	lossShape  []int
}

// term is one part of the loss. Its criterion is reused while the targets keep their shape and type.
type term struct {
	criterion criterion
	// loss is its name, and text also gives its class weights and smoothing.
	loss, text string
	shape      []int
	labels     bool

	target []float32
	weight float64
}

// strip leaves the padding of the batch out of the output, and gives both targets without it.
func (h *head) strip(loss Loss, target *data.Array, fromTeacher *teacherTarget) (*data.Array, *teacherTarget) {
	padding, targetAxis := h.trainer.padding, 0
	if h.axis = padding.Axis(h.output.Shape, h.hint); target != nil {
		targetAxis = padding.TargetAxis(target.Shape, h.output.Shape, h.axis)
	}
	choosesPosition := target == nil && loss.entropic && len(h.output.Shape) == 2
	if h.axis == 0 || target != nil && targetAxis == 0 || choosesPosition || loss.custom || h.trainer.defaults < currentDefaults ||
		fromTeacher != nil && !slices.Equal(fromTeacher.Shape, h.output.Shape) {
		h.axis, h.shape, h.values = 0, h.output.Shape, h.output.Floats
		return target, fromTeacher
	}
	if target != nil {
		padding.Rows(&h.rows.target, target, targetAxis)
		target = &h.rows.target
	}
	if fromTeacher != nil {
		padding.Rows(&h.rows.teacher, &fromTeacher.Array, h.axis)
		fromTeacher = &teacherTarget{h.rows.teacher, fromTeacher.teacherOutput}
	}
	h.read()
	return target, fromTeacher
}

// read refreshes shape and values from the output.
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

// bind sets the target and the teacher's target for a batch. Either may be nil.
func (h *head) bind(target *data.Array, fromTeacher *teacherTarget) error {
	options := &h.trainer.options
	loss := options.lossOf(h.name)
	switch {
	case h.hint:
		loss = imitation(false).Times(hintWeight / float64(len(h.trainer.hints)))
	case loss.bind == nil && target == nil && fromTeacher != nil && answers.Aims(h.trainer.detector.layout):
		loss = h.trainer.detector.loss(slices.Index(h.trainer.outputs, h.name)).Times(loss.factor())
	case loss.bind == nil && target == nil && fromTeacher != nil && h.trainer.defaults > 0:
		loss = imitation(true).Times(loss.factor())
	}
	switch target, fromTeacher = h.strip(loss, target, fromTeacher); {
	case target == nil:
		loss = loss.orDefault(pairing{})
	case h.supervised.matches(target): // resolving the default allocates
		loss = h.cachedLoss
	default:
		loss = loss.orDefault(pairing{output: h.shape, target: target.Shape, labels: target.Integer})
		h.cachedLoss = loss
	}
	h.supervised.weight, h.distilled.weight, h.supervised.target = 0, 0, nil
	switch _, own := options.Losses[h.name]; {
	case loss.factor() == 0:
		return nil
	case target != nil && fromTeacher != nil:
		h.distilled.weight = loss.factor() * options.Distillation.Share
		h.supervised.weight = loss.factor() - h.distilled.weight
	case target != nil:
		h.supervised.weight = loss.factor()
	case fromTeacher != nil:
		h.distilled.weight = loss.factor()
	case own:
		return errors.New("it has a loss but no target; name an array after it")
	}
	if target != nil {
		if err := h.supervised.bind(h, loss, target, nil); err != nil {
			return err
		}
	}
	if fromTeacher != nil {
		return h.distilled.bind(h, loss, &fromTeacher.Array, &fromTeacher.teacherOutput)
	}
	return nil
}

func (t *term) bind(h *head, loss Loss, target *data.Array, teacher *teacherOutput) error {
	t.target = target.Floats
	if t.loss == loss.name && t.matches(target) {
		return nil
	}
	t.criterion, t.loss, t.shape, t.labels = nil, loss.name, slices.Clone(target.Shape), target.Integer
	p := pairing{output: h.shape, target: t.shape, labels: t.labels, kind: h.kind, teacher: teacher, team: h.trainer.model.Team(), group: h.group}
	if teacher == nil {
		if p.shaping = loss.shaping; loss.classifies {
			p.output, p.target = scores.Labelled(p.output, p.target)
		}
		h.lossShape = p.output
	} else if h.supervised.target != nil && len(h.lossShape) < len(h.shape) {
		p.output, p.target = h.lossShape, h.lossShape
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

func (t *term) matches(target *data.Array) bool {
	return t.criterion != nil && t.labels == target.Integer && slices.Equal(t.shape, target.Shape)
}

func (h *head) hasLoss() bool { return h.supervised.weight > 0 || h.distilled.weight > 0 }

// measure gives the loss of the values, and sets the gradient.
func (h *head) measure() (float64, error) {
	if !h.hasLoss() {
		return 0, nil
	}
	h.read()
	if err := memory.Resize("the gradient of an output", &h.gradient, len(h.values)); err != nil {
		return 0, err
	}
	clear(h.gradient)
	var sum float64
	for _, t := range [...]*term{&h.supervised, &h.distilled} {
		if t.weight == 0 {
			continue
		}
		loss, err := t.criterion(h.gradient, h.values, t.target, float32(t.weight))
		if err != nil {
			return 0, err
		}
		sum += t.weight * loss
	}
	return sum, nil
}
