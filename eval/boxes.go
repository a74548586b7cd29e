package eval

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/engine/scores"
)

// COCO matches at the IoUs 0.5, 0.55, ... 0.95, averages the precision at 101 recalls, and takes 100 boxes of a class in an image.
const overlaps, recalls, mostOfClass = 10, 101, 100

// forMAP lets in the unlikely boxes too, since they add recall. The overlap is that with which YOLOX and YOLOv5 are scored.
var forMAP = detect.Limits{Score: 0.001, Overlap: 0.65, Boxes: 300}

// Object is a ground-truth box. Detections within a Crowd are ignored, as in COCO.
type Object struct {
	detect.Box
	Crowd bool
}

// Scene holds the detections in an image, by falling score, and its ground truth.
type Scene struct {
	Found   []detect.Box
	Objects []Object
}

// Candidates decodes a detector's outputs for a batch, before NMS.
func Candidates(d detect.Detector, outputs []data.Array) (*detect.Table, error) {
	values := make([]detect.Output, len(outputs))
	for i, a := range outputs {
		values[i] = detect.Output{Shape: a.Shape, Floats: a.Floats}
	}
	return d.Read(values)
}

// Scenes pairs the detections of a batch with its ground-truth boxes, which may be empty.
func Scenes(d detect.Detector, outputs []data.Array, boxes data.Array) ([]Scene, error) {
	table, err := Candidates(d, outputs)
	if err != nil {
		return nil, err
	}
	scenes := make([]Scene, table.Samples())
	if boxes.Shape != nil && (len(boxes.Shape) != 3 || boxes.Shape[0] != len(scenes) || boxes.Shape[2] != data.BoxColumns) {
		return nil, fmt.Errorf("the boxes of %d samples have the shape %v, but need a row of %d values for each object", len(scenes), boxes.Shape, data.BoxColumns)
	}
	for i := range scenes {
		s, size, frame := &scenes[i], len(boxes.Floats)/len(scenes), (*detect.Box)(nil)
		for row := range slices.Chunk(boxes.Floats[i*size:][:size], data.BoxColumns) {
			b := detect.Box{Left: row[data.BoxLeft], Top: row[data.BoxTop], Right: row[data.BoxRight], Bottom: row[data.BoxBottom], Class: int(row[data.BoxClass])}
			switch class := row[data.BoxClass]; {
			case class == data.Frame:
				frame = new(b)
			case class != scores.Unlabeled:
				if err := scores.CheckLabel(class, cmp.Or(table.Classes(), data.MaxClasses)); err != nil {
					return nil, err
				}
				s.Objects = append(s.Objects, Object{b, row[data.BoxCrowd] != 0})
			}
		}
		for _, b := range table.Find(i, forMAP) {
			if frame != nil {
				b = b.Within(*frame)
			}
			if b.Area() > 0 {
				s.Found = append(s.Found, b)
			}
		}
	}
	return scenes, nil
}

// Shown gives the detections that pass the default score threshold and NMS, as ground truth for another model.
func (s Scene) Shown() (objects []Object) {
	usual := detect.Usual()
	likely := slices.DeleteFunc(slices.Clone(s.Found), func(b detect.Box) bool { return b.Score < usual.Score })
	for _, b := range detect.Suppress(likely, usual.Overlap, usual.Boxes) {
		objects = append(objects, Object{Box: b})
	}
	return objects
}

// detection holds what a Scorer knows of boxes, by class.
type detection struct{ boxes []classBoxes }

type classBoxes struct {
	objects int
	found   []outcome
}

// outcome has a bit for each IoU at which a detection is right, or lies in a crowd.
type outcome struct {
	score          float32
	right, ignored uint16
}

func (d *detection) class(class int) *classBoxes {
	d.boxes = append(d.boxes, make([]classBoxes, max(class+1-len(d.boxes), 0))...)
	return &d.boxes[class]
}

// AddScene scores one image as COCO does: at each IoU threshold, detections are matched greedily, by falling score.
func (s *Scorer) AddScene(scene Scene) {
	for _, o := range scene.Objects {
		if c := s.class(o.Class); !o.Crowd {
			c.objects++
		}
	}
	taken, seen := make([]uint16, len(scene.Objects)), map[int]int{}
	for _, b := range scene.Found {
		if seen[b.Class]++; seen[b.Class] <= mostOfClass {
			c := s.class(b.Class)
			c.found = append(c.found, match(b, scene.Objects, taken))
		}
	}
}

// match marks the IoUs at which b takes an object.
func match(b detect.Box, objects []Object, taken []uint16) outcome {
	result := outcome{score: b.Score}
	var best [overlaps]struct {
		object  int
		overlap float64
	}
	for i, o := range objects {
		if o.Class != b.Class {
			continue
		}
		shared, whole := b.Within(o.Box).Area(), b.Area()
		if !o.Crowd {
			whole += o.Area() - shared
		}
		for level := 0; level < overlaps && shared/whole >= float64(10+level)/20; level++ {
			if bit := uint16(1) << level; o.Crowd {
				result.ignored |= bit
			} else if taken[i]&bit == 0 && shared/whole >= best[level].overlap {
				best[level].object, best[level].overlap, result.right = i, shared/whole, result.right|bit
			}
		}
	}
	for level, found := range best {
		if found.overlap > 0 {
			taken[found.object] |= 1 << level
		}
	}
	result.ignored &^= result.right
	return result
}

// sortByScore is a stable radix sort, so that the time of scoring is linear in the images. Positive floats are in the order of their bits.
func sortByScore(found []outcome) {
	spare := make([]outcome, len(found))
	for shift := 0; shift < 32; shift += 8 { // an even number of passes ends in found
		digit := func(f outcome) int { return int(^math.Float32bits(f.score) >> shift & 0xff) }
		var starts [257]int
		for _, f := range found {
			starts[digit(f)+1]++
		}
		for i := range 256 {
			starts[i+1] += starts[i]
		}
		for _, f := range found {
			spare[starts[digit(f)]] = f
			starts[digit(f)]++
		}
		found, spare = spare, found
	}
}

// averagePrecision takes a class that has objects, with its detections sorted.
func (c *classBoxes) averagePrecision(level int) (mean float64) {
	var precisions []float64 // at each right detection
	counted := 0
	for _, f := range c.found {
		if f.ignored>>level&1 == 0 {
			counted++
		}
		if f.right>>level&1 == 1 {
			precisions = append(precisions, float64(len(precisions)+1)/float64(counted))
		}
	}
	best, next := 0.0, len(precisions)
	for step := recalls - 1; step >= 0; step-- {
		for ; next > 0 && float64(next)/float64(c.objects) >= float64(step)*0.01; next-- { // rounded as in pycocotools
			best = max(best, precisions[next-1])
		}
		mean += best / recalls
	}
	return mean
}

// reportBoxes gives the means over the classes that have objects. Precision and recall are of the boxes that are shown, at an IoU of 0.5.
func (s *Scorer) reportBoxes(detail *Detail) {
	s.class(max(len(s.Target.Classes)-1, 0))
	var all, loose, present float64
	for i, c := range s.boxes {
		sortByScore(c.found)
		n, name := Count{Labels: c.objects}, strconv.Itoa(i)
		for _, f := range c.found {
			if f.score >= detect.Usual().Score && f.ignored&1 == 0 {
				n.Predicted, n.Correct = n.Predicted+1, n.Correct+int(f.right&1)
			}
		}
		if i < len(s.Target.Classes) {
			name = s.Target.Classes[i]
		}
		row := n.score(name)
		if c.objects > 0 {
			row.AP, row.AP50 = new(0.0), new(c.averagePrecision(0))
			for level := range overlaps {
				*row.AP += c.averagePrecision(level) / overlaps
			}
			all, loose, present = all+*row.AP, loose+*row.AP50, present+1
		}
		detail.Classes = append(detail.Classes, row)
	}
	detail.MAP, detail.MAP50 = new(all/max(present, 1)), new(loose/max(present, 1))
}

// MAP gives COCO's mean average precision of the scenes so far, from 0 to 1, and the number of their objects.
func (s *Scorer) MAP() (mean float64, objects int) {
	var d Detail
	s.reportBoxes(&d)
	for _, c := range s.boxes {
		objects += c.objects
	}
	return *d.MAP, objects
}
