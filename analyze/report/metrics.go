package report

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/train"
)

// maxCurvePoints is few enough that the noise of single steps averages out.
const maxCurvePoints = 100

// ReadMetrics reads the log of a training run. It leaves out a last line that is still being written.
func ReadMetrics(log io.Reader) (records []train.Progress, err error) {
	lines, ended := bufio.NewScanner(log), false
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		ended = bytes.IndexByte(data, '\n') >= 0
		return bufio.ScanLines(data, atEOF)
	})
	number := 1
	for ; lines.Scan(); number++ {
		var p train.Progress
		switch {
		case len(bytes.TrimSpace(lines.Bytes())) == 0:
		case json.Unmarshal(lines.Bytes(), &p) == nil && p.Step > 0:
			if len(records) > 0 && p.Step < records[len(records)-1].Step {
				return nil, fmt.Errorf("line %d goes back to step %d; give the log of one run", number, p.Step)
			}
			records = append(records, p)
		case ended || len(records) == 0:
			return nil, notRecord(number)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, notRecord(number)
	case err != nil:
		return nil, err
	case len(records) == 0:
		return nil, errors.New("the metrics log is empty")
	}
	return records, nil
}

func notRecord(line int) error {
	return fmt.Errorf("line %d is not a record of a training step; give the metrics log that training wrote", line)
}

func trainingCharts(records []train.Progress) (charts []chart) {
	var losses, rates, heldLosses, accuracies []point
	for _, r := range records {
		step := float64(r.Step)
		if v := r.Validation; v == nil {
			losses, rates = append(losses, point{X: step, Y: r.Loss}), append(rates, point{X: step, Y: r.Rate})
		} else {
			heldLosses = append(heldLosses, point{X: step, Y: v.Loss, Tip: fmt.Sprintf("Epoch %d: %.4g", r.Epoch, v.Loss)})
			if v.Labels > 0 {
				accuracies = append(accuracies, point{X: step, Y: v.Accuracy, Tip: fmt.Sprintf("Epoch %d: %s", r.Epoch, percentText(v.Accuracy))})
			}
		}
	}
	plain := func(y float64) string { return fmt.Sprintf("%.4g", y) }
	draw := func(title string, text func(float64) string, all ...series) {
		c := chart{Title: title, XTitle: "step", Series: all, XSpan: []float64{0, float64(records[len(records)-1].Step)}}
		if i := slices.IndexFunc(records, func(r train.Progress) bool { return r.Frozen }); i >= 0 {
			c.ShadeFrom, c.ShadeName = float64(records[i].Step), "Frozen"
		}
		if c = c.layOut(stepText, text); len(c.Series) > 0 {
			charts = append(charts, c)
		}
	}
	if len(records) > 0 {
		held := func(points []point) series {
			return series{Name: "Validation", Class: "second", Line: true, Dots: len(points) <= maxCurvePoints/2, Points: averaged(points)}
		}
		trained := func(points []point) series {
			return series{Name: "Training", Class: "first", Line: true, Dots: len(points) == 1, Points: averaged(points)}
		}
		draw("Loss", plain, trained(losses), held(heldLosses))
		draw("Accuracy", shareText, held(accuracies))
		draw("Learning rate", plain, trained(rates))
	}
	return charts
}

// stepText leaves the ticks between whole steps without a label.
func stepText(step float64) string {
	if step != math.Round(step) {
		return ""
	}
	return strconv.FormatFloat(step, 'f', 0, 64)
}

// averaged replaces runs of points by their means, so that a long log makes no large page.
func averaged(points []point) (means []point) {
	if len(points) <= maxCurvePoints {
		return points
	}
	for i := range maxCurvePoints {
		run := points[i*len(points)/maxCurvePoints : (i+1)*len(points)/maxCurvePoints]
		var mean point
		for _, p := range run {
			mean.X, mean.Y = mean.X+p.X/float64(len(run)), mean.Y+p.Y/float64(len(run))
		}
		means = append(means, mean)
	}
	return means
}
