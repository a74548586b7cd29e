package detect

import (
	"fmt"
	"slices"
)

// Detector is a layout, and the size of the images that the model takes.
type Detector struct {
	Layout        Layout
	Width, Height int
}

// Output is one output of a model for a batch.
type Output struct {
	Shape  []int
	Floats []float32
}

// Table is a view of a batch's outputs as candidate boxes.
type Table struct {
	Detector
	Columns
	Outputs []Output
	box     func(t *Table, candidate int, v [4]float32) Box
}

// Read takes all outputs in the model's order. If they do not fit the layout, the error names the layouts that do fit.
func (d Detector) Read(outputs []Output) (*Table, error) {
	return d.read(outputs, func(Layout) bool { return true })
}

func (d Detector) read(outputs []Output, possible func(Layout) bool) (*Table, error) {
	var shapes [][]int
	for _, out := range outputs {
		shapes = append(shapes, out.Shape)
	}
	var fitting []Layout
	problem := fmt.Sprintf("there is no layout %q among %q", d.Layout, Layouts())
	for _, l := range layouts {
		columns, fits := Columns{}, len(shapes) > 0 && !slices.ContainsFunc(shapes, func(shape []int) bool { return len(shape) != 3 })
		if fits {
			columns, fits = l.locate(outputs, d.Width, d.Height)
		}
		switch fits = fits && possible(l.name); {
		case l.name == d.Layout && fits:
			return &Table{d, columns, outputs, l.box}, nil
		case l.name == d.Layout:
			problem = fmt.Sprintf("the layout %s takes %s", l.name, l.takes)
		case fits:
			fitting = append(fitting, l.name)
		}
	}
	remedy := fmt.Sprintf("those fit %q", fitting)
	if fitting == nil {
		remedy = "no layout fits those, so pick other outputs with --outputs, or decode them yourself"
	}
	return nil, fmt.Errorf("%s, but for an image of %d×%d the model's outputs have the shapes %v; %s", problem, d.Height, d.Width, shapes, remedy)
}

// Samples returns the batch size.
func (t *Table) Samples() int { return t.Outputs[0].Shape[0] }

// Classes returns the number of classes, or 0 if the outputs do not show it.
func (t *Table) Classes() int {
	if t.Class.Count > 0 {
		return 0
	}
	return t.Scores.Count
}

// At returns one value of a candidate.
func (t *Table) At(s Span, sample, candidate, column int) float32 {
	return t.Outputs[s.Output].Floats[s.Index(sample, candidate, column)]
}

// Place returns the box of a candidate in the pixels of the input, without a score or a class.
func (t *Table) Place(sample, candidate int) Box {
	var v [4]float32
	for i := range v {
		v[i] = t.At(t.Box, sample, candidate, i)
	}
	return t.box(t, candidate, v)
}

// Unit returns the change in a candidate's values of Box that moves it by about its own size.
func (t *Table) Unit(sample, candidate int) float32 {
	if t.strides != nil {
		return 1
	}
	b, pixels := t.Place(sample, candidate), t.box(t, candidate, [4]float32{0, 0, 1, 1})
	return max(b.Right-b.Left+b.Bottom-b.Top, 2) / (pixels.Right - pixels.Left + pixels.Bottom - pixels.Top)
}

// maxClass bounds a class that an output gives as a number.
const maxClass = 1 << 16

// Find returns the detections of a sample after NMS, in input pixels, best first. Each candidate keeps only its top class.
func (t *Table) Find(sample int, limits Limits) []Box {
	var boxes []Box
	for i, best := range t.best(sample, limits.Score) {
		if t.Class.Count > 0 {
			class := t.At(t.Class, sample, i, 0)
			if best.class = int(class); !(class >= 0 && class < maxClass) {
				continue
			}
		}
		if !(best.score >= limits.Score && best.score > 0) {
			continue
		}
		if b := t.Place(sample, i); b.Area() > 0 { // which NaN is not
			b.Score, b.Class = best.score, best.class
			boxes = append(boxes, b)
		}
	}
	if t.Class.Count > 0 { // the graph has chosen among them, and what is left to drop is rows that repeat
		limits.Overlap = 0.999
	}
	return Suppress(boxes, limits.Overlap, limits.Boxes)
}

type choice struct {
	score float32
	class int
}

// best gives the likeliest class of each candidate that may reach a score. It reads the scores in the order of their memory.
func (t *Table) best(sample int, least float32) []choice {
	best, s := make([]choice, t.Candidates), t.Scores
	values := t.Outputs[s.Output].Floats
	for class := 0; s.column > 1 && class < s.Count; class++ {
		for i, score := range values[s.Index(sample, 0, class):][:len(best)] {
			if score > best[i].score {
				best[i] = choice{score, class}
			}
		}
	}
	for i := 0; s.column == 1 && i < len(best); i++ {
		objectness := float32(1)
		if t.Objectness.Count > 0 {
			objectness = t.At(t.Objectness, sample, i, 0)
		}
		if objectness < least {
			continue
		}
		for class, score := range values[s.Index(sample, i, 0):][:s.Count] {
			if score > best[i].score {
				best[i] = choice{score, class}
			}
		}
		best[i].score *= objectness
	}
	return best
}
