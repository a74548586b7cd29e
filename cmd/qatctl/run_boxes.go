package main

import (
	"fmt"

	"github.com/qatkit/qatkit/detect/drawing"
	"github.com/qatkit/qatkit/infer"
)

// box is in the pixels of its image.
type box struct {
	Class  int     `json:"class"`
	Label  string  `json:"label"`
	Score  float32 `json:"score"`
	Left   float32 `json:"left"`
	Top    float32 `json:"top"`
	Right  float32 `json:"right"`
	Bottom float32 `json:"bottom"`
}

// sampleBoxes has a File if that is one of a folder, and a Picture if they were drawn.
type sampleBoxes struct {
	File    string `json:"file,omitempty"`
	Boxes   []box  `json:"boxes"`
	Picture string `json:"picture,omitempty"`
}

// detect prints the boxes of each image, and draws them if there is an output.
func (f *runFlags) detect(c *call, m *infer.Model, in *runInput) error {
	places, err := f.placesFor(c, in)
	if err != nil {
		return err
	}
	var r manySamples[sampleBoxes]
	err = in.each(c, func(s sample) error {
		found, err := m.Detect(s.image, infer.MinScore(float32(f.minScore)), infer.MaxOverlap(float32(f.maxOverlap)))
		if err != nil {
			return err
		}
		result := sampleBoxes{Boxes: []box{}, Picture: places[s.file]}
		for _, d := range found {
			result.Boxes = append(result.Boxes, box{d.Class, d.Label, d.Score, d.Left, d.Top, d.Right, d.Bottom})
		}
		if in.many {
			result.File = s.file
		}
		if r.Samples = append(r.Samples, result); f.output == "" {
			return nil
		}
		return savePNG(result.Picture, drawing.Boxes(s.image, found))
	})
	switch {
	case err != nil:
		return err
	case in.many:
		return c.print(r)
	case len(r.Samples[0].Boxes) == 0:
		c.note("no box has a score of %v or more", f.minScore)
	}
	return c.print(r.Samples[0])
}

func (r sampleBoxes) write(p *page) {
	for _, b := range r.Boxes {
		line := fmt.Sprintf("%s\t%.4f\t%.1f\t%.1f\t%.1f\t%.1f", printable(b.Label), b.Score, b.Left, b.Top, b.Right, b.Bottom)
		if r.File != "" {
			line = printable(r.File) + "\t" + line
		}
		p.line("%s", line)
	}
	if r.Picture != "" {
		p.line("%s: %s drawn", printable(r.Picture), counted(len(r.Boxes), "detection"))
	}
}
