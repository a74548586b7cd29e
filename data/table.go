package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/data/internal/sheet"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/textfile"
	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// MaxTableBytes is the limit on a CSV file.
const MaxTableBytes = 1 << 30

// labelNames are those of a column that is the label without being named as such.
var labelNames = []string{"label", "class", "target"}

// DescribeTable fills in the unset fields of t from a CSV file; store the result in a model. Label defaults to a column named
// label, class or target, and Columns to the other named numeric columns. Mean and Deviation are computed from the data, with an
// Origin for a column whose differences float32 would lose.
func DescribeTable(path string, t preprocess.Table, opts ...Option) (preprocess.Table, error) {
	text, err := textfile.Read(path, MaxTableBytes)
	if err != nil {
		return t, err
	}
	t, err = describeTable(text, t, func(others []string) {
		newOptions(opts).note("%s: skipping the columns %.40q, which are not features", path, others)
	})
	return t, inFile(path, err)
}

func describeTable(text string, t preprocess.Table, passOver func(columns []string)) (preprocess.Table, error) {
	s, err := sheet.New(text, cmp.Or(append(slices.Clone(t.Columns), t.Label)...))
	if err != nil {
		return t, err
	}
	for _, name := range s.Header.Cells {
		if t.Label == "" && slices.Contains(labelNames, strings.ToLower(name)) && !slices.Contains(t.Columns, name) {
			t.Label = name
		}
	}
	if t.Label != "" {
		at, err := s.Column(t.Label)
		if err != nil {
			return t, err
		}
		t.Label = s.Header.Cells[at]
	}
	if t.Columns == nil {
		var others []string
		if t.Columns, others, err = readingColumns(s, t.Label); err != nil {
			return t, err
		}
		if others != nil {
			passOver(others)
		}
	}
	rows, err := readRows(s, preprocess.Table{Columns: t.Columns, Label: t.Label})
	if err == nil && t.Mean == nil && t.Deviation == nil {
		standardize(&t, rows.readings)
	}
	return t, err
}

// readingColumns picks those that have a name, and mostly numbers in the first rows.
func readingColumns(s *sheet.Sheet, label string) (readings, others []string, _ error) {
	const sampled = 1000
	lead, rows := make([]int, len(s.Header.Cells)), 0
	for row, err := range s.Rows() {
		if err != nil {
			return nil, nil, err
		}
		for i, cell := range row.Cells {
			if sheet.IsNumber(cell) {
				lead[i]++
			} else if cell != "" {
				lead[i]--
			}
		}
		if rows++; rows == sampled {
			break
		}
	}
	for i, name := range s.Header.Cells {
		if lead[i] > 0 && name != "" && name != label {
			readings = append(readings, name)
		} else if name != label {
			others = append(others, name)
		}
	}
	if readings == nil {
		return nil, nil, fmt.Errorf("no column of the header on line %d has numbers below it", s.Header.Line)
	}
	return readings, others, nil
}

// standardize gives a constant column the deviation 1.
func standardize(t *preprocess.Table, readings []float64) {
	// So many deviations from 0, the steps of a float32 are those of 8 bits.
	const coarse = 1 << 17
	columns := len(t.Columns)
	rows, origin := float64(len(readings)/columns), make([]float64, columns)
	for c := range columns {
		var sum, squares float64
		for at := c; at < len(readings); at += columns {
			sum += readings[at] - readings[c] // exactly 0 for a constant
		}
		mean := readings[c] + sum/rows
		for at := c; at < len(readings); at += columns {
			d := readings[at] - mean
			squares += float64(d * d)
		}
		deviation := math.Sqrt(squares / rows)
		if deviation > 0 && math.Abs(mean) > coarse*deviation {
			t.Origin, origin[c], mean = origin, mean, 0
		}
		t.Mean, t.Deviation = append(t.Mean, float32(mean)), append(t.Deviation, cmp.Or(float32(deviation), 1))
	}
}

// tableRows holds the readings of each row, and its label and line if the file has that column.
type tableRows struct {
	readings []float64
	labels   []string
	lines    []int
	numbers  sheet.Numbers
}

func readRows(s *sheet.Sheet, t preprocess.Table) (_ *tableRows, err error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	columns, label := make([]int, len(t.Columns)), -1
	for i, name := range t.Columns {
		if columns[i], err = s.Column(name); err != nil {
			return nil, err
		}
	}
	if t.Label != "" && len(s.Header.Find(t.Label)) > 0 {
		if label, err = s.Column(t.Label); err != nil {
			return nil, err
		}
	}
	r := &tableRows{}
	for row, err := range s.Rows() {
		if err != nil {
			return nil, err
		}
		for i, column := range columns {
			value, err := r.numbers.Read(row.Cell(column), row.Line)
			if err != nil {
				return nil, fmt.Errorf("line %d, column %q: %w", row.Line, t.Columns[i], err)
			}
			r.readings = append(r.readings, value)
		}
		if label >= 0 {
			r.labels, r.lines = append(r.labels, strings.Clone(row.Cell(label))), append(r.lines, row.Line)
		}
	}
	if count := len(r.readings) / len(columns); count < max(t.Window, 1) {
		return nil, fmt.Errorf("it has %d rows below the header on line %d, and a sample takes %d", count, s.Header.Line, max(t.Window, 1))
	}
	return r, r.numbers.Check()
}

var errUnknownFile = errors.New("it is not an NPZ, NPY, IDX or WAV file (not RF64), nor an image in " + imagefile.Formats + "; convert it to one of those; " +
	"if it is a table, name its columns with --label or --columns, or store a preprocess.Table in the model; if it is text, give --tokenizer")

func openTable(path string, o options) (_ Set, err error) {
	var t *preprocess.Table
	if o.model != nil {
		t, err = preprocess.TableOf(o.model)
	}
	if t == nil {
		return nil, inFile(path, cmp.Or(err, errUnknownFile))
	}
	text, err := textfile.Read(path, MaxTableBytes)
	if err != nil {
		return nil, err
	}
	set, err := newTableSet(text, *t, o)
	return set, inFile(path, err)
}

// tableSet cuts its samples from the rows as they are read, since windows may overlap.
type tableSet struct {
	table        preprocess.Table
	readings     []float64
	labels       []float32
	window, step int
	fields       []Field
}

func newTableSet(text string, t preprocess.Table, o options) (Set, error) {
	found, err := sheet.New(text, t.Columns[0])
	if err != nil {
		return nil, err
	}
	rows, err := readRows(found, t)
	if err != nil {
		return nil, err
	}
	s := &tableSet{table: t, readings: rows.readings, window: max(t.Window, 1), step: cmp.Or(t.Step, t.Window, 1)}
	s.fields = []Field{{Name: inputName, Shape: t.Shape(), Settings: t, Overlap: (s.window - 1) / s.step}}
	if rows.labels != nil {
		target := Field{Name: targetName, Target: true}
		if s.labels, err = rows.targets(&target, t.Label, t.Shape(), o); err != nil {
			return nil, err
		}
		s.fields = append(s.fields, target)
	}
	return s, nil
}

func (s *tableSet) Len() int        { return (len(s.readings)/len(s.table.Columns)-s.window)/s.step + 1 }
func (s *tableSet) Fields() []Field { return s.fields }

func (s *tableSet) Read(dst []float32, field int, indices []int) error {
	size := graph.Elements(s.fields[field].Shape)
	for i, index := range indices {
		if first := index * s.step; s.fields[field].Target {
			dst[i] = s.labels[first+s.window-1]
		} else if err := s.table.Apply64(dst[i*size:][:size], s.readings[first*len(s.table.Columns):][:size]); err != nil {
			return err
		}
	}
	return nil
}
