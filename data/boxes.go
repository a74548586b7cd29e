package data

import (
	"fmt"
	"image"
	"slices"

	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/preprocess/imagefile"
)

// The columns of a box target. Coordinates are in pixels of the model's input, and BoxCrowd is COCO's iscrowd, 0 or 1.
const (
	BoxLeft = iota
	BoxTop
	BoxRight
	BoxBottom
	BoxClass
	BoxCrowd
	BoxColumns
)

// Frame is the class of the rows that pad a box target. They hold the bounds of the image, to which detections are clipped.
const Frame = -1

// MaxBoxes is the limit on the labelled objects in one image.
const MaxBoxes = 10_000

// HasBoxes reports whether a dataset has a box target.
func HasBoxes(set Set) bool {
	return slices.ContainsFunc(set.Fields(), func(f Field) bool { return f.Boxes })
}

// object is a labelled box.
type object struct {
	// edges are the left, top, right and bottom ones, as shares of the image or inPixels.
	edges           [4]float64
	class           int
	crowd, inPixels bool
}

// annotations is what a reader of labels finds.
type annotations struct {
	images  []string
	objects map[string][]object
	// names has those of the classes, if the labels do.
	names []string
}

// open gives the images with their boxes. The labels are all in memory, and are placed in the input when they are read.
func (a *annotations) open(o options) (Set, error) {
	if len(a.images) == 0 {
		return nil, errNoSamples
	}
	s, err := newFileSet(a.images, images, o)
	if err != nil {
		return nil, err
	}
	most := 0
	for i, path := range a.images {
		if err := o.onRead(path); err != nil {
			return nil, err
		}
		if s.samples[i].target, most = path, max(most, len(a.objects[path])); most > MaxBoxes {
			return nil, fmt.Errorf("%s has %d boxes, which is past the limit of %d", path, most, MaxBoxes)
		}
	}
	if a.objects != nil {
		if err := a.renumber(o); err != nil {
			return nil, err
		}
		settings, _ := o.imageSettings() // newFileSet has checked them
		s.fields = append(s.fields, Field{Name: targetName, Shape: []int{most + 1, BoxColumns}, Target: true, Boxes: true, Classes: a.names})
		s.target = func(dst []float32, path string) error {
			size, err := imagefile.Size(path)
			if err == nil {
				left, top, right, bottom := settings.View(size)
				place(dst, a.objects[path], size, [2]float64{left, top}, [2]float64{float64(settings.Width) / (right - left), float64(settings.Height) / (bottom - top)})
			}
			return err
		}
	}
	if o.skipping != nil {
		err = s.dropBroken(o)
	}
	return s, err
}

// place writes the rows of an image, whose pixels the input shows from an origin on, at a scale.
func place(dst []float32, objects []object, size image.Point, origin, scale [2]float64) {
	for i := range len(dst) / BoxColumns {
		b, row := object{edges: [4]float64{0, 0, 1, 1}, class: Frame}, dst[i*BoxColumns:]
		if i < len(objects) {
			b = objects[i]
		}
		for side, edge := range b.edges {
			if !b.inPixels {
				edge = float64(edge * float64([2]int{size.X, size.Y}[side%2]))
			}
			row[side] = float32((edge - origin[side%2]) * scale[side%2])
		}
		if row[BoxClass], row[BoxCrowd] = float32(b.class), 0; b.crowd {
			row[BoxCrowd] = 1
		}
	}
}

// renumber numbers the classes as the model does, if both have names for them.
func (a *annotations) renumber(o options) error {
	known, err := o.knownClasses()
	if err != nil || known == nil || slices.Equal(known, scores.Numbers(len(known))) {
		return err
	}
	labels := numberingOf(known)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(a.images))) {
		for i := 0; len(a.names) > 0 && i < len(a.objects[path]); i++ {
			b := &a.objects[path][i]
			label, found := labels.find(a.names[b.class])
			if !found {
				return noSuchClass(fmt.Sprintf("the class %q", a.names[b.class]), known)
			}
			b.class = label
		}
	}
	a.names = known
	return nil
}
