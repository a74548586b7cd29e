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
	for _, point := range r.Curve {
		titles = append(titles, fmt.Sprint(">", point.Bytes))
	}
	for i, layer := range r.Layers {
		row := []string{layer.Name, layer.Kind, strconv.Itoa(layer.Weights)}
		for _, point := range append(slices.Clip(r.Curve), r.Result) {
			row = append(row, fmt.Sprintf("%.1f", point.Bits[i]))
		}
		rows = append(rows, row)
	}
	p.line("bits per weight at each file size in bytes, calibrated on %s:", counted(r.Samples, "sample"))
	p.table(append(titles, ">"+result), rows)

	titles, rows = []string{"model", ">bytes", ">error", ">signal-to-noise"}, nil
	if r.Float.Quality() != nil {
		titles = append(titles, ">"+r.Float.Measure())
	}
	add := func(name string, point analyze.Point) {
		row := []string{name, strconv.FormatInt(point.Bytes, 10), percent(point.Error), snrText(point.SNR)}
		if point.Quality() != nil {
			row = append(row, percent(*point.Quality()))
		}
		rows = append(rows, row)
	}
	add("float", r.Float)
	for _, point := range slices.Backward(r.Curve) {
		add(fmt.Sprintf("%.1f bits per weight", r.MeanBits(point)), point)
	}
	if add(result, r.Result); r.Trained != nil {
		add("trained", *r.Trained)
	}
	p.line("error of the %s, on %s of the training data:", measured, counted(r.ScoredSamples, "sample"))
	p.table(titles, rows)
	if r.ConfigFile != "" {
		p.line("%s: configuration for %s", r.ConfigFile, r.Budget)
	}
	if r.ReportFile != "" {
		p.line("%s: report", r.ReportFile)
	}
}
