package observers

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

// The kinds of observer. On weights, only MovingAverage remembers earlier steps. The kinds with "bins" make an extra pass
// over the values at every step, so they suit calibration better than training.
const (
	// MinMax covers every value seen. On weights it follows those of the latest step, so its scale can shrink.
	MinMax = "min_max"
	// MovingAverage is an exponential moving average of the range of each training batch, with the constant "rate" (0.01).
	// In calibration it covers every value seen, since the first batch would outweigh the others.
	MovingAverage = "moving_average"
	// Histogram trims the tails of a histogram of "bins" (2048) for as long as that lowers the
	// squared error, as PyTorch's HistogramObserver does.
	Histogram = "histogram"
	// Percentile clips both tails at the "percentile" (99.99) of a histogram of "bins" (2048).
	Percentile = "percentile"
	// LeastSquares searches a histogram of "bins" (2048) for the range with the least squared error.
	LeastSquares = "least_squares"
	// Fixed has the range from "min" (0) to "max" (1), and needs no data.
	Fixed = "fixed"
	// Learned is LSQ: it starts as LeastSquares, and training then moves its scales by their gradients.
	Learned = "learned"
)

// Need says what an observer must see of a tensor.
type Need int

// The needs, from least to most.
const (
	Nothing Need = iota
	Range
	Values
)

// Statistic chooses the range of one tensor, or of one channel of weights. Implement it and call Register for an observer
// of your own, which sees weights with their batch norm folded in. The range is then widened to hold 0, and made
// symmetric for weights.
type Statistic interface {
	// Needs says what Update reads of a batch.
	Needs() Need
	// Memory gives the length of the state that Update gets.
	Memory() int
	// Update gives the finite range to cover after one more batch. The memory starts as zeros and is
	// saved with the model; it must stay finite, and hold all that later calls depend on.
	Update(memory []float64, b Batch) (lo, hi float32)
}

// Batch is the input of a Statistic.
type Batch struct {
	// Lo and Hi are the minimum and the maximum, and are finite.
	Lo, Hi float32
	// Values is in no particular order, and may be nil unless the statistic needs it.
	Values []float32
	// LastLo and LastHi are what Update gave last time, unless this is the First batch.
	LastLo, LastHi float32
	First          bool
	// Calibrating is set when the model does not change between batches.
	Calibrating bool
}

// Settings is what a Statistic is built from. Options holds every option of the kind.
type Settings struct {
	Bits    int
	Weight  bool
	Options map[string]float64
}

type kind struct {
	defaults map[string]float64
	build    func(Settings) (Statistic, error)
}

var (
	kindsLock sync.RWMutex
	kinds     = map[string]kind{
		MinMax:        {nil, newMinMax},
		MovingAverage: {map[string]float64{"rate": 0.01}, newMovingAverage},
		Histogram:     {map[string]float64{"bins": defaultBins}, newTrimmed},
		Percentile:    {map[string]float64{"bins": defaultBins, "percentile": 99.99}, newPercentile},
		LeastSquares:  {map[string]float64{"bins": defaultBins}, newLeastSquares},
		Fixed:         {map[string]float64{"min": 0, "max": 1}, newFixed},
		Learned:       {map[string]float64{"bins": defaultBins}, newLeastSquares},
	}
)

// Register adds a kind of observer, with the options that it takes, in lower case, and their defaults.
// A program needs it to prepare, calibrate or train a model that uses the kind, but not to convert or
// run one.
func Register(name string, defaults map[string]float64, build func(Settings) (Statistic, error)) error {
	kindsLock.Lock()
	defer kindsLock.Unlock()
	if name == "" || build == nil {
		return errors.New("a kind of observer needs a name and a function that builds it")
	}
	if _, taken := kinds[name]; taken {
		return fmt.Errorf("there is already a kind of observer named %q", name)
	}
	kinds[name] = kind{maps.Clone(defaults), build}
	return nil
}

// IsBuiltIn reports whether a kind is one of this package's own.
func IsBuiltIn(kind string) bool {
	return slices.Contains([]string{MinMax, MovingAverage, Histogram, Percentile, LeastSquares, Fixed, Learned}, kind)
}

// Kinds lists the names of all kinds of observer, in order.
func Kinds() []string {
	kindsLock.RLock()
	defer kindsLock.RUnlock()
	return slices.Sorted(maps.Keys(kinds))
}

func build(state *graph.Observer) (Statistic, error) {
	kindsLock.RLock()
	k, known := kinds[state.Kind]
	kindsLock.RUnlock()
	switch {
	case !known:
		return nil, fmt.Errorf("the observer %q is not one of %s; one of your own needs observers.Register",
			state.Kind, strings.Join(Kinds(), ", "))
	case state.Bits < quant.MinBits || state.Bits > quant.MaxBits:
		return nil, fmt.Errorf("a width of %d bits is not between %d and %d", state.Bits, quant.MinBits, quant.MaxBits)
	case state.PerChannel && !state.Weight && state.Axis != 1:
		return nil, fmt.Errorf("the channels of activations are axis 1, not %d", state.Axis)
	}
	options := map[string]float64{}
	maps.Copy(options, k.defaults)
	for _, name := range slices.Sorted(maps.Keys(state.Options)) {
		if _, known := k.defaults[name]; !known {
			return nil, fmt.Errorf("the observer %s has no option %q; it takes %q", state.Kind, name, slices.Sorted(maps.Keys(k.defaults)))
		}
		if options[name] = state.Options[name]; !(math.Abs(options[name]) <= math.MaxFloat32) {
			return nil, fmt.Errorf("the option %s = %v is not a finite float32", name, options[name])
		}
	}
	return k.build(Settings{Bits: state.Bits, Weight: state.Weight, Options: options})
}
