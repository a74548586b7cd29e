package gptq

import (
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/kernels/f32"
)

const (
	// maxBlock bounds the inputs that are rounded together, since the work for each weight grows with them.
	maxBlock = 1152
	// A layer wants patchesPerInput patches for each input, from fewPatches to manyPatches. They take at most maxValues
	// floats, unless those are fewer than leastPatches.
	patchesPerInput, fewPatches, manyPatches, maxValues, leastPatches = 64, 1 << 13, 1 << 15, 1 << 25, 64
)

// Layer holds patches of a layer's input, which are what one output position reads, and the errors that they bring with them.
type Layer struct {
	conv kernels.Conv
	isa  kernels.ISA
	team *kernels.Team
	// weights has a row for each output channel, and shares the factor by which the codes of each input channel are finer.
	weights, shares []float32
	exact           *f32.Conv
	// Each patch is cut into blocks of size inputs of every group, padded with zeros. A block has a row for each patch.
	blocks     [][]float32
	size, rows int
	// residual holds what each patch's outputs lack.
	residual, differences []float32
	// rowWeights holds how much each patch counts.
	rowWeights []float32
}

// Patches returns how many patches are worth adding to a layer.
func Patches(conv kernels.Conv) int {
	return min(max(patchesPerInput*conv.FanIn(), fewPatches), manyPatches, max(maxValues/max(conv.FanIn()*conv.Groups, conv.Out), leastPatches))
}

// New takes the float weights of a layer and the expected number of patches. If shares is not nil, each input channel is divided
// by its share, and its weights are multiplied by it.
func New(conv kernels.Conv, weights, shares []float32, patches int, isa kernels.ISA, team *kernels.Team) (_ *Layer, err error) {
	patches += 4 * int(math.Sqrt(float64(patches))) // they are drawn at random
	if err := memory.Check("refitting", 4*int64(patches)*int64(conv.FanIn()*conv.Groups+conv.Out)); err != nil {
		return nil, err
	}
	if shares == nil {
		shares = slices.Repeat([]float32{1}, conv.In)
	}
	l := &Layer{conv: conv, isa: isa, team: team, weights: weights, shares: shares, blocks: make([][]float32, (conv.FanIn()-1)/maxBlock+1)}
	l.size, l.residual = (conv.FanIn()-1)/len(l.blocks)+1, make([]float32, 0, patches*conv.Out)
	for b := range l.blocks {
		l.blocks[b] = make([]float32, 0, patches*l.width())
	}
	l.exact, err = l.pack(weights)
	return l, err
}

// Bytes returns the memory of the patches.
func (l *Layer) Bytes() int { return 4 * l.rows * (len(l.blocks)*l.width() + l.conv.Out) }

func (l *Layer) width() int { return l.conv.Groups * l.size }

// pack gives the layer that multiplies patches by weights, which have a row for each output channel.
func (l *Layer) pack(weights []float32) (*f32.Conv, error) {
	conv, ordered := kernels.Conv{In: len(weights) / l.conv.Out * l.conv.Groups, Out: l.conv.Out, Groups: l.conv.Groups}, make([]float32, len(weights))
	kernels.ToKernelOrder(conv, ordered, weights)
	return f32.Pack(l.isa, f32.Layer{Conv: conv, Weights: ordered})
}

func (l *Layer) multiply(dst, patches []float32, weights *f32.Conv) error {
	plan, err := weights.Plan(len(dst)/l.conv.Out, nil, l.team.Threads())
	if err == nil {
		plan.Run(l.team, dst, patches)
	}
	return err
}

// Add collects the input patches at some output positions of a batch, indexed across its samples, each with a weight. exact is the
// layer's input in the float model, and rounded its input in the model quantized so far. Both are channels-last.
func (l *Layer) Add(exact, rounded []float32, spatial, positions []int, weights []float32) error {
	axes, err := l.conv.Window.Axes(spatial, l.conv.Transposed)
	if err != nil || len(positions) == 0 {
		return err
	}
	l.rowWeights = append(l.rowWeights, weights...)
	patch, first := l.conv.FanIn()*l.conv.Groups, l.rows
	l.rows, l.differences = l.rows+len(positions), grown(l.differences[:0], len(positions)*patch)
	for b := range l.blocks {
		l.blocks[b] = grown(l.blocks[b], len(positions)*l.width())
	}
	l.team.Run(len(positions), func(_, i int) {
		l.gather(first+i, l.differences[i*patch:][:patch], exact, rounded, l.taps(axes, positions[i]))
	})
	l.residual = grown(l.residual, len(positions)*l.conv.Out)
	return l.multiply(l.residual[first*l.conv.Out:], l.differences, l.exact)
}

func grown(s []float32, zeros int) []float32 { return append(s, make([]float32, zeros)...) }

// taps gives the pixel that each tap of the window reads at an output position, or −1 for none.
func (l *Layer) taps(axes []graph.Axis, position int) []int {
	stride := 1
	for _, a := range axes {
		stride *= a.Out
	}
	pixels := []int{position / stride}
	for _, a := range axes {
		stride /= a.Out
		out, next := position/stride%a.Out, make([]int, 0, len(pixels)*a.Size)
		for _, outer := range pixels {
			for tap := range a.Size {
				at, inside := out*a.Stride+tap*a.Dilation-a.Before, true
				if l.conv.Transposed {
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
		pixels = next
	}
	return pixels
}

func (l *Layer) gather(row int, differences, exact, rounded []float32, taps []int) {
	perGroup := l.conv.In / l.conv.Groups
	for tap, pixel := range taps {
		for group := 0; pixel >= 0 && group < l.conv.Groups; group++ {
			block, at := tap/l.size, tap%l.size
			for c := group * perGroup; c < (group+1)*perGroup; c++ {
				z := rounded[pixel*l.conv.In+c]
				differences[c*len(taps)+tap], l.blocks[block][row*l.width()+group*l.size+at] = exact[pixel*l.conv.In+c]-z, z/l.shares[c]
				for at += len(taps); at >= l.size; at -= l.size {
					block++
				}
			}
		}
	}
}

// weigh multiplies each row of a matrix by the root of its weight. If it is centered, it first subtracts the weighted mean
// of each column. It gives those means.
func (l *Layer) weigh(matrix []float32, centered bool) []float32 {
	width, total := len(matrix)/l.rows, 0.0
	means, sums := make([]float32, width), make([]float64, width)
	for row, weight := range l.rowWeights {
		total += float64(weight)
		for i, v := range matrix[row*width:][:width] {
			sums[i] += float64(v) * float64(weight)
		}
	}
	for i := 0; centered && i < width; i++ {
		means[i] = float32(sums[i] / total)
	}
	l.team.Run(l.rows, func(_, row int) {
		values, root := matrix[row*width:][:width], float32(math.Sqrt(float64(l.rowWeights[row])))
		for i, v := range values {
			values[i] = (v - means[i]) * root
		}
	})
	return means
}

// products gives the sums over all patches of each input of a block times each column of its group in another matrix. They are
// the gradient of the weights of a grouped pointwise layer.
func (l *Layer) products(block, other []float32) ([]float32, error) {
	conv := kernels.Conv{In: l.width(), Out: len(other) / l.rows, Groups: l.conv.Groups}
	plan, err := f32.PlanGradients(l.isa, conv, l.rows, nil, l.team.Threads())
	if err != nil {
		return nil, err
	}
	products := kernels.Aligned[float32](l.size * conv.Out)
	plan.Weights(l.team, products, other, block)
	return products, nil
}
