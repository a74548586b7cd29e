package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/data/internal/sheet"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/textfile"
	"github.com/qatkit/qatkit/preprocess/tokens"
	"github.com/qatkit/qatkit/preprocess/wordpiece"
)

// textNames are those of a column that is the text without being named as such.
var textNames = []string{"text", "sentence"}

// textSet pads all its sequences to one length.
type textSet struct {
	encoder   *tokens.Encoder
	sequences []wordpiece.Sequence
	rows      tableRows
	// header is that of a CSV file.
	header []string
	labels []float32
	fields []Field
}

// ReadTexts returns the unpadded tokens of each text that [Open] would find in a file for g.
func ReadTexts(path string, g *graph.Graph) ([]wordpiece.Sequence, error) {
	s, err := readTexts(path, g)
	if err != nil {
		return nil, err
	}
	return s.sequences, nil
}

func openText(path string, o options) (Set, error) {
	s, err := readTexts(path, o.model)
	if err != nil {
		return nil, err
	}
	return s, inFile(path, s.describe(o))
}

// readTexts reads a CSV file, or a text a line. That goes by the extension, since a text may hold commas.
func readTexts(path string, g *graph.Graph) (*textSet, error) {
	encoder, err := tokens.NewEncoder(g)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(path, MaxTableBytes)
	if err != nil {
		return nil, err
	}
	s := &textSet{encoder: encoder}
	switch extension(path) {
	case ".csv", ".tsv":
		err = s.readTable(text)
	case ".json", ".jsonl":
		err = errors.New("JSON is not read; save a text a line as .txt, or the columns as .csv")
	default:
		for line := range strings.Lines(strings.TrimRight(text, " \t\n")) { // an empty line stays, so that results keep their places
			s.sequences = append(s.sequences, encoder.Encode(strings.TrimSuffix(line, "\n")))
		}
	}
	if err == nil && len(s.sequences) == 0 {
		err = errors.New("it holds no text")
	}
	return s, inFile(path, err)
}

// readTable completes the settings from the header.
func (s *textSet) readTable(text string) error {
	settings, rows, names := &s.encoder.Settings, &s.rows, textNames
	if settings.Columns != nil {
		names = settings.Columns[:min(len(settings.Columns), 1)]
	}
	var table *sheet.Sheet
	for _, name := range names {
		if found, err := sheet.New(text, name); table == nil && err == nil && len(found.Header.Find(name)) > 0 {
			if table = found; settings.Columns == nil {
				settings.Columns = []string{name}
			}
		}
	}
	if table == nil {
		return fmt.Errorf("it has no header with a column named %s; name that of the texts with --columns", strings.Join(names, " or "))
	}
	names, s.header = slices.Clone(settings.Columns), table.Header.Cells
	for _, name := range labelNames {
		if settings.Label == "" && len(table.Header.Find(name)) > 0 {
			settings.Label = name
		}
	}
	if len(table.Header.Find(settings.Label)) > 0 && settings.Label != "" {
		names = append(names, settings.Label)
	}
	columns := make([]int, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = table.Column(name); err != nil {
			return err
		}
	}
	for row, err := range table.Rows() {
		switch {
		case err != nil:
			return err
		case len(settings.Columns) == 2:
			s.sequences = append(s.sequences, s.encoder.EncodePair(row.Cell(columns[0]), row.Cell(columns[1])))
		default:
			s.sequences = append(s.sequences, s.encoder.Encode(row.Cell(columns[0])))
		}
		if len(columns) > len(settings.Columns) {
			rows.labels, rows.lines = append(rows.labels, row.Cell(columns[len(columns)-1])), append(rows.lines, row.Line)
		}
	}
	return nil
}

// describe gives the set its fields. The features of an encoder are no scores, so for that it has no labels.
func (s *textSet) describe(o options) (err error) {
	var lengths []int
	for _, sequence := range s.sequences {
		lengths = append(lengths, s.encoder.Length(len(sequence.IDs)))
	}
	slices.Sort(lengths)
	longest, usual := lengths[len(lengths)-1], lengths[len(lengths)*9/10]
	if longest >= 2*usual {
		o.note("the texts are padded to %d tokens, but 90%% of them fit in %d; a lower --max-tokens would save time", longest, usual)
	}
	for _, name := range s.encoder.Inputs {
		s.fields = append(s.fields, Field{Name: name, Shape: []int{longest}, Integer: true})
	}
	switch label := s.encoder.Settings.Label; {
	case s.rows.labels == nil && len(s.header) > len(s.encoder.Settings.Columns):
		o.note("none of the columns %.40q is named %s, so the texts have no labels; --label names another", s.header, cmp.Or(label, "label, class or target"))
	case s.rows.labels == nil:
	case tokens.IsEncoder(o.model) && !o.ownClasses:
		o.note("the model is an encoder, so the column %q is ignored; train --new-head would learn it", label)
	default:
		target := Field{Name: targetName, Target: true}
		s.labels, err = s.rows.targets(&target, label, []int{longest}, o)
		s.fields = append(s.fields, target)
	}
	return err
}

func (s *textSet) Len() int        { return len(s.sequences) }
func (s *textSet) Fields() []Field { return s.fields }

func (s *textSet) Read(dst []float32, field int, indices []int) error {
	length := s.fields[0].Shape[0]
	for i, index := range indices {
		if s.fields[field].Target {
			dst[i] = s.labels[index]
		} else {
			s.encoder.Pad(dst[i*length:][:length], field, s.sequences[index])
		}
	}
	return nil
}
