package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/data/internal/sheet"
	"github.com/qatkit/qatkit/engine/scores"
)

// targets reads the label column, and completes its field. Numbers are labels if the model has so many classes, and values
// to regress if it has one output. Any other cells, such as words or numbers from 1, are the names of classes.
func (r *tableRows) targets(f *Field, column string, sample []int, o options) ([]float32, error) {
	known, err := o.knownClasses()
	if err != nil {
		return nil, err
	}
	values, distinct, numeric, err := r.parseLabels(column, o)
	if err != nil {
		return nil, err
	}
	output, classes := o.outputShape(sample), 2
	if !scores.Alone(output) {
		classes = output[1]
	}
	within := func(classes int) bool {
		return numeric && !slices.ContainsFunc(values, func(v float32) bool { return v != scores.Unlabeled && !scores.IsLabel(v, classes) })
	}
	labels := numberingOf(known)
	named := slices.ContainsFunc(slices.Collect(maps.Keys(distinct)), func(name string) bool { _, found := labels.find(name); return found })
	switch f.Integer, f.Classes = true, known; {
	case named:
	case within(classes) && !o.ownClasses:
		if known == nil && scores.Alone(output) { // so that the model remembers that its output is a score
			f.Classes = scores.Numbers(2)
		}
		return values, nil
	case numeric && known == nil && scores.Alone(output) && !o.ownClasses && len(distinct) != 2:
		f.Integer = false
		return values, nil
	case known == nil && len(distinct) > MaxClasses:
		return nil, fmt.Errorf("the column %q has %d different labels, past the limit of %d", column, len(distinct), MaxClasses)
	case known == nil:
		f.Classes = r.classes(distinct, classes, o)
		labels = numberingOf(f.Classes)
	}
	for i, name := range r.labels {
		label, found := labels.find(name)
		if values[i] == scores.Unlabeled {
			continue
		}
		if values[i] = float32(label); !found {
			return nil, noSuchClass(fmt.Sprintf("line %d: the label %.40q", r.lines[i], name), f.Classes)
		}
	}
	return values, nil
}

// classes names those of the labels, for a model of so many outputs. Numbers are in the order of their values.
func (r *tableRows) classes(distinct map[string]float32, outputs int, o options) []string {
	counts := map[string]int{}
	for _, name := range r.labels {
		if _, labelled := distinct[name]; labelled {
			counts[name]++
		}
	}
	names := o.classesAmong(counts, outputs)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(distinct[a], distinct[b]) })
	if len(names) > outputs && !o.ownClasses {
		rarest := slices.MinFunc(names, func(a, b string) int { return counts[a] - counts[b] })
		o.note("the labels name %d classes, but the model has %d, and so does not take their names; the rarest is %.40q on line %d",
			len(names), outputs, rarest, r.lines[slices.Index(r.labels, rarest)])
	}
	return names
}

// parseLabels gives each label's value, which is 0 for a word, by row and by name. It spells equal numbers alike.
func (r *tableRows) parseLabels(column string, o options) (values []float32, distinct map[string]float32, numeric bool, _ error) {
	numbers := 0
	for _, cell := range r.labels {
		if sheet.IsNumber(cell) {
			numbers++
		}
	}
	// A few words among numbers are mistakes.
	values, distinct, numeric = make([]float32, len(r.labels)), map[string]float32{}, 10*numbers >= 9*len(r.labels)
	for i, cell := range r.labels {
		if numeric || cell == "" || sheet.IsNumber(cell) {
			value, err := r.numbers.Read(cell, r.lines[i])
			if err != nil {
				return nil, nil, false, fmt.Errorf("line %d, column %q: %w", r.lines[i], column, err)
			}
			if values[i] = float32(value); value == scores.Unlabeled && o.ignored == nil || o.ignored != nil && value == float64(*o.ignored) {
				values[i] = scores.Unlabeled
				continue
			}
			r.labels[i] = strconv.FormatFloat(value, 'f', -1, 64)
		}
		distinct[r.labels[i]] = values[i]
	}
	return values, distinct, numeric, r.numbers.Check()
}
