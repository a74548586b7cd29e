// Package fold folds a batch norm into the layer before it, and quantizes the result.
package fold

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/quant"
)

const (
	// widestInput bounds |code − zero point|.
	widestInput = 255
	// sumBudget is how much of an int32 the products may fill; the bias always has the rest.
	sumBudget = math.MaxInt32 - 1<<26
	// biasMargin covers the rounding errors of sw and sx·sw, so that the bias fits once sw is widened.
	biasMargin = 1 + 0x1p-20
)

// Folding is a layer with its batch norm folded in. Training and conversion both take their numbers
// from it, which is why they give the same bits.
//
// Every slice has one entry per output channel, so the layout of the weights does not matter. The
// zero value is ready for Fold, and a second call allocates nothing.
type Folding struct {
	// Gains holds k = γ/√(var+ε), or ones. The folded float weights are W·k.
	Gains []float32
	// Offsets holds the folded float bias, (b − mean)·k + β.
	Offsets []float32

	// The code of an unfolded weight is W/Steps[channel], rounded to within Lowest and Limit. A step has
	// the sign of k, and is infinite where k is 0.
	Steps         []float32
	Lowest, Limit int8
	// Scales holds sw, and Bias the codes of Offsets at sx·sw.
	Scales []float32
	Bias   []int32
}

// Channel returns the gain k and the folded bias of one channel.
func Channel[T float32 | float64](bias, gamma, beta, mean, variance, epsilon T) (gain, offset T) {
	gain = gamma / T(math.Sqrt(float64(variance+epsilon)))
	return gain, T((bias-mean)*gain) + beta //nolint:unconvert // it keeps the product from being fused
}

// Fold sets Gains and Offsets from the bias and the running statistics of n, which is a weighted
// layer, fused or not, or a batch norm.
func (f *Folding) Fold(n *graph.Node, channels int) error {
	var slots [graph.SlotVariance + 1][]float32
	for slot := graph.SlotBias; slot < len(slots); slot++ {
		p := n.Input(slot)
		if p == nil {
			continue
		}
		if p.Op != graph.Param || len(p.Value.Floats) != channels {
			return fmt.Errorf("its operand %q must be a parameter of %d floats", p.Name, channels)
		}
		slots[slot] = p.Value.Floats
	}
	if n.Normalizes() && slots[graph.SlotMean] == nil {
		return errors.New("its batch norm keeps no running statistics, so it has no fixed form; have it track them")
	}
	f.Gains, f.Offsets = resized(f.Gains, channels), resized(f.Offsets, channels)
	for c := range channels {
		gain, offset := float32(1), float32(0)
		if bias := slots[graph.SlotBias]; bias != nil {
			offset = bias[c]
		}
		if n.Normalizes() {
			gain, offset = Channel(offset, slots[graph.SlotGamma][c], slots[graph.SlotBeta][c], slots[graph.SlotMean][c], slots[graph.SlotVariance][c], n.Epsilon)
		}
		if !finite(gain) || !finite(offset) {
			return fmt.Errorf("channel %d folds to the gain %v and the bias %v; its parameters must be finite and its variance positive", c, gain, offset)
		}
		f.Gains[c], f.Offsets[c] = gain, offset
	}
	return nil
}

// Quantize sets the other fields after Fold, for fanIn weights a channel and inputs at the scale sx:
// one for each group of the layer, or one for all.
//
// A per-channel observer has seen W, and the codes are those of W times the sign of k, at sw = |k|·s.
// A per-tensor observer has seen W·k. Either way sw is widened where the bias and the worst sum of
// products would overflow an int32.
func (f *Folding) Quantize(weights *graph.Observer, fanIn int, inputs ...float32) error {
	channels := len(f.Gains)
	if len(weights.Scales) == 0 {
		return errors.New("its weights have no scale yet; calibrate or train the model")
	}
	if weights.PerChannel && len(weights.Scales) != channels {
		return fmt.Errorf("its weights have %d scales for %d output channels", len(weights.Scales), channels)
	}
	if len(weights.Shifts) > 0 && len(weights.Shifts) != channels {
		return fmt.Errorf("its weights have %d shifts for %d output channels", len(weights.Shifts), channels)
	}
	limit, most := quant.WeightLimit(weights.Bits), sumBudget/widestInput/fanIn
	f.Limit = int8(min(int(limit), most))
	if f.Limit == 0 {
		return fmt.Errorf("a sum of %d products cannot fit in 32 bits; leave this layer in float", fanIn)
	}
	coarsening := float32(limit) / float32(f.Limit)
	if f.Lowest = -f.Limit; weights.FullRange && int(f.Limit) < min(most, math.MaxInt8) {
		f.Lowest--
	}
	biasRoom := float64(math.MaxInt32 + widestInput*fanIn*int(f.Lowest))

	f.Steps, f.Scales, f.Bias = resized(f.Steps, channels), resized(f.Scales, channels), resized(f.Bias, channels)
	for c, k := range f.Gains {
		sx, sw := inputs[c/(channels/len(inputs))], weights.Scales[c%len(weights.Scales)]
		step := sw / k
		if !weights.SeesFolded() {
			step = float32(math.Copysign(float64(weights.Scales[c]), float64(k)))
			sw = step * k
		}
		if weights.Budgeted && weights.PerChannel && !weights.PowerOfTwo && sw > 0 {
			sw = quant.ShortScale(sw)
			step = sw / k
		}
		offset := f.Offsets[c]
		if len(weights.Shifts) > 0 {
			offset -= weights.Shifts[c]
		}
		forBias := float32(math.Abs(float64(offset)) / float64(sx) / biasRoom * biasMargin)
		if wide := max(sw*coarsening, forBias, quant.MinScale); wide > sw {
			sw, step = wide, wide/k
		}
		if snapped := weights.Snap(sw); snapped != sw {
			sw = max(snapped, quant.PowerOfTwo(forBias))
			step = sw / k
		}
		if !finite(sw) {
			return fmt.Errorf("the bias %v of channel %d is too large for inputs at the scale %v", offset, c, sx)
		}
		f.Steps[c], f.Scales[c], f.Bias[c] = step, sw, quant.QuantizeBias(offset, sx, sw)
	}
	return nil
}

// Codes returns, after Quantize, the codes of weights whose first axis is the output channel.
func (f *Folding) Codes(weights []float32) []int8 {
	codes, fanIn := make([]int8, len(weights)), len(weights)/len(f.Steps)
	for c, step := range f.Steps {
		for i := c * fanIn; i < (c+1)*fanIn; i++ {
			codes[i] = min(quant.QuantizeWeight(weights[i], step, -f.Lowest), f.Limit)
		}
	}
	return codes
}

// Floats returns, after Fold, W·k for weights whose first axis is the output channel.
func (f *Folding) Floats(weights []float32) []float32 {
	folded, fanIn := make([]float32, len(weights)), len(weights)/len(f.Gains)
	for c, gain := range f.Gains {
		for i := c * fanIn; i < (c+1)*fanIn; i++ {
			folded[i] = weights[i] * gain
		}
	}
	return folded
}

func finite(x float32) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }

func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }
