package eval

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/graph"
)

// maxPSNR is that of an image without any error.
const maxPSNR = 100

// regression sums the errors of an output against a target of its own shape.
type regression struct {
	squared, absolute float64
	elements          int64
	// imageErrors holds the mean squared error of each sample, if the targets could be images. lo and hi are their range.
	imageErrors []float64
	lo, hi      float32
}

// addValues skips scores.Unlabeled only among binary targets, since in others it is a value like any.
func (r *regression) addValues(output, target data.Array, binary bool) {
	shape, size := target.Shape, graph.Elements(target.Shape[1:])
	for sample := range shape[0] {
		var squared float64
		for i := sample * size; i < (sample+1)*size; i++ {
			if d := float64(output.Floats[i]) - float64(target.Floats[i]); !binary || target.Floats[i] != scores.Unlabeled {
				squared, r.squared, r.absolute, r.elements = squared+d*d, r.squared+d*d, r.absolute+math.Abs(d), r.elements+1
			}
		}
		if len(shape) == 4 && (shape[1] == 1 || shape[1] == 3 || shape[3] == 1 || shape[3] == 3) {
			r.imageErrors = append(r.imageErrors, squared/float64(size))
		}
	}
	r.lo, r.hi = min(r.lo, slices.Min(target.Floats)), max(r.hi, slices.Max(target.Floats))
}

func (r *regression) mean(sum float64) float64 { return sum / float64(max(r.elements, 1)) }

// psnr takes an array for an image if it holds bytes, or floats from 0 to 1.
func (r *regression) psnr(f data.Field) *float64 {
	peak, mean := float64(f.Peak), 0.0
	switch {
	case r.imageErrors == nil:
		return nil
	case peak > 0:
	case r.lo >= 0 && r.hi <= 1:
		peak = 1
	case r.lo >= 0 && r.hi <= 255 && f.Integer:
		peak = 255
	default:
		return nil
	}
	for _, squared := range r.imageErrors {
		mean += min(10*math.Log10(peak*peak/squared), maxPSNR) / float64(len(r.imageErrors))
	}
	return &mean
}
