package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/qat"
)

type evalFlags struct {
	data                    string
	samples, batch, threads int
	source                  sourceFlags
}

func evalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval MODEL --data DATA",
		Short: "Evaluate a model on labelled data",
		Long: `Evaluate a model as it would be deployed: a float model in float, a quantized one in integers.

Class labels give accuracy, per-class metrics and a confusion matrix; masks also give mIoU.
Boxes give COCO mAP, image targets give PSNR, and other targets give MSE and MAE.
It reads the test split of a folder of IDX files, and the val split of a data.yaml.`,
		Example: `  qatctl eval int8.safetensors --data test.npz
  qatctl eval model.onnx --data photos/ --short-side 256 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --json`,
	}
	var f evalFlags
	dataFlag(cmd, &f.data, "DATA to evaluate on, with targets")
	intFlag(cmd, &f.samples, "samples", 0, unbounded, "number of random samples to use (default all)")
	intFlag(cmd, &f.batch, "batch", 1, unbounded, "batch size")
	forceFlag(cmd, forceMisfit)
	threadsFlag(cmd, &f.threads)
	f.source.samples.registerIgnoring(cmd)
	f.source.registerWithSamples(cmd)
	return define(cmd, 1, f.run)
}

type evalResult struct {
	// Accuracy is over all outputs, and nil if none has labels.
	Accuracy *float64 `json:"accuracy,omitempty"`
	// MAP and MAP50 are those of a detector.
	MAP   *float64 `json:"map,omitempty"`
	MAP50 *float64 `json:"map50,omitempty"`
	*qat.Evaluation
}

func (f *evalFlags) run(c *call) error {
	g, err := f.source.open(c, c.models[0])
	if err != nil {
		return err
	}
	set, err := f.source.samples.open(c, f.data, g, f.samples, data.TestSplit())
	if err != nil {
		return err
	}
	if err := c.nameClasses(g, set); err != nil {
		return about(c.models[0]+" on "+f.data, err)
	}
	e, err := qat.Evaluate(c.ctx, g, set, c.options(qat.Batch(f.batch), qat.Threads(f.threads), qat.Progress(c.log))...)
	if err != nil {
		return about(c.models[0]+" on "+f.data, err)
	}
	r := evalResult{Evaluation: e, MAP: e.Details[0].MAP, MAP50: e.Details[0].MAP50}
	for _, s := range e.Outputs {
		if s.Labels > 0 {
			r.Accuracy = new(e.Accuracy())
		}
	}
	return c.print(r)
}

// The text lists up to mostListed classes, and otherwise the worst; it has a confusion matrix for up to mostConfused.
const mostListed, mostConfused = 40, 20

func (r evalResult) write(p *page) {
	for i, s := range r.Outputs {
		if r.Details[i].MAP != nil {
			writeBoxClasses(p, r.Details[i])
		} else if r.Details[i].Classes != nil {
			writeClasses(p, r.Details[i])
		}
		p.line("output %s on %s: %s", printable(s.Name), counted(r.Samples, "sample"), scoreText(s, r.Details[i]))
	}
}

func scoreText(s eval.Score, d eval.Detail) string {
	if d.MAP != nil {
		return fmt.Sprintf("mAP %s, mAP at 0.5 %s", percent(*d.MAP), percent(*d.MAP50))
	}
	if d.Classes == nil {
		text := fmt.Sprintf("mean squared error %.6g, mean absolute error %.6g", s.MeanSquaredError, *d.MeanAbsoluteError)
		if d.PSNR != nil {
			text += fmt.Sprintf(", PSNR %.2f dB", *d.PSNR)
		}
		return text
	}
	text, choices := fmt.Sprintf("accuracy %s (%d of %d)", percent(s.Accuracy), s.Correct, s.Labels), 0
	for _, class := range d.Classes {
		choices += class.Labels
	}
	if d.MeanIoU != nil {
		return fmt.Sprintf("mIoU %s, pixel %s, cross-entropy %.4f", percent(*d.MeanIoU), text, s.CrossEntropy)
	}
	if len(d.Classes) > 5 && choices == s.Labels {
		text += ", top-5 " + percent(s.Top5)
	}
	return fmt.Sprintf("%s, cross-entropy %.4f, mean F1 %s", text, s.CrossEntropy, percent(*d.MeanF1))
}

// writeBoxClasses leaves out those without labels, which have no AP.
func writeBoxClasses(p *page, d eval.Detail) {
	var rows [][]string
	for _, c := range d.Classes {
		if c.AP != nil {
			rows = append(rows, []string{c.Name, strconv.Itoa(c.Labels), percent(*c.AP), percent(*c.AP50)})
		}
	}
	p.table([]string{"class", ">labels", ">AP", ">AP at 0.5"}, rows)
}

func writeClasses(p *page, b eval.Detail) {
	titles, rows, listed := []string{"class", ">labels", ">precision", ">recall", ">F1"}, [][]string{}, b.Classes
	if b.MeanIoU != nil {
		titles = append(titles, ">IoU")
	}
	if len(listed) > mostListed {
		listed = slices.DeleteFunc(slices.Clone(listed), func(c eval.ClassScore) bool { return c.Labels == 0 })
		slices.SortStableFunc(listed, func(a, b eval.ClassScore) int { return cmp.Compare(a.F1, b.F1) })
		listed = listed[:min(len(listed), 10)]
		p.line("the worst of %d classes; --json has them all:", len(b.Classes))
	}
	share := func(value float64, whole int) string {
		if whole == 0 {
			return "-"
		}
		return percent(value)
	}
	for _, c := range listed {
		either := c.Labels + c.Predicted
		row := []string{c.Name, strconv.Itoa(c.Labels), share(c.Precision, c.Predicted), share(c.Recall, c.Labels), share(c.F1, either), share(c.IoU, either)}
		rows = append(rows, row[:len(titles)])
	}
	if p.table(titles, rows); b.Confusion == nil || len(b.Classes) > mostConfused {
		return
	}
	titles, rows = []string{"label \\ predicted"}, nil
	for i, counts := range b.Confusion {
		row := []string{b.Classes[i].Name}
		for _, count := range counts {
			row = append(row, strconv.Itoa(count))
		}
		titles, rows = append(titles, ">"+printable(b.Classes[i].Name)), append(rows, row)
	}
	p.table(titles, rows)
}
