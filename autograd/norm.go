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
	*epilogue
	bias, gamma, beta, mean, variance *Param

	fold fold.Folding
	// live says that the last forward pass took the batch's statistics.
	live bool
	// count is the number of values in a channel of that batch, and sums holds Σ g·x̂ and Σ g for each.
	count float64
	sums  []float64
	// normalized maps y to x̂, and gains holds γ/√(var+ε).
	normalized []affine
	gains      []float32
	correction passes.Affine
}

func newNorm(u *Unit) *norm {
	channels := u.Out.Shape[1]
	return &norm{
		epilogue: newEpilogue(u, channels),
		bias:     u.param(graph.SlotBias), gamma: u.param(graph.SlotGamma), beta: u.param(graph.SlotBeta),
		mean: u.param(graph.SlotMean), variance: u.param(graph.SlotVariance),
		normalized: make([]affine, channels), gains: make([]float32, channels), correction: passes.NewAffine(channels),
		sums: make([]float64, 2*channels),
	}
}

// normalize sets the unit's value from y, which lacks the bias. With batch statistics y may be a raw accumulator, whose
// real value is y·units[channel].
func (n *norm) normalize(y []float32, owner *buffer[float32], units []float32) error {
	var err error
	if n.live = n.usesBatchStatistics(); n.live {
		err = n.useBatchStatistics(y, units)
	} else {
		err = n.useRunningStatistics(y)
	}
	if err != nil {
		return err
	}
	return n.finish(y, owner)
}

func (n *norm) useBatchStatistics(y, units []float32) error {
	count, err := n.measureAllRanks(y)
	if err != nil {
		return err
	}
	if n.count = count; count < 2 {
		n.measured = false
		return errors.New("its batch norm sees one value a channel; use a batch of at least two, or freeze it")
	}
	for c, unit := range units {
		u := float64(unit)
		mean, variance := n.moments.Mean[c]*u, n.moments.Variance[c]*u*u
		inverse := 1 / math.Sqrt(float64(variance)+float64(n.Node.Epsilon))
		n.normalized[c] = affine{slope: u * inverse, intercept: -mean * inverse}
		z := affine{slope: n.gamma.at(c), intercept: n.beta.at(c)}.after(n.normalized[c])
		n.toReal.Gain[c], n.toReal.Offset[c], n.gains[c] = float32(z.slope), float32(z.intercept), float32(n.gamma.at(c)*inverse)
		if !(math.Abs(z.slope)+math.Abs(z.intercept)+float64(variance) <= math.MaxFloat32) {
			n.measured = false
			return ErrNotFinite
		}
		if n.mean != nil {
			n.updateRunning(n.mean, c, float64(mean)+n.bias.at(c))
			n.updateRunning(n.variance, c, variance*count/(count-1))
		}
	}
	return nil
}

func (n *norm) updateRunning(running *Param, c int, batch float64) {
	running.Values[c] = float32(running.at(c) + float64(float64(n.Node.Momentum)*(batch-running.at(c))))
}

func (n *norm) useRunningStatistics(y []float32) error {
	if err := n.fold.Fold(n.Node, len(n.gains)); err != nil {
		return errors.Join(ErrNotFinite, err)
	}
	copy(n.gains, n.fold.Gains)
	copy(n.toReal.Gain, n.fold.Gains)
	copy(n.toReal.Offset, n.fold.Offsets)
	if !n.gamma.Trainable() || !n.training() {
		return nil
	}
	for c := range n.normalized {
		n.normalized[c] = n.runningNormalized(c)
	}
	return n.measure(y)
}

// runningNormalized maps a real y without the bias to x̂, by the running statistics.
func (n *norm) runningNormalized(c int) affine {
	inverse := 1 / math.Sqrt(n.variance.at(c)+float64(n.Node.Epsilon))
	return affine{slope: inverse, intercept: (n.bias.at(c) - n.mean.at(c)) * inverse}
}

// backwardNorm backpropagates through the epilogue and the batch norm, in place, and adds to the gradients of the bias,
// γ and β.
func (n *norm) backwardNorm(dz []float32) {
	if n.gamma == nil {
		n.backwardFolded(dz, n.gains)
		return
	}
	n.sumGradient(dz)
	for c := range n.gains {
		normalized, sum := n.normalized[c].after(n.unmark[c]), n.gradientSums.Plain[c]
		product := float64(normalized.slope*n.gradientSums.Marked[c]) + float64(normalized.intercept*sum) // Σ g·x̂
		n.gamma.addGradient(c, product)
		n.beta.addGradient(c, sum)
		n.sums[2*c], n.sums[2*c+1] = product, sum
	}
	if n.live {
		n.ranks().Sum(n.sums)
	}
	for c, gain := range n.gains {
		normalized, product, sum := n.normalized[c].after(n.unmark[c]), n.sums[2*c], n.sums[2*c+1]
		// Batch statistics remove the mean of g and its projection on x̂, so the bias gets no gradient.
		var correction affine
		if share := -float64(gain) / n.count; n.live {
			correction = affine{slope: share * product, intercept: share * sum}.after(normalized)
		} else {
			n.bias.addGradient(c, float64(gain)*sum)
		}
		n.correction.Gain[c], n.correction.Offset[c] = float32(correction.slope), float32(correction.intercept)
	}
	n.propagate(dz, n.gains, n.correction)
}

// backwardFolded backpropagates through the quantizer and the clip, and adds to the gradients of the bias and β, for a
// layer whose batch norm is folded into gains.
func (n *norm) backwardFolded(dz, gains []float32) {
	wanted := n.bias.Trainable() || n.gamma.Trainable() || n.beta.Trainable()
	if n.mask(dz, wanted); !wanted {
		return
	}
	for c, sum := range n.gradientSums.Plain {
		n.bias.addGradient(c, float64(gains[c])*sum)
		n.beta.addGradient(c, sum)
	}
}

// addFoldedGamma follows backwardFolded. The product is Σ gradient·weight over the channel, which equals Σ dz·y, so y
// need not be saved, and γ still gets a gradient when it is 0.
func (n *norm) addFoldedGamma(c int, product float64) {
	normalized := n.runningNormalized(c)
	n.gamma.addGradient(c, float64(product*normalized.slope)+float64(n.gradientSums.Plain[c]*normalized.intercept))
}

// batchNorm is a batch norm that stands alone.
type batchNorm struct{ *norm }

func newBatchNorm(u *Unit) (layer, error) { return &batchNorm{norm: newNorm(u)}, nil }

func (b *batchNorm) Forward() error {
	return b.convertedOr(func() error {
		x, temp := b.In[0].asFloats()
		defer temp.release(&b.model.memory)
		return b.normalize(x, &temp, b.identity.Gain)
	})
}

func (b *batchNorm) Backward(gradient *buffer[float32]) {
	b.backwardNorm(gradient.data)
	b.In[0].giveGradient(gradient)
}
