// Package detect reads the outputs of a detector as boxes.
//
// A [Layout] says how, and travels with the model. With one, infer's Detect gives labelled boxes, and evaluation,
// calibration and training go by detections.
package detect

import (
	"cmp"
	"slices"
)

// Box is something that a detector found.
type Box struct {
	Left, Top, Right, Bottom float32
	Score                    float32
	Class                    int
}

// Detection is a Box with the name that the model carries for its class, or else its number.
type Detection struct {
	Box
	Label string
}

// Area is 0 for a box that is turned inside out.
func (b Box) Area() float64 {
	return float64(float64(max(b.Right-b.Left, 0)) * float64(max(b.Bottom-b.Top, 0)))
}

// Within gives the part of b that lies in another box.
func (b Box) Within(other Box) Box {
	b.Left, b.Top, b.Right, b.Bottom = max(b.Left, other.Left), max(b.Top, other.Top), min(b.Right, other.Right), min(b.Bottom, other.Bottom)
	return b
}

// Overlap gives the area that two boxes share over the area that they cover: their IoU.
func (b Box) Overlap(other Box) float32 {
	shared := b.Within(other).Area()
	if shared == 0 {
		return 0
	}
	return float32(shared / (b.Area() + other.Area() - shared))
}

// Limits says which candidates become detections.
type Limits struct {
	// Score is the least that a box may have, and Overlap the most IoU with a better box of its class.
	Score, Overlap float32
	// Boxes is the most for one image.
	Boxes int
}

// Usual gives the limits for showing detections, which are YOLOv5's.
func Usual() Limits { return Limits{Score: 0.25, Overlap: 0.45, Boxes: 300} }

// Suppress is non-maximum suppression. It sorts the boxes by falling score, and keeps up to most of them in the same memory.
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
