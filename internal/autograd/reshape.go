package autograd

import (
	"github.com/qatkit/qatkit/internal/geometry"
	"github.com/qatkit/qatkit/kernels"
)

// reshape is a Reshape or a Flatten. Both keep the channels-first order, so values pass through it.
type reshape struct{ *Unit }

func newReshape(u *Unit) (Layer, error) {
	if u.Node.Clip != nil {
		return nil, errClipOnMove
	}
	return reshape{u}, nil
}

func (r reshape) Forward() error {
	m, in := r.Model, r.In[0]
	if in.Quantized {
		relayout(m, m.codes.Transpose, r.Out.NewCodes(in.Params), in.Codes.Data, r.Out.Shape, in.Shape)
	} else {
		relayout(m, m.Floats.Transpose, r.Out.NewFloats(), in.Floats.Data, r.Out.Shape, in.Shape)
	}
	return nil
}

func (r reshape) Backward(gradient *Buffer[float32]) {
	m, in := r.Model, r.In[0]
	dx := m.BorrowFloats(in.Size())
	relayout(m, m.Floats.Transpose, dx.Data, gradient.Data, in.Shape, r.Out.Shape)
	in.GiveGradient(&dx)
}

// relayout moves channels-last values from one shape to another of the same size.
func relayout[T kernels.Number](m *Model, transpose func(dst, src []T, batch, rows, cols int), dst, src []T, dstShape, srcShape []int) {
	switch from, to := geometry.Batch(srcShape), geometry.Batch(dstShape); {
	case from == to:
		copy(dst, src)
	case to.Pixels == 1 || to.Channels == 1:
		transpose(dst, src, from.Batch, from.Pixels, from.Channels)
	case from.Pixels == 1 || from.Channels == 1:
		transpose(dst, src, to.Batch, to.Channels, to.Pixels)
	default:
		between := borrow[T](&m.Memory, len(src))
		transpose(between.Data, src, from.Batch, from.Pixels, from.Channels)
		transpose(dst, between.Data, to.Batch, to.Channels, to.Pixels)
		between.Release(&m.Memory)
	}
}
