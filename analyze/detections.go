package analyze

import (
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/eval"
)

const (
	// A detection stands if the other model has a box of its class with sameOverlap, and at least sameScore times
	// the score that is shown. So one whose score is at the threshold is no loss.
	sameOverlap, sameScore = 0.8, 0.8
	// A detector is judged by them once the reference has minDetections.
	minDetections = 20
)

// sightings counts the boxes that either of two detectors shows, and those of them that the other one has too.
type sightings struct{ reference, shown, kept int }

func (d *sightings) add(layout detect.Detector, want, got []data.Array) error {
	wanted, err := eval.Scenes(layout, want, data.Array{})
	if err != nil {
		return err
	}
	found, err := eval.Scenes(layout, got, data.Array{})
	for i := range found {
		d.reference += d.count(wanted[i], found[i])
		d.count(found[i], wanted[i])
	}
	return err
}

func (d *sightings) count(own, other eval.Scene) int {
	shown := own.Shown()
	for _, o := range shown {
		if d.shown++; slices.ContainsFunc(other.Found, func(b detect.Box) bool {
			return b.Class == o.Class && b.Score >= sameScore*detect.Usual().Score && b.Overlap(o.Box) >= sameOverlap
		}) {
			d.kept++
		}
	}
	return len(shown)
}

// grade gives the share of the detections that stand, and "" if there are too few to tell.
func (d *sightings) grade() (Grade, float64) {
	if d == nil || d.reference < minDetections {
		return "", 0
	}
	switch kept := float64(d.kept) / float64(d.shown); {
	case kept >= closeKept:
		return Close, kept
	case kept >= collapsedKept:
		return Degraded, kept
	default:
		return Collapsed, kept
	}
}
