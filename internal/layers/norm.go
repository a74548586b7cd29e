package layers

import (
	"errors"
	"math"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/sweep"
)

// norm is the ending of a layer with a bias, a batch norm, both or neither.
type norm struct {
	*ending
	bias, gamma, beta, mean, variance *Param

	fold fused.Folding
	// live says that the last forward pass took the batch's statistics.
	live bool
	// standard gives the normalized value from y, and gains holds γ/√(var+ε).
	standard   []line
	gains      []float32
	correction sweep.Affine
}

func newNorm(u *Unit) *norm {
	channels := u.Out.Shape[1]
	return &norm{
		ending: newEnding(u, channels),
		bias:   u.param(graph.SlotBias), gamma: u.param(graph.SlotGamma), beta: u.param(graph.SlotBeta),
		mean: u.param(graph.SlotMean), variance: u.param(graph.SlotVariance),
		standard: make([]line, channels), gains: make([]float32, channels), correction: sweep.NewAffine(channels),
	}
}

// normalize sets the unit's value from a y that lacks the bias. If the statistics are the batch's,
// y may be in other units than the real ones: one of y is then units[channel].
func (n *norm) normalize(y []float32, owner *buffer[float32], units []float32) error {
	var err error
	if n.live = n.usesBatchStatistics(); n.live {
		err = n.takeBatchStatistics(y, units)
	} else {
		err = n.takeRunningStatistics(y)
	}
	if err != nil {
		return err
	}
	return n.finish(y, owner)
}

func (n *norm) takeBatchStatistics(y, units []float32) error {
	count := float64(len(y) / len(n.gains))
	if count < 2 {
		return errors.New("its batch norm sees one value a channel; use a batch of at least two, or freeze it")
	}
	if err := n.measure(y); err != nil {
		return err
	}
	for c, unit := range units {
		u := float64(unit)
		mean, variance := n.moments.Mean[c]*u, n.moments.Variance[c]*u*u
		inverse := 1 / math.Sqrt(float64(variance)+float64(n.Node.Epsilon))
		n.standard[c] = line{u * inverse, -mean * inverse}
		z := line{n.gamma.at(c), n.beta.at(c)}.after(n.standard[c])
		n.real.Gain[c], n.real.Offset[c], n.gains[c] = float32(z.slope), float32(z.intercept), float32(n.gamma.at(c)*inverse)
		if !(math.Abs(z.slope)+math.Abs(z.intercept)+float64(variance) <= math.MaxFloat32) {
			n.measured = false
			return ErrNotFinite
		}
		if n.mean != nil {
			n.track(n.mean, c, float64(mean)+n.bias.at(c))
			n.track(n.variance, c, variance*count/(count-1))
		}
	}
	return nil
}

func (n *norm) track(running *Param, c int, batch float64) {
	running.Values[c] = float32(running.at(c) + float64(float64(n.Node.Momentum)*(batch-running.at(c))))
}

func (n *norm) takeRunningStatistics(y []float32) error {
	if err := n.fold.Fold(n.Node, len(n.gains)); err != nil {
		return errors.Join(ErrNotFinite, err)
	}
	copy(n.gains, n.fold.Gains)
	copy(n.real.Gain, n.fold.Gains)
	copy(n.real.Offset, n.fold.Offsets)
	if !n.gamma.Trainable() || !n.training() {
		return nil
	}
	for c := range n.standard {
		n.standard[c] = n.runningStandard(c)
	}
	return n.measure(y)
}

// runningStandard normalizes a real y that lacks the bias, by the running statistics.
func (n *norm) runningStandard(c int) line {
	inverse := 1 / math.Sqrt(n.variance.at(c)+float64(n.Node.Epsilon))
	return line{inverse, (n.bias.at(c) - n.mean.at(c)) * inverse}
}

// denormalize makes the gradient of the value that of the real y, in place, and adds to those of the
// bias, γ and β.
func (n *norm) denormalize(dz []float32) {
	if n.gamma == nil {
		n.maskWithOffsets(dz, n.gains)
		return
	}
	n.gather(dz)
	count := float64(len(dz) / len(n.gains))
	for c, gain := range n.gains {
		standard, sum := n.standard[c].after(n.unmark[c]), n.sums.Plain[c]
		product := float64(standard.slope*n.sums.Marked[c]) + float64(standard.intercept*sum) // Σ g·x̂
		n.gamma.add(c, product)
		n.beta.add(c, sum)
		// The batch's statistics take the mean of g and its projection on x̂ out, and the bias with them.
		var correction line
		if share := -float64(gain) / count; n.live {
			correction = line{share * product, share * sum}.after(standard)
		} else {
			n.bias.add(c, float64(gain)*sum)
		}
		n.correction.Gain[c], n.correction.Offset[c] = float32(correction.slope), float32(correction.intercept)
	}
	n.propagate(dz, n.gains, n.correction)
}

// maskWithOffsets makes the gradient of the value that of z, and adds to those of the bias and β,
// for a layer whose batch norm is folded into these gains.
func (n *norm) maskWithOffsets(dz, gains []float32) {
	wanted := n.bias.Trainable() || n.gamma.Trainable() || n.beta.Trainable()
	if n.mask(dz, wanted); !wanted {
		return
	}
	for c, sum := range n.sums.Plain {
		n.bias.add(c, float64(gains[c])*sum)
		n.beta.add(c, sum)
	}
}

// batchNorm is a batch norm that stands alone.
type batchNorm struct {
	*norm
	exact exactStep
}

func newBatchNorm(u *Unit) (layer, error) { return &batchNorm{norm: newNorm(u)}, nil }

func (b *batchNorm) forward() error {
	return b.exact.around(b.Unit, func() error {
		x, loan := b.In[0].real()
		defer loan.release(&b.model.memory)
		return b.normalize(x, &loan, b.ones.Gain)
	})
}

func (b *batchNorm) backward(gradient *buffer[float32]) {
	b.denormalize(gradient.data)
	b.In[0].giveGradient(gradient)
}
