package importer

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// pool places a pooling. A maximum only picks among its inputs, so it takes raw codes too.
func (c *call) pool(op graph.Op, attrs graph.Attrs, x *value) *value {
	apply := func(x *value) *value {
		x = c.centered(x, attrs.Window)
		if x.isInteger() && wire.Elements[x.element].Bits <= 16 { // which floats hold exactly
			return c.spell(func() *value { return c.castTo(c.node(op, attrs, c.castTo(x, wire.F32)), x.element) })
		}
		if op == graph.MaxPool || op == graph.GlobalMaxPool {
			return c.move(op, attrs, x)
		}
		return c.compute(op, attrs, x)
	}
	if c.integer("channels_last", 0) != 0 {
		return c.channelsFirst(x, apply)
	}
	return apply(x)
}

func pooling(op graph.Op) builder {
	return func(c *call) *value {
		window := c.window(c.integers("kernel_shape"))
		return c.pool(op, graph.Attrs{Window: window, CountPad: c.integer("count_include_pad", 0) != 0}, c.in[0])
	}
}

// centered crops the input of a pooling whose "same" padding is negative, as it can be where the stride exceeds the window.
func (c *call) centered(x *value, w *graph.Window) *value {
	if w == nil || w.Same == "" || x.rank() != 2+len(w.Size) {
		return x
	}
	before := make(size.Shape, len(w.Size))
	for i, length := range x.shape[2:] {
		a := w.Axis(i)
		if odd := int(wire.Truth(w.Same == graph.SameLower)); a.Stride-a.Reach()-odd >= 2 {
			stride := size.Of(a.Stride)
			unread := length.Minus(length.Minus(one).Over(stride).Times(stride)).Minus(size.Of(a.Reach() + odd))
			before[i] = negative(size.Max(unread, zero).Over(size.Of(2)))
		}
	}
	return c.helper("crop").pad(x, before, make(size.Shape, len(before)), graph.Constant, 0)
}

func globalPooling(op graph.Op) builder {
	return func(c *call) *value { return c.pool(op, graph.Attrs{}, c.in[0]) }
}

func shuffling(op graph.Op) builder {
	return func(c *call) *value {
		block, mode := c.integer("blocksize", 0), c.text("mode", "DCR")
		if block < 1 || mode != "DCR" && mode != "CRD" {
			refusef("it needs a block size above 0 and the mode DCR or CRD, not %d and %q", block, mode)
		}
		return c.move(op, graph.Attrs{Block: block, BlocksFirst: mode == "DCR"}, c.in[0])
	}
}
