package detect

import (
	"math"

	"github.com/qatkit/qatkit/quant"
)

// Layout says how the outputs of a model become boxes.
type Layout string

// The layouts. docs/detectors.md has their shapes.
const (
	YOLOX  Layout = "yolox"
	YOLOv5 Layout = "yolov5"
	// YOLOv8 is that of YOLO11 too.
	YOLOv8 Layout = "yolov8"
	// SSD has boxes and scores that the graph has decoded, as UltraFace does.
	SSD Layout = "ssd"
	// EndToEnd has a row for each detection, as YOLOv10 and YOLO26 do.
	EndToEnd Layout = "end2end"
)

// layout is a row of the table.
type layout struct {
	name  Layout
	takes string
	// locate finds the columns in outputs of three axes, if they fit an input of that size.
	locate func(outputs []Output, width, height int) (Columns, bool)
	box    func(t *Table, candidate int, v [4]float32) Box
}

var layouts = []layout{
	{YOLOX, "one output of (batch, cells, 5 + classes), with boxes that are not decoded", locateYOLOX, fromCell},
	{YOLOv5, "one output of (batch, candidates, 5 + classes), with decoded boxes", locateYOLOv5, fromCentre},
	{YOLOv8, "one output of (batch, 4 + classes, cells)", locateYOLOv8, fromCentre},
	{SSD, "scores of (batch, candidates, 1 + classes) and boxes of (batch, candidates, 4)", locateSSD, fromShares},
	{EndToEnd, "one output of (batch, detections, 6)", locateEndToEnd, fromCorners},
}

// Layouts lists all layouts.
func Layouts() (names []Layout) {
	for _, l := range layouts {
		names = append(names, l.name)
	}
	return names
}

// Columns says where the values of each candidate lie.
type Columns struct {
	Candidates int
	// A score is the product of Objectness, if there is one, and the highest of Scores. Class, if there is one, holds
	// the class of the only score.
	Box, Objectness, Scores, Class Span
	// strides are those of the grids whose cells are the candidates.
	strides []int
}

// Span is Count neighbouring columns of an output.
type Span struct {
	Output, Count int
	// Those are the offset of the first column, and the steps to the next sample, candidate and column.
	first, sample, candidate, column int
}

// Index returns the offset of a value in its output.
func (s Span) Index(sample, candidate, column int) int {
	return s.first + sample*s.sample + candidate*s.candidate + column*s.column
}

// lastAxis gives columns of an output that has a row for each candidate.
func lastAxis(outputs []Output, output, first, count int) Span {
	shape := outputs[output].Shape
	return Span{output, count, first, shape[1] * shape[2], shape[2], 1}
}

// pyramids lists the strides of the usual heads: three levels, and those with a coarser or a finer one.
var pyramids = [][]int{{8, 16, 32}, {8, 16, 32, 64}, {4, 8, 16, 32}, {16, 32}}

func cellsAlong(pixels, stride int) int { return (pixels + stride - 1) / stride }

// pyramid gives the strides of the grids that have so many cells in all, or nil.
func pyramid(cells, width, height int) []int {
	for _, strides := range pyramids {
		left := cells
		for _, stride := range strides {
			left -= cellsAlong(width, stride) * cellsAlong(height, stride)
		}
		if left == 0 {
			return strides
		}
	}
	return nil
}

func withObjectness(outputs []Output) (Columns, bool) {
	shape := outputs[0].Shape
	return Columns{
		Candidates: shape[1], Box: lastAxis(outputs, 0, 0, 4), Objectness: lastAxis(outputs, 0, 4, 1), Scores: lastAxis(outputs, 0, 5, shape[2]-5),
	}, len(outputs) == 1 && shape[2] > 5
}

func locateYOLOX(outputs []Output, width, height int) (Columns, bool) {
	c, fits := withObjectness(outputs)
	c.strides = pyramid(c.Candidates, width, height)
	return c, fits && c.strides != nil
}

// locateYOLOv5 takes up to four anchors in each cell.
func locateYOLOv5(outputs []Output, width, height int) (Columns, bool) {
	c, fits := withObjectness(outputs)
	for anchors := 1; anchors <= 4; anchors++ {
		if c.Candidates%anchors == 0 && pyramid(c.Candidates/anchors, width, height) != nil {
			return c, fits
		}
	}
	return c, false
}

func locateYOLOv8(outputs []Output, width, height int) (Columns, bool) {
	rows, cells := outputs[0].Shape[1], outputs[0].Shape[2]
	return Columns{Candidates: cells, Box: Span{0, 4, 0, rows * cells, 1, cells}, Scores: Span{0, rows - 4, 4 * cells, rows * cells, 1, cells}},
		len(outputs) == 1 && rows > 4 && pyramid(cells, width, height) != nil
}

// locateSSD leaves out the first score, which is the background's. If both outputs have four columns, the scores come first.
func locateSSD(outputs []Output, _, _ int) (Columns, bool) {
	if len(outputs) != 2 {
		return Columns{}, false
	}
	scores, boxes := 0, 1
	if outputs[boxes].Shape[2] != 4 {
		scores, boxes = 1, 0
	}
	s, b := outputs[scores].Shape, outputs[boxes].Shape
	return Columns{Candidates: s[1], Box: lastAxis(outputs, boxes, 0, 4), Scores: lastAxis(outputs, scores, 1, s[2]-1)}, b[2] == 4 && s[2] > 1 && s[0] == b[0] && s[1] == b[1]
}

// locateEndToEnd refuses what could be a YOLO of one class, which has six columns too.
func locateEndToEnd(outputs []Output, width, height int) (Columns, bool) {
	shape := outputs[0].Shape
	_, dense := locateYOLOv5(outputs, width, height)
	const mostDetections = 1000
	return Columns{Candidates: shape[1], Box: lastAxis(outputs, 0, 0, 4), Scores: lastAxis(outputs, 0, 4, 1), Class: lastAxis(outputs, 0, 5, 1)},
		len(outputs) == 1 && shape[2] == 6 && (!dense || shape[1] <= mostDetections)
}

func fromCorners(_ *Table, _ int, v [4]float32) Box {
	return Box{Left: v[0], Top: v[1], Right: v[2], Bottom: v[3]}
}

func fromShares(t *Table, _ int, v [4]float32) Box {
	width, height := float32(t.Width), float32(t.Height)
	return Box{Left: v[0] * width, Top: v[1] * height, Right: v[2] * width, Bottom: v[3] * height}
}

func fromCentre(_ *Table, _ int, v [4]float32) Box {
	across, down := float32(v[2]/2), float32(v[3]/2) // the conversions keep them from being fused with the sums
	return Box{Left: v[0] - across, Top: v[1] - down, Right: v[0] + across, Bottom: v[1] + down}
}

// fromCell takes an offset from the cell and the logarithm of a size, both in strides.
func fromCell(t *Table, cell int, v [4]float32) Box {
	for _, stride := range t.strides {
		columns := cellsAlong(t.Width, stride)
		if cells := columns * cellsAlong(t.Height, stride); cell >= cells {
			cell -= cells
			continue
		}
		v = [4]float32{v[0] + float32(cell%columns), v[1] + float32(cell/columns), exp(v[2]), exp(v[3])}
		for i := range v {
			v[i] = float32(v[i] * float32(stride))
		}
		break
	}
	return fromCentre(t, cell, v)
}

// exp has the same bits on every CPU, and stays finite.
func exp(x float32) float32 { return float32(quant.Exp(math.Min(float64(x), 20))) }
