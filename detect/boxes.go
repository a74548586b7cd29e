// Package detect decodes the outputs of an object detector into boxes.
//
// A [Layout] says how, and is stored in the model. With one, infer's Detect returns labelled boxes, and evaluation, calibration
// and training measure detections.
package detect

import (
	"cmp"
	"slices"
)

// Box is a bounding box with its confidence and class.
type Box struct {
	Left, Top, Right, Bottom float32
	Score                    float32
	Class                    int
}

// Detection is a Box with its class name, or the class number if the model has no names.
type Detection struct {
	Box
	Label string
}

// Area returns the area, which is 0 if the edges are inverted.
func (b Box) Area() float64 {
	return float64(float64(max(b.Right-b.Left, 0)) * float64(max(b.Bottom-b.Top, 0)))
}

// Within returns the intersection of two boxes, with the score and class of b.
func (b Box) Within(other Box) Box {
	b.Left, b.Top, b.Right, b.Bottom = max(b.Left, other.Left), max(b.Top, other.Top), min(b.Right, other.Right), min(b.Bottom, other.Bottom)
	return b
}

// Overlap returns the IoU of two boxes.
func (b Box) Overlap(other Box) float32 {
	shared := b.Within(other).Area()
	if shared == 0 {
		return 0
	}
	return float32(shared / (b.Area() + other.Area() - shared))
}

// Limits holds the thresholds that turn candidates into detections.
type Limits struct {
	// Score is the confidence threshold, and Overlap the IoU threshold of NMS.
	Score, Overlap float32
	// Boxes is the maximum number of detections per image.
	Boxes int
}

// Usual returns the default limits for showing detections, which are YOLOv5's.
func Usual() Limits { return Limits{Score: 0.25, Overlap: 0.45, Boxes: 300} }

// Suppress is per-class NMS with the IoU threshold overlap. It sorts boxes by descending score, and keeps up to most of them, in
// place.
func Suppress(boxes []Box, overlap float32, most int) []Box {
	slices.SortStableFunc(boxes, func(a, b Box) int { return cmp.Compare(b.Score, a.Score) })
	kept := boxes[:0]
	for _, b := range boxes {
		if len(kept) >= most {
			break
		}
		if !slices.ContainsFunc(kept, func(better Box) bool { return better.Class == b.Class && better.Overlap(b) > overlap }) {
			kept = append(kept, b)
		}
	}
	return kept
}
