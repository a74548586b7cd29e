package gptq

import (
	"math/rand/v2"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
)

const (
	// The first fullSamples samples give up to patchesPerSample patches each, and later ones ever fewer.
	patchesPerSample = 256
	fullSamples      = 64
	// chunkValues bounds the patches that wait to be multiplied.
	chunkValues = 1 << 22
)

// Covariance gathers that of a layer's patches, which are the inputs that one output position reads.
//
// A group's patch is cut into equal blocks, padded with zeros, and only the products within a block are kept.
type Covariance struct {
	layer            *graph.Node
	groups, fanIn    int
	blocks, size     int
	samples, patches int
	random           *rand.Rand
	pivots, products []float32
	sums             []float64
}

// NewCovariance prepares for a layer with fanIn weights a channel. It will hold at most block floats for each
// input of a patch.
func NewCovariance(layer *graph.Node, fanIn, block int) *Covariance {
	blocks := (fanIn-1)/block + 1
	return &Covariance{
		layer: layer, groups: max(layer.Groups, 1), fanIn: fanIn, blocks: blocks, size: (fanIn-1)/blocks + 1,
		random: rand.New(rand.NewPCG(1, 0)),
	}
}

func (c *Covariance) width() int { return c.groups * c.blocks * c.size }

// Add takes some patches of a batch of the layer's input, which is channels-first.
func (c *Covariance) Add(values []float32, shape ...int) (err error) {
	var axes []graph.Axis
	if c.layer.Window != nil {
		if axes, err = c.layer.Window.Axes(shape[2:], c.layer.Op == graph.ConvTranspose); err != nil {
			return err
		}
	}
	positions, length := 1, len(values)/shape[0]
	for _, a := range axes {
		positions *= a.Out
	}
	var chunk []float32
	for sample := range shape[0] {
		c.samples++
		count := min(positions, max(patchesPerSample*fullSamples/max(c.samples, fullSamples), 1))
		for i := range count {
			from, to := int(int64(i)*int64(positions)/int64(count)), int(int64(i+1)*int64(positions)/int64(count))
			chunk = c.appendPatch(chunk, values[sample*length:][:length], shape[1], c.taps(axes, from+c.random.IntN(to-from)))
			if len(chunk) >= chunkValues || sample == shape[0]-1 && i == count-1 {
				if err := c.multiply(chunk); err != nil {
					return err
				}
				chunk = chunk[:0]
			}
		}
	}
	return nil
}

// taps gives where in a channel each tap of the window reads at an output position, or −1 for nowhere.
func (c *Covariance) taps(axes []graph.Axis, position int) []int {
	places := []int{0}
	for _, a := range axes {
		out, next := position%a.Out, make([]int, 0, len(places)*a.Size)
		position /= a.Out
		for _, outer := range places {
			for tap := range a.Size {
				at, inside := out*a.Stride+tap*a.Dilation-a.Before, true
				if c.layer.Op == graph.ConvTranspose {
					at = out + a.Before - tap*a.Dilation
					at, inside = at/a.Stride, at%a.Stride == 0
				}
				if outer < 0 || !inside || at < 0 || at >= a.In {
					next = append(next, -1)
				} else {
					next = append(next, outer*a.In+at)
				}
			}
		}
		places = next
	}
	return places
}

func (c *Covariance) appendPatch(chunk, sample []float32, channels int, taps []int) []float32 {
	chunk = append(chunk, make([]float32, c.width())...)
	patch, plane, perGroup := chunk[len(chunk)-c.width():], len(sample)/channels, channels/c.groups
	for channel := range channels {
		dst := patch[channel/perGroup*c.blocks*c.size+channel%perGroup*len(taps):]
		for tap, at := range taps {
			if at >= 0 {
				dst[tap] = sample[channel*plane+at]
			}
		}
	}
	return chunk
}

// multiply adds the products of some patches. They are the gradient of the weights of a grouped pointwise
// layer whose input and gradient are both the patches.
func (c *Covariance) multiply(chunk []float32) error {
	width, rows := c.width(), len(chunk)/c.width()
	if c.pivots == nil { // sums about a first guess at the mean do not cancel
		c.pivots, c.sums, c.products = make([]float32, width), make([]float64, width), make([]float32, width*c.size)
		for i, v := range chunk {
			c.pivots[i%width] += v / float32(rows)
		}
	}
	for row := range rows {
		patch := chunk[row*width:][:width]
		for i := range patch {
			patch[i] -= c.pivots[i]
			c.sums[i] += float64(patch[i])
		}
	}
	isa, err := kernels.DefaultISA()
	if err != nil {
		return err
	}
	plan, err := f32.PlanGradients(isa, kernels.Conv{In: width, Out: width, Groups: c.groups * c.blocks}, rows, nil, 1)
	if err != nil {
		return err
	}
	products := kernels.Aligned[float32](len(c.products))
	plan.Weights(kernels.NewTeam(1), products, chunk, chunk)
	for i, p := range products {
		c.products[i] += p
	}
	c.patches += rows
	return nil
}

// moment gives the mean product of two inputs of a block, about their means or about zero.
func (c *Covariance) moment(block, i, j int, centered bool) float64 {
	count, first := float64(c.patches), block*c.size
	meanI, meanJ := c.sums[first+i]/count, c.sums[first+j]/count
	moment := float64(c.products[i*c.width()+first+j])/count - meanI*meanJ
	if !centered {
		moment += (meanI + float64(c.pivots[first+i])) * (meanJ + float64(c.pivots[first+j]))
	}
	return moment
}
