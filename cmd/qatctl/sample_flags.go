package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/textfile"
	"github.com/qatkit/qatkit/preprocess"
)

// sampleFlags say how files become samples for a model, and what its classes are called.
type sampleFlags struct {
	images     imageFlags
	sound      soundFlags
	table      tableFlags
	text       textFlags
	classes    string
	boxes      detect.Layout
	ignored    int
	skipBroken bool
}

const noLayout = "none"

func (f *sampleFlags) register(cmd *cobra.Command) {
	beginGroup(cmd, "Labels and files")
	pathFlag(cmd, &f.classes, "classes", "", "text file with one class name per line")
	choiceFlag(cmd, &f.boxes, "boxes", append(detect.Layouts(), noLayout), "output layout of a detector: %s")
	f.registerSkipping(cmd)
	f.images.register(cmd)
	f.sound.register(cmd)
	f.table.register(cmd)
	f.text.register(cmd)
}

func (f *sampleFlags) registerSkipping(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.skipBroken, "skip-broken", false, "skip unreadable files in a folder, and list them")
}

func (f *sampleFlags) registerIgnoring(cmd *cobra.Command) {
	intFlag(cmd, &f.ignored, "ignore-label", math.MinInt32, unbounded, "ignore samples or pixels with this label, such as 255")
}

// apply lays the flags over what g carries. Those of tables wait for the data.
func (f *sampleFlags) apply(c *call, g *graph.Graph) error {
	err := cmp.Or(f.images.apply(c, g), f.sound.apply(c, g), f.text.apply(c, g, f.table.Table))
	if f.boxes == noLayout {
		delete(g.Meta, preprocess.BoxesKey)
	} else if err == nil && f.boxes != "" {
		err = f.boxes.Store(g)
	}
	if err != nil || f.classes == "" || c.given("new-head") {
		return err
	}
	names, err := readClasses(f.classes)
	if err != nil {
		return err
	}
	if d, _ := detect.Of(g); d != nil { // a layout that does not fit is reported where it is used
		if err := d.CheckNames(names); err != nil {
			return about(f.classes, err)
		}
	} else if shapes, err := g.Shapes(nil); err == nil {
		if shape := shapes[g.Outputs[0].Node]; len(shape) > 1 && !scores.Fits(shape, len(names)) {
			return fmt.Errorf("its output has the shape %v, but %s has %s", shape, f.classes, counted(len(names), "name"))
		}
	}
	preprocess.SetClasses(g, names)
	return nil
}

// maxClassesBytes is the limit on a file of class names.
const maxClassesBytes = 8 << 20

func readClasses(path string) ([]string, error) {
	text, err := textfile.Read(path, maxClassesBytes)
	if err != nil {
		return nil, err
	}
	names := strings.Split(strings.TrimRight(text, " \t\n"), "\n")
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "" {
			return nil, fmt.Errorf("%s:%d: the line is empty, but each line must name a class", path, i+1)
		}
	}
	return names, nil
}

// options gives those with which to open the data at path for g, which gets the settings of a table if it is one.
func (f *sampleFlags) options(c *call, path string, g *graph.Graph) ([]data.Option, error) {
	options := []data.Option{data.ForModel(g), data.Notes(c.log), data.OnRead(c.willRead)}
	if f.skipBroken {
		options = append(options, data.SkipBroken(c.ctx))
	}
	if c.given("ignore-label") {
		options = append(options, data.IgnoreLabel(f.ignored))
	}
	return options, f.table.apply(c, g, path)
}

// open reads a set for g, or at most limit of its samples, picked at random, if that is positive.
func (f *sampleFlags) open(c *call, path string, g *graph.Graph, limit int, more ...data.Option) (data.Set, error) {
	options, err := f.options(c, path, g)
	if err != nil {
		return nil, err
	}
	set, err := data.Open(path, append(options, more...)...)
	if err != nil || limit == 0 || limit >= set.Len() {
		return set, err
	}
	return data.Subset(set, rand.New(rand.NewPCG(1, 1)).Perm(set.Len())[:limit])
}

// nameClasses gives a model without class names those of the data. It says so, since a model that was trained elsewhere
// may number them in another order. With another number of them, their order means nothing to the model.
func (c *call) nameClasses(g *graph.Graph, set data.Set) error {
	if names, _ := preprocess.Classes(g); len(names) > 0 {
		return nil
	}
	names, err := eval.Classes(set, g)
	for _, field := range set.Fields() {
		if field.Target && !field.Boxes && field.Name == g.Outputs[0].Name && !slices.Equal(field.Classes, scores.Numbers(len(field.Classes))) {
			if err != nil {
				return err
			}
			c.note("%s has no class names, so the classes are numbered in sorted order; --classes FILE gives another order", c.models[0])
		}
	}
	preprocess.SetClasses(g, names)
	return nil
}
