package train

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/preprocess"
)

// Augmentation transforms each training sample at random. All inputs and targets with spatial axes are transformed
// together, so that a mask stays aligned with its image. Their sizes may differ by an integer factor. A channels-last
// model is recognized by its first transpose.
type Augmentation struct {
	// Crop is the padding of a random crop to the original size. It pads with zeros, and labels with Unlabeled.
	Crop int
	// Flip mirrors the last spatial axis of half of the samples.
	Flip bool
}

type augmenter struct {
	Augmentation
	channelsLast bool
	spatial      []spatialArray
	// A sample moves by multiples of grain, which is a pixel of its coarsest array, and each array by scaled.
	grain         int
	shift, scaled []int
	sample        []float32
}

// spatialArray is one that moves, with depth values at each place if its channels come last.
type spatialArray struct {
	*data.Array
	size  []int
	depth int
	fill  float32
}

// takesChannelsLast reports whether a model's first layers read its input with the last axis as the channels.
func takesChannelsLast(g *graph.Graph) bool {
	raw := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		reads := slices.ContainsFunc(n.Activations(), func(x *graph.Node) bool { return raw[x] })
		if reads && n.Op == graph.Transpose && len(n.Dims) > 2 {
			return n.Dims[1] == len(n.Dims)-1
		}
		raw[n] = n.Op == graph.Input || reads && !n.Op.Weighted()
	}
	settings, err := preprocess.ForModel(g)
	return err == nil && settings.ChannelsLast && !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Window != nil && raw[n.Inputs[0]] })
}

// apply takes a batch without its first few samples, and moves the rest as it would with them.
func (a *augmenter) apply(batch *data.Batch, missing int, random *rand.Rand) error {
	if a.Augmentation == (Augmentation{}) {
		return nil
	}
	size, err := a.choose(batch)
	if err != nil {
		return err
	}
	samples := batch.Len()
	for i := -missing; i < samples; i++ {
		a.shift = a.shift[:0]
		for range size {
			a.shift = append(a.shift, (random.IntN(2*a.Crop+1)-a.Crop)/a.grain*a.grain)
		}
		flip := a.Flip && random.IntN(2) == 1
		if i < 0 {
			continue
		}
		for _, array := range a.spatial {
			count := len(array.Floats) / samples
			a.scaled = a.scaled[:0]
			for _, shift := range a.shift {
				a.scaled = append(a.scaled, shift*array.size[0]/size[0])
			}
			a.move(array.Floats[i*count:][:count], array.size, array.depth, flip, array.fill)
		}
	}
	return nil
}

// choose lists the arrays with spatial axes, and gives the sizes of those.
func (a *augmenter) choose(batch *data.Batch) ([]int, error) {
	first := slices.IndexFunc(batch.Inputs, func(in data.Array) bool { return len(in.Shape) > 2 })
	if first < 0 {
		return nil, errors.New("cropping and flipping need an input with spatial axes")
	}
	shape := batch.Inputs[first].Shape
	size := shape[2:]
	if a.channelsLast {
		size = shape[1 : len(shape)-1]
	}
	if a.Crop >= slices.Min(size) {
		return nil, fmt.Errorf("a crop by %d could miss a sample of size %v altogether", a.Crop, size)
	}
	a.spatial, a.grain = a.spatial[:0], 1
	for side, arrays := range [...][]data.Array{batch.Inputs, batch.Targets} {
		for i := range arrays {
			array, leading, fill := &arrays[i], 2, float32(0)
			if side == 1 && array.Integer {
				fill = Unlabeled
			}
			if fill == Unlabeled && len(array.Shape) == 1+len(size) {
				leading = 1 // labels have no channels
			}
			switch last := len(array.Shape) - 1; {
			case a.channelsLast && leading == 2 && last > 1 && a.follows(array.Shape[1:last], size):
				a.spatial = append(a.spatial, spatialArray{array, array.Shape[1:last], array.Shape[last], fill})
			case graph.Elements(array.Shape[min(leading, len(array.Shape)):]) == 1:
			case a.follows(array.Shape[leading:], size):
				a.spatial = append(a.spatial, spatialArray{array, array.Shape[leading:], 1, fill})
			default:
				return nil, fmt.Errorf("%q has the shape %v, so it cannot be cropped or flipped along with samples of size %v", array.Name, array.Shape, size)
			}
		}
	}
	if a.Crop > 0 && a.Crop < a.grain {
		return nil, fmt.Errorf("a crop by %d is less than one pixel of a target, which covers %d", a.Crop, a.grain)
	}
	return size, nil
}

// follows reports whether an array of a size can move with a sample, and coarsens the grain to suit it.
func (a *augmenter) follows(own, size []int) bool {
	if len(own) != len(size) {
		return false
	}
	up, down := max(own[0]/size[0], 1), max(size[0]/own[0], 1)
	if !slices.EqualFunc(own, size, func(o, s int) bool { return o*down == s*up }) {
		return false
	}
	for step := a.grain; a.grain%down != 0; {
		a.grain += step
	}
	return true
}

// move shifts and mirrors one sample, row by row.
func (a *augmenter) move(sample []float32, size []int, depth int, flip bool, fill float32) {
	a.sample = append(a.sample[:0], sample...)
	last := len(size) - 1
	width, across := size[last]*depth, a.scaled[last]*depth
	for row := range len(sample) / width {
		source, rest, stride, inside := row, row, 1, true
		for axis := last - 1; axis >= 0; axis-- {
			at := rest%size[axis] + a.scaled[axis]
			inside = inside && at >= 0 && at < size[axis]
			source, rest, stride = source+a.scaled[axis]*stride, rest/size[axis], stride*size[axis]
		}
		dst, from, to := sample[row*width:][:width], 0, 0
		if inside {
			from, to = max(-across, 0), width-max(across, 0)
			copy(dst[from:to], a.sample[source*width+from+across:])
		}
		for _, margin := range [...][]float32{dst[:from], dst[to:]} {
			for i := range margin {
				margin[i] = fill
			}
		}
		if flip {
			slices.Reverse(dst)
		}
		for at := 0; flip && depth > 1 && at < width; at += depth {
			slices.Reverse(dst[at:][:depth])
		}
	}
}
