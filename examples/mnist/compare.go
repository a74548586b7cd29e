package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/tw"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/qat"
)

// stage is the network at one point of its way.
type stage struct {
	name  string
	model *qat.Model
}

// compare prints the accuracy, size and latency of each stage. A prepared model is evaluated and run
// as it will be converted, so only its size differs from the int8 model's.
func compare(ctx context.Context, w io.Writer, stages []stage, test data.Set) error {
	table := tablewriter.NewTable(w, tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithRowAlignment(tw.AlignRight))
	table.Header("Model", "Accuracy", "File size", "One image, one thread")
	for _, s := range stages {
		evaluation, err := qat.Evaluate(ctx, s.model, test)
		if err != nil {
			return err
		}
		file, err := modelfile.Encode(s.model.Graph())
		if err != nil {
			return err
		}
		median, err := latency(ctx, s.model, test)
		if err != nil {
			return err
		}
		if err := table.Append(s.name,
			fmt.Sprintf("%.2f%%", 100*evaluation.Accuracy()),
			fmt.Sprintf("%.1f kB", float64(len(file))/1e3),
			fmt.Sprintf("%.1f µs", median.Seconds()*1e6),
		); err != nil {
			return err
		}
	}
	return table.Render()
}

// latency gives the median time in which a service would classify the first image of a set.
func latency(ctx context.Context, model *qat.Model, set data.Set) (time.Duration, error) {
	compiled, err := model.Compile(infer.Threads(1))
	if err != nil {
		return 0, err
	}
	var batch data.Batch
	if err := batch.Gather(set, []int{0}); err != nil {
		return 0, err
	}
	image := infer.Tensor{Shape: batch.Inputs[0].Shape, Floats: batch.Inputs[0].Floats}
	var logits infer.Tensor
	var times []time.Duration
	for begin := time.Now(); len(times) == 0 || time.Since(begin) < 100*time.Millisecond; {
		start := time.Now()
		if err := compiled.RunInto(ctx, &logits, image); err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
