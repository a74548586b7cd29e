package layers

import "github.com/qatkit/qatkit/kernels"

// reshape is a Reshape or a Flatten. Both keep the channels-first order, so values pass through it.
type reshape struct{ *Unit }

func newReshape(u *Unit) (layer, error) {
	if u.Node.Clip != nil {
		return nil, errClipOnMove
	}
	return reshape{u}, nil
}

func (r reshape) forward() error {
	m, in := r.model, r.In[0]
	if in.onGrid {
		relayout(m, m.codes.Transpose, r.Out.newCodes(in.params), in.codes.data, r.Out.Shape, in.Shape)
	} else {
		relayout(m, m.floats.Transpose, r.Out.newFloats(), in.floats.data, r.Out.Shape, in.Shape)
	}
	return nil
}

func (r reshape) backward(gradient *buffer[float32]) {
	m, in := r.model, r.In[0]
	dx := m.borrowFloats(in.size())
	relayout(m, m.floats.Transpose, dx.data, gradient.data, in.Shape, r.Out.Shape)
	in.giveGradient(&dx)
}

// relayout moves channels-last values from one shape to another of the same size.
func relayout[T kernels.Number](m *Model, transpose func(dst, src []T, batch, rows, cols int), dst, src []T, dstShape, srcShape []int) {
	switch from, to := batchOf(srcShape), batchOf(dstShape); {
	case from == to:
		copy(dst, src)
	case to.Pixels == 1 || to.Channels == 1:
		transpose(dst, src, from.Batch, from.Pixels, from.Channels)
	case from.Pixels == 1 || from.Channels == 1:
		transpose(dst, src, to.Batch, to.Channels, to.Pixels)
	default:
		between := borrow[T](&m.memory, len(src))
		transpose(between.data, src, from.Batch, from.Pixels, from.Channels)
		transpose(dst, between.data, to.Batch, to.Channels, to.Pixels)
		between.release(&m.memory)
	}
}
