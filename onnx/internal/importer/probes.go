package importer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// probe is one choice of input shapes. A graph has no shape arithmetic, so the importer carries
// out that of the file at several probes at once. What is the same at all of them is a constant;
// what is not must follow the operand in a way that the operation can state, as a 0 or a -1 does in
// a reshape.
type probe int

const (
	nominal    probe = iota
	otherBatch       // tried even if the file fixes the batch, which most do only by accident
	otherSize        // every other dynamic axis is changed, each by a factor of its own
	probes
)

// shapes has the shape of a value at each probe.
type shapes [probes][]int

var errVaries = errors.New("it depends on the size of the input in a way that is not supported; " +
	"export the model with fixed sizes, or give the shape of its input")

// defaultSize stands in for the dynamic sizes of an input, by its rank. Powers of two pass through
// any stack of strides.
func defaultSize(rank int) int {
	switch rank {
	case 3:
		return 4096
	case 4:
		return 256
	default:
		return 64
	}
}

// inputShapes gives an input its shape at each probe.
func (im *importer) inputShapes(in *pb.Value) (s shapes, err error) {
	dims := in.GetType().GetTensor().GetShape().GetDims()
	given, noted := im.given[in.GetName()], im.notes.Shapes[in.GetName()]
	switch {
	case given != nil && dims != nil && len(given) != len(dims):
		return s, fmt.Errorf("it has %d axes, so it cannot have the shape %v", len(dims), given)
	case given != nil:
		s[nominal], s[otherSize] = slices.Clone(given), given
	case dims == nil:
		return s, errors.New("the file does not say how many axes it has; give the shape of this input")
	default:
		factor := 1
		for axis, dim := range dims {
			size, other := wire.Narrow(dim.GetSize()), wire.Narrow(dim.GetSize())
			if size < 1 {
				if size = 1; len(noted) == len(dims) {
					size = noted[axis]
				} else if axis > 0 {
					size, im.guessed = defaultSize(len(dims)), true
				}
				if other = size; axis > 0 {
					factor++
					other = wire.Narrow(int64(size) * int64(factor))
				}
			}
			s[nominal], s[otherSize] = append(s[nominal], size), append(s[otherSize], other)
		}
	}
	if err := graph.CheckShape(s[nominal]); err != nil {
		return s, err
	}
	s[otherBatch] = slices.Clone(s[nominal])
	if len(s[nominal]) > 1 {
		s[otherBatch][0] = wire.Narrow(int64(s[nominal][0]) * 3)
		im.fixedBatch = im.fixedBatch || dims == nil || dims[0].GetSize() > 0
	}
	return s, im.atProbes(func(p probe) error { return graph.CheckShape(s[p]) })
}

// atProbes runs f at each live probe. An error counts at the nominal one alone: at another it shows
// that the model does not take inputs of that shape, and ends that probe.
func (im *importer) atProbes(f func(probe) error) error {
	for _, p := range im.live {
		if err := f(p); err != nil {
			if p == nominal {
				return err
			}
			im.drop(p)
		}
	}
	return nil
}

func (im *importer) drop(p probe) {
	im.live = slices.DeleteFunc(slices.Clone(im.live), func(q probe) bool { return q == p })
}

// always reports whether something holds at every live probe.
func (im *importer) always(holds func(probe) bool) bool {
	return !slices.ContainsFunc(im.live, func(p probe) bool { return !holds(p) })
}

// steady reports whether a number is the same at every live probe.
func (im *importer) steady(number func(probe) int) bool {
	return im.always(func(p probe) bool { return number(p) == number(nominal) })
}

func (im *importer) constantAtProbes(compute func(probe) (*wire.Array, error)) (*value, error) {
	v := new(value)
	return v, im.atProbes(func(p probe) error {
		a, err := compute(p)
		if err != nil {
			return err
		}
		if p != nominal && len(a.Shape) != v.rank() {
			return errVaries
		}
		if p != nominal && a.Equal(v.known[nominal]) {
			a = v.known[nominal]
		}
		v.known[p], v.shapes[p] = a, a.Shape
		return nil
	})
}

// varies reports whether v is a constant that depends on the probe.
func (im *importer) varies(v *value) bool {
	return v != nil && !im.always(func(p probe) bool { return v.known[p] == v.known[nominal] })
}

// shapesAtProbes computes a shape, which must have one rank at all probes.
func (im *importer) shapesAtProbes(compute func(probe) ([]int, error)) (s shapes, _ error) {
	err := im.atProbes(func(p probe) (err error) {
		if s[p], err = compute(p); err == nil && len(s[p]) != len(s[nominal]) {
			return errVaries
		}
		return err
	})
	return s, err
}
