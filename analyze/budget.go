package analyze

import (
	"errors"
	"fmt"
	"math"
)

// Budget is the constraint of a search. It comes from MaxBytes, MaxDrop or MinSNR.
type Budget struct {
	text    string
	invalid bool
	// A budget limits either bytes or, by accepts, the loss of quality.
	bytes                 int64
	accepts               func(p, float Point) bool
	needsLabels, byValues bool
}

// MaxBytes asks for the least error of the outputs with a file of at most that size, as prepare.Config.MaxSize does.
func MaxBytes(bytes int64) *Budget {
	return &Budget{text: fmt.Sprintf("a file of at most %d bytes", bytes), invalid: bytes <= 0, bytes: bytes}
}

// MaxDrop asks for the smallest model whose accuracy, or mAP, is at most that share below the float model's:
// 0.01 for one percentage point.
func MaxDrop(share float64) *Budget {
	const rounding = 1e-12 // lets exactly one label in a hundred pass for 0.01
	return &Budget{
		text: fmt.Sprintf("a drop in accuracy of at most %.2f points", 100*share), invalid: !(share >= 0 && share <= 1), needsLabels: true,
		accepts: func(p, float Point) bool { return *float.Quality()-*p.Quality() <= share+rounding },
	}
}

// MinSNR asks for the smallest model whose outputs have at least that signal-to-noise ratio.
func MinSNR(snr Decibels) *Budget {
	return &Budget{
		text: fmt.Sprintf("a signal-to-noise ratio of at least %g dB", snr), invalid: math.IsNaN(float64(snr)), byValues: true,
		accepts: func(p, _ Point) bool { return p.SNR >= snr },
	}
}

func (b *Budget) check(float Point) error {
	switch {
	case b == nil:
		return nil
	case b.text == "":
		return errors.New("a budget comes from MaxBytes, MaxDrop or MinSNR")
	case b.invalid:
		return fmt.Errorf("the budget, %s, is out of range", b.text)
	case b.needsLabels && float.Quality() == nil:
		return errors.New("an accuracy budget needs data with class labels, or with boxes and a layout for them; without them, set a least signal-to-noise ratio")
	}
	return nil
}
