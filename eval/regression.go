package eval

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
)

// maxPSNR is that of an image without any error.
const maxPSNR = 100

// regression sums the errors of an output against a target of its own shape.
type regression struct {
	squared, absolute float64
	elements          int64
	// imageErrors holds the mean squared error of each sample, and lo and hi the range of the targets, if those could be images.
	imageErrors []float64
	lo, hi      float32
}

func isImage(shape []int) bool {
	return len(shape) == 4 && (shape[1] == 1 || shape[1] == 3 || shape[3] == 1 || shape[3] == 3)
}

// addSample skips scores.Unlabeled only among binary targets, since in others it is a value like any.
func (r *regression) addSample(values, targets []float32, image, binary bool) {
	var squared float64
	for i, target := range targets {
		if binary && target == scores.Unlabeled {
			continue
		}
		d := float64(values[i]) - float64(target)
		squared, r.squared, r.absolute, r.elements = squared+d*d, r.squared+d*d, r.absolute+math.Abs(d), r.elements+1
	}
	if image {
		r.imageErrors = append(r.imageErrors, squared/float64(len(targets)))
		r.lo, r.hi = min(r.lo, slices.Min(targets)), max(r.hi, slices.Max(targets))
	}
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
