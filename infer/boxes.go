package infer

import (
	"errors"
	"image"
	"slices"

	"github.com/qatkit/qatkit/detect"
)

// Box is a bounding box with its class and score.
type Box = detect.Box

// Suppress is non-maximum suppression (NMS). It sorts the boxes by score, and drops each whose IoU with a better box of
// its class exceeds overlap. It takes up to quadratic time, so drop low scores first.
func Suppress(boxes []Box, overlap float32) []Box {
	return detect.Suppress(slices.Clone(boxes), overlap, len(boxes))
}

// ToImage maps a box from the model's input back to an image with the given bounds, and clips it to them.
func (m *Model) ToImage(b Box, bounds image.Rectangle) (Box, error) {
	if m.noImages != nil {
		return Box{}, m.noImages
	}
	if bounds.Empty() {
		return Box{}, &InputError{errors.New("the image is empty")}
	}
	left, top, right, bottom := m.images.View(bounds.Size())
	across := func(x float32) float32 {
		return float32(bounds.Min.X) + min(max(float32(left+(right-left)*float64(x)/float64(m.images.Width)), 0), float32(bounds.Dx()))
	}
	down := func(y float32) float32 {
		return float32(bounds.Min.Y) + min(max(float32(top+(bottom-top)*float64(y)/float64(m.images.Height)), 0), float32(bounds.Dy()))
	}
	b.Left, b.Top, b.Right, b.Bottom = across(b.Left), down(b.Top), across(b.Right), down(b.Bottom)
	return b, nil
}
