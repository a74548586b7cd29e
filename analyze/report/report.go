// Package report draws an analysis as one HTML page, which has no scripts and loads nothing.
package report

import (
	"cmp"
	_ "embed" // for the page and its style
	"errors"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/train"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style template.CSS
)

// Page is the content of a report.
type Page struct {
	// Title is usually the name of the model.
	Title    string
	Analysis *analyze.Analysis
	// Metrics, if there are any, give training curves. ReadMetrics reads them from a log.
	Metrics []train.Progress
}

// view is a Page in the terms of the template. Positions are percentages, so that charts take any
// width while their text keeps its size.
type view struct {
	*analyze.Analysis
	Title    string
	Style    template.CSS
	Models   []model
	Trade    []chart
	Rows     []sensitivityRow
	Errors   []errorRow
	Ranges   []rangeRow
	Training []chart
}

type model struct {
	Name string
	analyze.Point
	// Smaller is how many times smaller than the float model it is.
	Smaller float64
	// Headline puts it at the top of the page.
	Headline bool
}

// Write writes the page. Names from the model and the title stay text, whatever they hold.
func (p Page) Write(w io.Writer) error {
	a := p.Analysis
	if a == nil || a.Comparison == nil || len(a.Layers) == 0 || len(a.Result.Bits) != len(a.Layers) {
		return errors.New("a report needs an analysis from analyze.Model")
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		"name": visible, "bytes": bytesText, "snr": snrText, "percent": percentText, "number": numberText,
		"at": func(position float64) string { return strconv.FormatFloat(position, 'f', 2, 64) + "%" },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, view{
		Analysis: a, Title: cmp.Or(p.Title, "Quantization report"), Style: style, Models: models(a), Trade: tradeCharts(a),
		Rows: sensitivityRows(a), Errors: errorRows(a.Comparison), Ranges: rangeRows(a.Comparison), Training: trainingCharts(p.Metrics),
	})
}

func resultName(a *analyze.Analysis) string {
	if a.Budget != "" {
		return "Chosen"
	}
	return "As configured"
}

func models(a *analyze.Analysis) []model {
	list := []model{{Name: "Float", Point: a.Float, Headline: true}, {Name: resultName(a), Point: a.Result, Headline: true}}
	if a.Trained != nil {
		list = append(list, model{Name: "Trained", Point: *a.Trained, Headline: true})
	}
	for _, p := range slices.Backward(a.Curve) {
		list = append(list, model{Name: fmt.Sprintf("%.1f bits per weight", a.MeanBits(p)), Point: p})
	}
	for i := range list {
		list[i].Smaller = float64(a.Float.Bytes) / float64(list[i].Bytes)
	}
	return list
}

// tradeCharts draws size against accuracy, if there were labels, and against error.
func tradeCharts(a *analyze.Analysis) (charts []chart) {
	draw := func(title string, labelDrop int, quality func(analyze.Point) float64) {
		at := func(name string, p analyze.Point) point {
			return point{X: float64(p.Bytes), Y: quality(p), Tip: fmt.Sprintf("%s: %s, %s", name, bytesText(p.Bytes), percentText(quality(p)))}
		}
		curve := series{Name: "Calibrated", Class: "first", Line: true, Dots: true}
		for _, p := range a.Curve {
			dot := at(curve.Name, p)
			dot.Label = fmt.Sprintf("%.1f", a.MeanBits(p))
			curve.Points = append(curve.Points, dot)
		}
		c := chart{Title: title, XTitle: "size of the file", LabelDrop: labelDrop, Level: quality(a.Float), LevelName: "Float", Series: []series{
			curve, {Name: resultName(a), Class: "ring", Dots: true, Points: []point{at(resultName(a), a.Result)}},
		}}
		if a.Trained != nil {
			c.Series = append(c.Series, series{Name: "Trained", Class: "third", Dots: true, Points: []point{at("Trained", *a.Trained)}})
		}
		charts = append(charts, c.layOut(func(x float64) string { return bytesText(int64(x)) }, shareText))
	}
	if a.Float.Quality() != nil {
		draw(strings.Replace(a.Float.Measure(), "acc", "Acc", 1)+" on training data", 16, func(p analyze.Point) float64 { return *p.Quality() })
	}
	draw("Error of the outputs", -7, func(p analyze.Point) float64 { return p.Error })
	return charts
}

type sensitivityRow struct {
	analyze.Layer
	Cells []sensitivityCell
}

// sensitivityCell is a layer's bits per weight in one model. Heat is from 0, for the model's mean or less, to hottest.
type sensitivityCell struct {
	Bits float64
	Heat int
}

const hottest = 5

// sensitivityRows has a column for each point of the curve, and last the result.
func sensitivityRows(a *analyze.Analysis) (rows []sensitivityRow) {
	for _, layer := range a.Layers {
		rows = append(rows, sensitivityRow{Layer: layer})
	}
	for _, p := range append(slices.Clip(a.Curve), a.Result) {
		mean := a.MeanBits(p)
		for i, bits := range p.Bits {
			rows[i].Cells = append(rows[i].Cells, sensitivityCell{bits, int(min(max(math.Round(bits-mean), 0), hottest))})
		}
	}
	return rows
}

// fullScale is the ratio, in decibels, that fills a bar: a little more than 8 bits can give.
const fullScale = 60

type errorRow struct {
	analyze.LayerDifference
	Length float64
}

func errorRows(c *analyze.Comparison) (rows []errorRow) {
	for _, layer := range c.Layers {
		rows = append(rows, errorRow{layer, 100 * min(max(float64(layer.SNR), 0), fullScale) / fullScale})
	}
	return rows
}

type rangeRow struct {
	analyze.LayerDifference
	Seen, Kept span
	Zero       float64
}

type span struct{ From, Length float64 }

// rangeRows gives each layer a scale of its own, since ranges may be orders of magnitude apart.
func rangeRows(c *analyze.Comparison) (rows []rangeRow) {
	for _, layer := range c.Layers {
		if layer.Bounds == nil {
			continue
		}
		scale := axis{float64(min(layer.Range.Lo, layer.Bounds.Lo)), float64(max(layer.Range.Hi, layer.Bounds.Hi))}
		place := func(b graph.Bounds) span {
			from := scale.position(float64(b.Lo))
			return span{from, scale.position(float64(b.Hi)) - from}
		}
		rows = append(rows, rangeRow{layer, place(layer.Range), place(*layer.Bounds), scale.position(0)})
	}
	return rows
}

// visible spells out characters that would not show, or would reorder the text around them.
func visible(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(name)
	}
	return name
}

func bytesText(bytes int64) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB"}
	for size >= 999.95 && len(units) > 1 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.4g %s", size, units[0])
}

func snrText(snr analyze.Decibels) string {
	if math.IsInf(float64(snr), 1) {
		return "exact"
	}
	return fmt.Sprintf("%.1f", snr)
}

func percentText(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) }
func shareText(share float64) string   { return fmt.Sprintf("%.4g%%", 100*share) }
func numberText(x float32) string      { return fmt.Sprintf("%.3g", x) }
