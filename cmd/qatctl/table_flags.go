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

func (f *tableFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, tableGroup)
	cmd.Flags().StringVar(&f.Label, "label", "", "target `COLUMN` of a CSV file (default label, class or target)")
	cmd.Flags().StringSliceVar(&f.Columns, "columns", nil, "feature `COLUMNS`, in order (default all other numeric columns)")
	intFlag(cmd, &f.Window, "window", 1, unbounded, "rows per sample (default the model's)")
	intFlag(cmd, &f.Step, "window-step", 1, unbounded, "stride between windows, in rows (default the window length)")
	cmd.Flags().BoolVar(&f.standardize, "standardize", false, "scale columns to mean 0 and std 1, and save the statistics in the model")
}

// unevenColumns is the ratio of deviations past which one scale for all columns loses the least of them.
const unevenColumns = 30

// apply lays the flags over the settings that g carries, once. What both leave open comes from the file at path, unless that is "".
func (f *tableFlags) apply(c *call, g *graph.Graph, path string) error {
	stored, err := preprocess.TableOf(g)
	given, isTable := c.givenIn(tableGroup) != nil, slices.Contains([]string{".csv", ".tsv"}, strings.ToLower(filepath.Ext(path)))
	if err != nil || f.applied || takesText(g) || !given && (stored != nil || !isTable) {
		return err
	}
	t := *cmp.Or(stored, &preprocess.Table{})
	if f.Columns != nil && !slices.Equal(f.Columns, t.Columns) {
		t.Columns, t.Mean, t.Deviation, t.Origin = f.Columns, nil, nil, nil
	}
	t.Label, t.Window, t.Step, f.applied = cmp.Or(f.Label, t.Label), cmp.Or(f.Window, t.Window), cmp.Or(f.Step, t.Step), true
	if path == "" {
		if err := c.requires("data to compute the statistics from", false, "standardize"); err != nil {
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
