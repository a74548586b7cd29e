package data

import (
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// MaxClasses is the limit on the number of classes found in the labels of a dataset.
const MaxClasses = 1 << 16

// Ignoring returns a dataset in which one label, such as 255 for the borders in masks, becomes train.Unlabeled. Like PyTorch's
// ignore_index, it leaves those samples or pixels out of losses and metrics.
func Ignoring(set Set, label int) Set { return ignoring{set, float32(label)} }

type ignoring struct {
	Set
	label float32
}

func (s ignoring) Read(dst []float32, field int, indices []int) error {
	err := s.Set.Read(dst, field, indices)
	if f := s.Fields()[field]; f.Target {
		for i, value := range dst {
			if value == s.label && (!f.Boxes || i%BoxColumns == BoxClass) {
				dst[i] = scores.Unlabeled
			}
		}
	}
	return err
}

// Classes returns the class names of the data at path, ignoring those of the model given by [ForModel]. Use it to size a new head.
func Classes(path string, opts ...Option) ([]string, error) {
	set, err := Open(path, append(slices.Clone(opts), func(o *options) { o.ownClasses = true })...)
	if err != nil {
		return nil, err
	}
	field := firstTarget(set)
	if field < 0 {
		return nil, fmt.Errorf("%s: the data has no labels, and so no classes", path)
	}
	f, found := set.Fields()[field], map[float32]bool{}
	if f.Classes != nil {
		return f.Classes, nil
	}
	if len(f.Shape) == 1 && f.Shape[0] > 1 { // one-hot, or several labels a sample
		return scores.Numbers(f.Shape[0]), nil
	}
	if err := scan(set, field, func(values []float32) {
		for i, label := range values {
			if i == 0 || label != values[i-1] {
				found[label] = true
			}
		}
	}); err != nil {
		return nil, err
	}
	delete(found, scores.Unlabeled)
	labels := slices.Sorted(maps.Keys(found))
	switch {
	case len(labels) < 2 || slices.ContainsFunc(labels, func(label float32) bool { return !scores.IsLabel(label, MaxClasses) }):
		return nil, fmt.Errorf("%s: classes need two labels or more, which count from 0, but its targets have %v", path, labels[:min(len(labels), 10)])
	case len(f.Shape) > 1 && slices.Equal(labels, []float32{0, white}):
		return scores.Numbers(2), nil
	case int(slices.Max(labels)) >= 2*len(labels):
		return nil, fmt.Errorf("%s: it has %d labels, but the highest is %v; leave that out with --ignore-label, or name all classes with --classes",
			path, len(labels), slices.Max(labels))
	}
	return scores.Numbers(int(slices.Max(labels)) + 1), nil
}

// ClassOf returns the class of each sample, from the first target: its label, or the rarest class of a multi-hot vector. An
// unlabelled sample gets a negative class. The result is nil for masks and regression targets.
func ClassOf(set Set) (classes []int, err error) {
	field := firstTarget(set)
	if field < 0 || len(set.Fields()[field].Shape) > 1 {
		return nil, nil
	}
	size, labelled := graph.Elements(set.Fields()[field].Shape), true
	marked := make([]float32, size)
	err = scan(set, field, func(values []float32) {
		for class, v := range values {
			labelled = labelled && (v == scores.Unlabeled || scores.IsLabel(v, 2) || size == 1 && scores.IsLabel(v, MaxClasses))
			marked[class] += max(v, 0)
		}
	})
	if err != nil || !labelled {
		return nil, err
	}
	err = scan(set, field, func(values []float32) {
		rarest := -1
		for class, v := range values {
			if size == 1 {
				rarest = int(v)
			} else if v == 1 && (rarest < 0 || marked[class] < marked[rarest]) {
				rarest = class
			}
		}
		classes = append(classes, rarest)
	})
	return classes, err
}

func firstTarget(set Set) int {
	return slices.IndexFunc(set.Fields(), func(f Field) bool { return f.Target })
}

// scan shows use one field of every sample.
func scan(set Set, field int, use func(values []float32)) error {
	size := max(graph.Elements(set.Fields()[field].Shape), 1)
	batch := max(1<<20/size, 1)
	values, indices := make([]float32, min(batch, set.Len())*size), []int(nil)
	for i := range set.Len() {
		if indices = append(indices, i); len(indices) < batch && i < set.Len()-1 {
			continue
		}
		if err := set.Read(values[:len(indices)*size], field, indices); err != nil {
			return err
		}
		for sample := range slices.Chunk(values[:len(indices)*size], size) {
			use(sample)
		}
		indices = indices[:0]
	}
	return nil
}

// knownClasses gives the names that the model has for its classes, or nil.
func (o options) knownClasses() ([]string, error) {
	if o.model == nil || o.ownClasses {
		return nil, nil
	}
	return preprocess.Classes(o.model)
}

// outputShape gives that of the model's first output for one sample of a shape, or nil.
func (o options) outputShape(sample []int) []int {
	if o.model == nil {
		return nil
	}
	inputs := map[string][]int{}
	for _, in := range o.model.Inputs() {
		inputs[in.Name] = append([]int{1}, sample...)
	}
	shapes, _ := o.model.Shapes(inputs) // Match reports a misfit
	return shapes[o.model.Outputs[0].Node]
}
