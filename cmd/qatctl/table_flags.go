package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// tableFlags say how the rows of a CSV file become a model's input.
type tableFlags struct {
	preprocess.Table
	standardize bool
	applied     bool
}

var tableSettingNames = []string{"label", "columns", "window", "window-step", "standardize"}

func (f *tableFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Label, "label", "", "`COLUMN` of a CSV file that holds the targets (default label, class or target)")
	cmd.Flags().StringSliceVar(&f.Columns, "columns", nil, "`COLUMNS` that the model takes, in order (default the others that hold numbers)")
	intFlag(cmd, &f.Window, "window", 1, unbounded, "rows in a sample (default the model's)")
	intFlag(cmd, &f.Step, "window-step", 1, unbounded, "rows from the start of one window to that of the next (default a window)")
	cmd.Flags().BoolVar(&f.standardize, "standardize", false, "give each column the mean 0 and the deviation 1 in this data, and save that in the model")
}

// unevenColumns is the ratio of deviations past which one scale for all columns loses the least of them.
const unevenColumns = 30

// apply lays the flags over the settings that g carries, once. What both leave open comes from the file at path, unless that is "".
func (f *tableFlags) apply(c *call, g *graph.Graph, path string) error {
	stored, err := preprocess.TableOf(g)
	given, isTable := slices.ContainsFunc(tableSettingNames, c.given), slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(path)))
	if err != nil || f.applied || takesText(g) || !given && (stored != nil || !isTable) {
		return err
	}
	t := *cmp.Or(stored, &preprocess.Table{})
	if f.Columns != nil && !slices.Equal(f.Columns, t.Columns) {
		t.Columns, t.Mean, t.Deviation, t.Origin = f.Columns, nil, nil, nil
	}
	t.Label, t.Window, t.Step, f.applied = cmp.Or(f.Label, t.Label), cmp.Or(f.Window, t.Window), cmp.Or(f.Step, t.Step), true
	if path == "" {
		if err := c.requires("data to measure", false, "standardize"); err != nil {
			return err
		}
		return about(c.models[0], t.Store(g))
	}
	kept := t.Mean != nil || t.Deviation != nil
	if t, err = data.DescribeTable(path, t, data.Notes(c.log)); err != nil {
		return err
	}
	if !kept && !f.standardize {
		if ratio := slices.Max(t.Deviation) / slices.Min(t.Deviation); stored == nil && ratio > unevenColumns {
			c.note("the columns of %s differ %.0f-fold in scale; unless the model was trained on them as they are, give --standardize", path, ratio)
		}
		t.Mean, t.Deviation, t.Origin = nil, nil, nil
	}
	return about(c.models[0]+" on "+path, t.Store(g))
}
