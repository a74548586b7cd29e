package autograd

import (
	"errors"
	"math"

	"github.com/qatkit/qatkit/autograd/passes"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/prepare/fold"
)

// norm is the epilogue of a layer with a bias, a batch norm, both or neither.
type norm struct {
	*Epilogue
	bias, gamma, beta, mean, variance *Param

	fold fold.Folding
	// live says that the last forward pass took the batch's statistics.
	live bool
	// count is the number of values in a channel of that batch, and sums holds Σ g·x̂ and Σ g for each.
	count float64
	sums  []float64
	// standard gives the normalized value from y, and gains holds γ/√(var+ε).
	standard   []Line
	gains      []float32
	correction passes.Affine
}

func newNorm(u *Unit) *norm {
	channels := u.Out.Shape[1]
	return &norm{
		Epilogue: NewEpilogue(u, channels),
		bias:     u.Param(graph.SlotBias), gamma: u.Param(graph.SlotGamma), beta: u.Param(graph.SlotBeta),
		mean: u.Param(graph.SlotMean), variance: u.Param(graph.SlotVariance),
		standard: make([]Line, channels), gains: make([]float32, channels), correction: passes.NewAffine(channels),
		sums: make([]float64, 2*channels),
	}
}

// normalize sets the unit's value from a y that lacks the bias. If the statistics are the batch's,
// y may be in other units than the real ones: one of y is then units[channel].
func (n *norm) normalize(y []float32, owner *Buffer[float32], units []float32) error {
	var err error
	if n.live = n.UsesBatchStatistics(); n.live {
		err = n.takeBatchStatistics(y, units)
	} else {
		err = n.takeRunningStatistics(y)
	}
	if err != nil {
		return err
	}
	return n.Finish(y, owner)
}

func (n *norm) takeBatchStatistics(y, units []float32) error {
	count, err := n.MeasureBatch(y)
	if err != nil {
		return err
	}
	if n.count = count; count < 2 {
		n.Measured = false
		return errors.New("its batch norm sees one value a channel; use a batch of at least two, or freeze it")
	}
	for c, unit := range units {
		u := float64(unit)
		mean, variance := n.Moments.Mean[c]*u, n.Moments.Variance[c]*u*u
		inverse := 1 / math.Sqrt(float64(variance)+float64(n.Node.Epsilon))
		n.standard[c] = Line{Slope: u * inverse, Intercept: -mean * inverse}
		z := Line{Slope: n.gamma.At(c), Intercept: n.beta.At(c)}.After(n.standard[c])
		n.Real.Gain[c], n.Real.Offset[c], n.gains[c] = float32(z.Slope), float32(z.Intercept), float32(n.gamma.At(c)*inverse)
		if !(math.Abs(z.Slope)+math.Abs(z.Intercept)+float64(variance) <= math.MaxFloat32) {
			n.Measured = false
			return ErrNotFinite
		}
		if n.mean != nil {
			n.track(n.mean, c, float64(mean)+n.bias.At(c))
			n.track(n.variance, c, variance*count/(count-1))
		}
	}
	return nil
}

func (n *norm) track(running *Param, c int, batch float64) {
	running.Values[c] = float32(running.At(c) + float64(float64(n.Node.Momentum)*(batch-running.At(c))))
}

func (n *norm) takeRunningStatistics(y []float32) error {
	if err := n.fold.Fold(n.Node, len(n.gains)); err != nil {
		return errors.Join(ErrNotFinite, err)
	}
	copy(n.gains, n.fold.Gains)
	copy(n.Real.Gain, n.fold.Gains)
	copy(n.Real.Offset, n.fold.Offsets)
	if !n.gamma.Trainable() || !n.Training() {
		return nil
	}
	for c := range n.standard {
		n.standard[c] = n.runningStandard(c)
	}
	return n.Measure(y)
}

// runningStandard normalizes a real y that lacks the bias, by the running statistics.
func (n *norm) runningStandard(c int) Line {
	inverse := 1 / math.Sqrt(n.variance.At(c)+float64(n.Node.Epsilon))
	return Line{Slope: inverse, Intercept: (n.bias.At(c) - n.mean.At(c)) * inverse}
}

// denormalize makes the gradient of the value that of the real y, in place, and adds to those of the
// bias, γ and β.
func (n *norm) denormalize(dz []float32) {
	if n.gamma == nil {
		n.maskWithOffsets(dz, n.gains)
		return
	}
	n.Gather(dz)
	for c := range n.gains {
		standard, sum := n.standard[c].After(n.Unmark[c]), n.Sums.Plain[c]
		product := float64(standard.Slope*n.Sums.Marked[c]) + float64(standard.Intercept*sum) // Σ g·x̂
		n.gamma.Add(c, product)
		n.beta.Add(c, sum)
		n.sums[2*c], n.sums[2*c+1] = product, sum
	}
	if n.live {
		n.Ranks().Sum(n.sums)
	}
	for c, gain := range n.gains {
		standard, product, sum := n.standard[c].After(n.Unmark[c]), n.sums[2*c], n.sums[2*c+1]
		// The batch's statistics take the mean of g and its projection on x̂ out, and the bias with them.
		var correction Line
		if share := -float64(gain) / n.count; n.live {
			correction = Line{Slope: share * product, Intercept: share * sum}.After(standard)
		} else {
			n.bias.Add(c, float64(gain)*sum)
		}
		n.correction.Gain[c], n.correction.Offset[c] = float32(correction.Slope), float32(correction.Intercept)
	}
	n.Propagate(dz, n.gains, n.correction)
}

// maskWithOffsets makes the gradient of the value that of z, and adds to those of the bias and β,
// for a layer whose batch norm is folded into these gains.
func (n *norm) maskWithOffsets(dz, gains []float32) {
	wanted := n.bias.Trainable() || n.gamma.Trainable() || n.beta.Trainable()
	if n.Mask(dz, wanted); !wanted {
		return
	}
	for c, sum := range n.Sums.Plain {
		n.bias.Add(c, float64(gains[c])*sum)
		n.beta.Add(c, sum)
	}
}

// addFoldedGamma follows maskWithOffsets. The product is Σ gradient·weight over the channel, which equals
// Σ dz·y, so γ needs nothing kept of y, and still moves when it is 0.
func (n *norm) addFoldedGamma(c int, product float64) {
	standard := n.runningStandard(c)
	n.gamma.Add(c, float64(product*standard.Slope)+float64(n.Sums.Plain[c]*standard.Intercept))
}

// batchNorm is a batch norm that stands alone.
type batchNorm struct {
	*norm
	exact Frozen
}

func newBatchNorm(u *Unit) (Layer, error) { return &batchNorm{norm: newNorm(u)}, nil }

func (b *batchNorm) Forward() error {
	return b.exact.Around(b.Unit, func() error {
		x, loan := b.In[0].Real()
		defer loan.Release(&b.Model.Memory)
		return b.normalize(x, &loan, b.Identity.Gain)
	})
}

func (b *batchNorm) Backward(gradient *Buffer[float32]) {
	b.denormalize(gradient.Data)
	b.In[0].GiveGradient(gradient)
}
