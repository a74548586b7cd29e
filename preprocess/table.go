package preprocess

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Table says how the rows of a CSV file or of sensor readings become one sample.
type Table struct {
	// Columns names the feature columns, in the model's order, and Label the target column. A file may have them in any order and
	// letter case.
	Columns []string `json:"columns"`
	Label   string   `json:"label,omitempty"`
	// Window, if set, is the number of consecutive rows per sample, which has the shape (columns, rows) and the label of its last row.
	// Step is the stride between windows; by default they do not overlap.
	Window int `json:"window,omitempty"`
	Step   int `json:"step,omitempty"`
	// TimeFirst gives (rows, columns).
	TimeFirst bool `json:"time_first,omitempty"`
	// A value is (reading − Mean)/Deviation. Each has one entry per column, one for all, or none, which means 0 and 1.
	Mean      []float32 `json:"mean,omitempty"`
	Deviation []float32 `json:"deviation,omitempty"`
	// Origin, if set, has one entry per column, which is first subtracted in float64. It is for columns such as timestamps, whose
	// differences float32 would lose, and requires Apply64 or infer's PreprocessRows64.
	Origin []float64 `json:"origin,omitempty"`
}

// Shape returns the shape of one sample, without the batch axis.
func (t Table) Shape() []int {
	switch {
	case t.Window == 0:
		return []int{len(t.Columns)}
	case t.TimeFirst:
		return []int{t.Window, len(t.Columns)}
	default:
		return []int{len(t.Columns), t.Window}
	}
}

// Validate reports invalid settings.
func (t Table) Validate() error {
	switch {
	case len(t.Columns) == 0:
		return errors.New("a table needs a column of readings")
	case t.Label != "" && slices.Contains(t.Columns, t.Label):
		return fmt.Errorf("the column %q cannot be both a reading and the label", t.Label)
	case t.Window < 0 || t.Window > MaxSamples/len(t.Columns) || t.Step < 0:
		return fmt.Errorf("a window of %d rows and a step of %d must not be negative, and a sample has at most %d values", t.Window, t.Step, MaxSamples)
	case t.Window == 0 && t.Step != 0:
		return errors.New("a step between windows needs a window")
	case t.Origin != nil && len(t.Origin) != len(t.Columns):
		return fmt.Errorf("the origin %v needs a value for each of %d columns", t.Origin, len(t.Columns))
	}
	return checkStandardization(t.Mean, t.Deviation, len(t.Columns), "columns")
}

// Store saves t in g. The layout, and Window if it is 0, come from the nominal shape of the model's input.
func (t Table) Store(g *graph.Graph) error {
	in, err := onlyInput(g, "a table")
	if err != nil {
		return err
	}
	if len(in.Dims) == 3 {
		columns, rows := in.Dims[1], in.Dims[2]
		if t.TimeFirst = t.TimeFirst || columns != len(t.Columns) && rows == len(t.Columns); t.TimeFirst {
			rows = columns
		}
		t.Window = cmp.Or(t.Window, rows)
	}
	if err := fit(g, t); err != nil {
		return fmt.Errorf("with the columns %q: %w", t.Columns, err)
	}
	return store(g, tableKey, t)
}

// Apply writes the sample to dst, which has as many elements as Shape. The readings are one row, or those of a window one after another.
func (t Table) Apply(dst, readings []float32) error {
	if t.Origin != nil {
		return errors.New("the model's readings have more digits than a float32 holds; give them to PreprocessRows64 or Apply64")
	}
	return applyTable(t, dst, readings)
}

// Apply64 is Apply for readings in float64.
func (t Table) Apply64(dst []float32, readings []float64) error { return applyTable(t, dst, readings) }

func applyTable[T float32 | float64](t Table, dst []float32, readings []T) error {
	if err := t.Validate(); err != nil {
		return err
	}
	if err := checkRoom(dst, t.Shape()); err != nil {
		return err
	}
	rows, columns := max(t.Window, 1), len(t.Columns)
	if len(readings) != len(dst) {
		return fmt.Errorf("a sample is %d × %d readings of %q, not %d", rows, columns, t.Columns, len(readings))
	}
	for at, exact := range readings {
		column, reading := at%columns, float32(exact)
		if t.Origin != nil {
			reading = float32(float64(exact) - t.Origin[column])
		}
		if notFinite(reading) {
			return fmt.Errorf("a reading of %q is %v", t.Columns[column], reading)
		}
		if !t.TimeFirst {
			at = column*rows + at/columns
		}
		dst[at] = (reading - pick(t.Mean, column, 0)) / pick(t.Deviation, column, 1)
	}
	return nil
}
