package engine

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/quant"
)

func lowerQuantize(p *planner, in []value, shape []int) value {
	switch x := in[0]; {
	case x.stream != nil:
		return p.quantizeStream(*x.stream, value{}, shape)
	case x.IsCodes():
		return p.recode(x)
	case p.unit.node.Type().IsPerChannel():
		return p.quantizeStream(stream{}, p.channelsLast(x), shape)
	}
	plan, input := p.plan, p.vouchFor(in[0])
	x, out := p.compact(in[0]), p.unit.node.Codes
	y := fresh(shape, x.layout, p.unit.node.Type())
	quantize := func(w *worker) bool { return w.codes.Quantize(y.bytes(), floats(x.bytes()), *out) }
	if p.unit.feedsKernel && len(shape) > 2 && x.layout.matches(rowMajor(shape)) {
		batch := geometry.Batch(shape)
		y = y.view(shape, channelsLast(len(shape)).layout(shape))
		quantize = func(w *worker) bool { return w.codes.QuantizeChannelsLast(y.bytes(), floats(x.bytes()), batch, *out) }
	}
	p.emit(p.pass("quantize"), func(w *worker) {
		if !quantize(w) && input > 0 {
			plan.nanInput = input
		}
	}, y, x)
	return y
}

// vouchFor skips the separate NaN check of a float input if the calling step reads all of it through v.
// It returns what that step must store in nanInput on finding a NaN, or 0 if it need not check.
func (p *planner) vouchFor(v value) int {
	input, unchecked := p.unchecked[v.buffer]
	if !unchecked || p.tapped || !v.fills() {
		return 0
	}
	delete(p.unchecked, v.buffer)
	return input.number
}

// floatInput is an input of the plan, and one more than its index.
type floatInput struct {
	value
	number int
}

func (p *planner) searchForNaN(in floatInput) {
	plan := p.plan
	p.emit(p.pass("check"), func(w *worker) {
		if w.floats.HasNaN(floats(in.bytes())) {
			plan.nanInput = in.number
		}
	})
}

func lowerDequantize(p *planner, in []value, shape []int) value {
	if in[0].IsPerChannel() {
		return p.dequantizeChannels(in[0])
	}
	x := p.compact(in[0])
	if p.unit.output && len(shape) > 2 && x.layout.matches(channelsLast(len(shape)).layout(shape)) {
		y, batch := fresh(shape, rowMajor(shape), graph.Type{}), geometry.Batch(shape)
		p.emit(p.pass("dequantize"), func(w *worker) {
			w.codes.DequantizeChannelsFirst(floats(y.bytes()), x.bytes(), batch, *x.Codes)
		}, y, x)
		return y
	}
	return p.each("dequantize", x, graph.Type{}, func(w *worker, dst, src []byte) { w.codes.Dequantize(floats(dst), src, *x.Codes) })
}

func (p *planner) dequantizeChannels(v value) value {
	return p.store(value{stream: p.dequantized(v), shape: v.shape, unit: p.unit})
}

// checkMove makes sure that a move whose codes have a scale for each channel only copies them.
func checkMove(n *graph.Node, in []value, shape []int) error {
	if !n.Type().IsPerChannel() || n.Op.Weighted() || n.Op == graph.Quantize {
		return nil
	}
	var shapes [][]int
	var types []graph.Type
	for _, v := range in {
		shapes, types = append(shapes, v.shape), append(types, v.Type)
	}
	if moved, ok := geometry.MovedType(n, shapes, shape, types); !ok || !slices.Equal(moved.Channels, n.Channels) {
		return fmt.Errorf("from %v to %v, its channels do not keep their scales; give the model inputs of the size that it was calibrated on", shapes[0], shape)
	}
	return nil
}

// recode gives a value that is only being moved the codes of the present node.
func (p *planner) recode(v value) value {
	out := p.unit.node.Type()
	if v.Codes == out.Codes || out.IsPerChannel() || !p.changing && geometry.KeepsCodes(v.Type, out) {
		v.Type = out
		return v
	}
	return p.requantize(v)
}

func (p *planner) requantize(v value) value {
	n := p.unit.node
	return p.each("requantize", v, n.Type(), func(w *worker, dst, src []byte) {
		w.codes.Requantize(dst, src, *v.Codes, resultCodes(n))
	})
}

// resultCodes gives the codes of a node, narrowed to its Clip if convert has not done that already.
func resultCodes(n *graph.Node) quant.Params {
	if n.Clip == nil {
		return *n.Codes
	}
	return n.Codes.Clip(n.Clip.Limits())
}

// flipSign turns int8 codes into uint8 ones, or back.
func (p *planner) flipSign(v value) value {
	table := make([]uint8, 256)
	for code := range table {
		table[code] = uint8(code) ^ 0x80
	}
	return p.each("lookup", v, v.Type, func(w *worker, dst, src []byte) { w.codes.Lookup(dst, src, table) })
}
