package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/analyze"
)

type analyzeResult struct {
	*analyze.Analysis
	ConfigFile string `json:"config_file,omitempty"`
	ReportFile string `json:"report_file,omitempty"`
}

func (r analyzeResult) write(p *page) {
	measured, result := "outputs", "configured"
	if r.ByProbabilities {
		measured = "class probabilities"
	}
	if r.Budget != "" {
		result = "chosen"
	}
	titles, rows := []string{"layer", "operation", ">weights"}, [][]string{}
	for _, trial := range r.Layers[0].Trials {
		titles = append(titles, fmt.Sprintf(">%d bits", trial.Bits))
	}
	for i, layer := range r.Layers {
		row := []string{layer.Name, layer.Kind, strconv.Itoa(layer.Weights)}
		for _, trial := range layer.Trials {
			row = append(row, percent(trial.Error))
		}
		rows = append(rows, append(row, strconv.Itoa(r.Result.Bits[i])))
	}
	p.line("error of the %s with one layer's weights narrow, on %s:", measured, counted(r.Samples, "sample"))
	p.table(append(titles, ">"+result), rows)

	titles, rows = []string{"model", ">bytes", ">error", ">signal-to-noise"}, nil
	if r.Float.Accuracy != nil {
		titles = append(titles, ">accuracy")
	}
	add := func(name string, point analyze.Point) {
		row := []string{name, strconv.FormatInt(point.Bytes, 10), percent(point.Error), snrText(point.SNR)}
		if point.Accuracy != nil {
			row = append(row, percent(*point.Accuracy))
		}
		rows = append(rows, row)
	}
	add("float", r.Float)
	for _, u := range slices.Backward(r.Uniform) {
		add(fmt.Sprintf("%d-bit weights", u.Width), u.Point)
	}
	if add(result, r.Result); r.Trained != nil {
		add("trained", *r.Trained)
	}
	p.line("whole models, on %s of the training data:", counted(r.ScoredSamples, "sample"))
	p.table(titles, rows)
	if r.ConfigFile != "" {
		p.line("%s: configuration for %s", r.ConfigFile, r.Budget)
	}
	if r.ReportFile != "" {
		p.line("%s: report", r.ReportFile)
	}
}
