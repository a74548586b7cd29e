package infer

import (
	"context"
	"errors"
	"image"
	"strconv"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/engine"
)

// ErrNotDetector is the cause when Detect is given a model that carries no layout of boxes.
var ErrNotDetector = errors.New("the model does not say how its outputs become boxes; convert it with --boxes, or store a detect.Layout")

// Detection is a Box with a Label: the class name, or its number if the model has no names.
type Detection = detect.Detection

// DetectOption changes which boxes Detect gives.
type DetectOption func(*detect.Limits)

// MinScore drops the boxes with a lower score. The default is 0.25.
func MinScore(score float32) DetectOption { return func(l *detect.Limits) { l.Score = score } }

// MaxOverlap drops the boxes whose IoU with a better one of their class is higher. The default is 0.45.
func MaxOverlap(iou float32) DetectOption { return func(l *detect.Limits) { l.Overlap = iou } }

// Detect returns up to 300 boxes, the best first, in the pixel coordinates of img.
func (m *Model) Detect(img image.Image, options ...DetectOption) ([]Detection, error) {
	// The layout is parsed here and not at load, so that a program that never calls Detect does not link it.
	d, limits := detect.Detector{Layout: detect.LayoutIn(m.meta), Width: m.images.Width, Height: m.images.Height}, detect.Usual()
	if d.Layout == "" {
		return nil, ErrNotDetector
	}
	for _, option := range options {
		option(&limits)
	}
	x, err := m.Preprocess(img)
	if err != nil {
		return nil, err
	}
	ports := m.engine.Outputs()
	results, outputs := make([]engine.Tensor, len(ports)), make([]detect.Output, len(ports))
	if err := m.run(context.Background(), results, []engine.Tensor{engine.Tensor(x)}); err != nil {
		return nil, err
	}
	for i, y := range results {
		if outputs[i] = (detect.Output{Shape: y.Shape, Floats: y.Floats}); ports[i].Codes != nil {
			outputs[i].Floats = y.AppendValues(nil, ports[i].Codes)
		}
	}
	table, err := d.Read(outputs)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(m.classifier.err, table.CheckNames(m.classifier.classes)); err != nil {
		return nil, err
	}
	var found []Detection
	for _, b := range table.Find(0, limits) {
		if b, err = m.ToImage(b, img.Bounds()); err != nil {
			return nil, err
		}
		label := strconv.Itoa(b.Class)
		if b.Class < len(m.classifier.classes) {
			label = m.classifier.classes[b.Class]
		}
		if b.Area() > 0 { // or else it lay in the margin of a letterbox
			found = append(found, Detection{Box: b, Label: label})
		}
	}
	return found, nil
}
