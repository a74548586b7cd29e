package misfit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// scaling normalizes a pixel from 0 to 1, as (pixel − mean)/deviation. Each list has one entry, or three.
type scaling struct {
	mean, deviation []float32
	bgr             bool
}

// The common normalizations.
var (
	unit      = scaling{mean: []float32{0}, deviation: []float32{1}}
	centred   = scaling{mean: []float32{0.5}, deviation: []float32{0.5}}
	bytes     = scaling{mean: []float32{0}, deviation: []float32{1. / 255}}
	imageNet  = scaling{mean: []float32{0.485, 0.456, 0.406}, deviation: []float32{0.229, 0.224, 0.225}}
	caffe     = scaling{mean: []float32{0.408, 0.458, 0.485}, deviation: []float32{1. / 255}, bgr: true}
	mnist     = scaling{mean: []float32{0.1307}, deviation: []float32{0.3081}}
	forGrey   = []scaling{unit, centred, bytes, mnist}
	forColour = []scaling{unit, centred, bytes, imageNet, caffe}
)

func at(list []float32, channel int) float32 { return list[min(channel, len(list)-1)] }

// rescaling takes images from one scaling to another.
type rescaling struct {
	from, to scaling
	// colourAxis is 0 for grey images.
	colourAxis int
	// fromFiles is set for image files with preprocessing settings, as opposed to arrays.
	fromFiles bool
}

func (r *rescaling) apply(x data.Array) []float32 {
	colours, run := 1, len(x.Floats)
	if r.colourAxis > 0 {
		colours, run = 3, graph.Elements(x.Shape[r.colourAxis+1:])
	}
	scaled := make([]float32, len(x.Floats))
	for i := range len(scaled) / run {
		c, source := i%colours, i%colours
		if r.from.bgr != r.to.bgr {
			source = colours - 1 - c
		}
		gain := at(r.from.deviation, source) / at(r.to.deviation, c)
		offset := (at(r.from.mean, source) - at(r.to.mean, c)) / at(r.to.deviation, c)
		for j, v := range x.Floats[(i-c+source)*run:][:run] {
			scaled[i*run+j] = v*gain + offset
		}
	}
	return scaled
}

// String says how to prepare the data in the new way.
func (r *rescaling) String() string {
	list := func(values []float32) string {
		return strings.ReplaceAll(strings.Trim(fmt.Sprintf("%.7g", values), "[]"), " ", ",")
	}
	if r.fromFiles {
		flag := map[bool]string{true: " --bgr", false: " --bgr=false"}[r.to.bgr]
		if r.from.bgr == r.to.bgr && !r.to.bgr {
			flag = ""
		}
		return fmt.Sprintf("--mean %s --std %s%s", list(r.to.mean), list(r.to.deviation), flag)
	}
	text := fmt.Sprintf("values of (pixel/255 − %s)/%s", list(r.to.mean), list(r.to.deviation))
	if len(r.to.mean) == 1 && r.to.mean[0] != mnist.mean[0] {
		text = fmt.Sprintf("values from %.4g to %.4g", 0-r.to.mean[0]/r.to.deviation[0], (1-r.to.mean[0])/r.to.deviation[0])
	}
	if r.from.bgr != r.to.bgr {
		text += ", and red and blue swapped"
	}
	return text
}

// currentScaling gives a rescaling that changes nothing, if the first input could be images. An array's is guessed from its range.
func (p *Probe) currentScaling() (r rescaling, images bool) {
	if shape := p.field.Shape; len(shape) == 3 && shape[0] == 3 {
		r.colourAxis = 1
	} else if len(shape) == 3 && shape[2] == 3 {
		r.colourAxis = 3
	}
	seen, has := p.Ranges.Range(p.field.Name)
	switch s, prepared := p.field.Settings.(preprocess.Settings); {
	case prepared:
		r.from, r.fromFiles = scaling{append(slices.Clone(s.Mean), 0)[:max(len(s.Mean), 1)], append(slices.Clone(s.Deviation), 1)[:max(len(s.Deviation), 1)], s.BGR}, true
	case !has || p.field.Settings != nil:
		return r, false
	case seen.Bytes():
		r.from = bytes
	case seen.Lo >= 0 && seen.Hi <= 1:
		r.from = unit
	case seen.Lo >= -1 && seen.Hi <= 1 && len(p.field.Shape) == 3:
		r.from = centred
	case seen.Lo >= -2.2 && seen.Hi <= 2.7 && r.colourAxis > 0:
		r.from = imageNet
	default:
		return r, false
	}
	r.to = r.from
	return r, true
}

// bestRescaling gives the usual scaling with the highest score, or nil if none exceeds least. With colours, it also
// tries the best one with red and blue swapped, which must score a tenth more.
func (p *Probe) bestRescaling(least float64, colours bool, score func(*rescaling) (float64, error)) (best *rescaling, err error) {
	r, images := p.currentScaling()
	if !images {
		return nil, nil
	}
	try := func(to scaling) {
		if err != nil {
			return
		}
		other := &rescaling{r.from, to, r.colourAxis, r.fromFiles}
		var value float64
		if value, err = score(other); value > least {
			best, least, r.to = other, value, to
		}
	}
	usual := forGrey
	if r.colourAxis > 0 {
		usual = forColour
	}
	for _, to := range usual {
		if to.bgr = to.bgr || r.from.bgr; !slices.Equal(to.mean, r.from.mean) || !slices.Equal(to.deviation, r.from.deviation) {
			try(to)
		}
	}
	if least *= 1.1; colours && r.colourAxis > 0 {
		try(scaling{r.to.mean, r.to.deviation, !r.to.bgr})
	}
	return best, err
}
