package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare/fold"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// integerLayer gives a layer on codes in its integer form, or nil if its weights have none.
func (r *rewriter) integerLayer(n *graph.Node) *graph.Node {
	x, stored := cmp.Or(r.codes(n.Inputs[graph.SlotX]), r.channelCodes(n)), r.constants[lowering.OutputMajor(n)]
	if x == nil || stored == nil {
		return nil
	}
	r.Spend(int64(stored.Len()))
	weights := integerWeights(stored, r.notes.Bits[n.Name])
	if weights == nil {
		return nil
	}
	var bias []float64
	if b := r.constants[n.Input(graph.SlotBias)]; b != nil {
		bias = biasSteps(b, fold.InputsOf(n, x.Type()), weights.Scales)
	}
	layer := &graph.Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Inputs: []*graph.Node{x}}
	if n.Op == graph.AddMM {
		layer.Op = graph.Linear
	}
	return r.withWeights(layer, weights, bias)
}

// perRow gives the one value that a scale or a zero point has in each row, or nil.
func perRow(a *wire.Array, rows int) []float32 {
	values := a.Floats()
	width := len(values) / a.Shape[0]
	for i, v := range values {
		if v != values[i-i%width] {
			return nil
		}
	}
	result := make([]float32, rows)
	for row := range result {
		result[row] = values[row%a.Shape[0]*width]
	}
	return result
}

// integerWeights gives codes of either sign as int8, if they have one scale per output channel.
func integerWeights(a *wire.Array, notedBits int) *graph.Tensor {
	if a.Scale == nil || !a.Element.IsCode() {
		return nil
	}
	scales, zeros := perRow(a.Scale, a.Shape[0]), perRow(a.Zero, a.Shape[0])
	if scales == nil || zeros == nil || slices.ContainsFunc(scales, func(s float32) bool { return quant.ValidateScale(s) != nil }) {
		return nil
	}
	limits := wire.Elements[a.Element]
	middle := int(limits.Lo+limits.Hi+1) / 2
	w := &graph.Tensor{DType: graph.I8, Shape: a.Shape, Int8s: make([]int8, a.Len()), Scales: scales, Bits: limits.Bits}
	for i, code := range a.Data {
		w.Int8s[i] = int8(code - uint8(middle))
	}
	for _, zero := range zeros {
		if float64(zero) < limits.Lo || float64(zero) > limits.Hi {
			return nil
		}
		w.Zeros = append(w.Zeros, int8(int(zero)-middle))
	}
	if notedBits >= quant.MinBits && notedBits < w.Bits {
		if limit := quant.WeightLimit(notedBits); slices.Min(w.Int8s) >= -limit-1 && slices.Max(w.Int8s) <= limit {
			w.Bits = notedBits
		}
	}
	return w
}

// biasSteps gives a bias in steps of the accumulator. Codes that are at that scale stay as they are.
func biasSteps(b *wire.Array, inputs fold.Inputs, sw []float32) []float64 {
	values, steps := b.Floats(), make([]float64, len(sw))
	for c := range steps {
		step := inputs.Scale(c, len(sw)) * sw[c]
		if b.Scale != nil && near(float32(b.Scale.At(c%b.Scale.Len())), step) {
			steps[c] = b.At(c) - b.Zero.At(c%b.Zero.Len())
		} else {
			steps[c] = float64(values[c]) / float64(step)
		}
	}
	return steps
}

// withWeights finishes a new layer, or gives nil if its sums could overflow.
func (r *rewriter) withWeights(layer *graph.Node, w *graph.Tensor, bias []float64) *graph.Node {
	x, channels := layer.Inputs[graph.SlotX], len(w.Scales)
	fanIn, widest := len(w.Int8s)/channels, int64(max(x.Codes.Zero, math.MaxUint8-x.Codes.Zero))
	if x.Type().IsPerChannel() {
		widest = math.MaxUint8
	}
	codes := make([]int32, channels)
	for c := range codes {
		var sum int64
		for _, weight := range w.Int8s[c*fanIn:][:fanIn] {
			centered := int64(weight) - int64(w.Zeros[c])
			sum += max(centered, -centered)
		}
		var code float64
		if bias != nil {
			code = math.RoundToEven(bias[c])
		}
		if !(math.Abs(code) <= float64(math.MaxInt32-widest*sum)) {
			return nil
		}
		codes[c] = int32(code)
	}
	if !slices.ContainsFunc(w.Zeros, func(zero int8) bool { return zero != 0 }) {
		w.Zeros = nil
	}
	layer.Inputs = []*graph.Node{x, {Op: graph.Param, Value: w}}
	if bias != nil {
		stored := &graph.Tensor{DType: graph.I32, Shape: []int{channels}, Int32s: codes}
		layer.Inputs = append(layer.Inputs, &graph.Node{Op: graph.Param, Value: stored})
	}
	r.steps[layer] = bias
	return r.add(layer)
}

// foldIntoLayer moves a line into the scales and the bias of the integer layer before it, and keeps
// the codes of its weights. That is how a model that was exported during QAT has its batch norms.
func (r *rewriter) foldIntoLayer(n *graph.Node) *graph.Node {
	layer, l := r.asLine(n)
	before, made := r.steps[layer]
	if !made || !r.open(layer) {
		return nil
	}
	r.Spend(int64(len(layer.Inputs[graph.SlotWeight].Value.Int8s)))
	w, inputs := layer.Inputs[graph.SlotWeight].Value.Clone(), fold.InputsOf(layer, layer.Inputs[graph.SlotX].Type())
	bias, fanIn := make([]float64, len(w.Scales)), len(w.Int8s)/len(w.Scales)
	copy(bias, before)
	w.Zeros = append(w.Zeros, make([]int8, len(w.Scales)-len(w.Zeros))...)
	for c, gain := range l.gains {
		row := w.Int8s[c*fanIn:][:fanIn]
		w.Scales[c] = float32(float64(w.Scales[c]) * cmp.Or(math.Abs(gain), 1))
		switch {
		case quant.ValidateScale(w.Scales[c]) != nil:
			return nil
		case gain == 0:
			clear(row)
			w.Zeros[c], bias[c] = 0, 0
		case gain < 0:
			negate(row, &w.Zeros[c])
			bias[c] = -bias[c]
		}
		bias[c] += l.offsets[c] / float64(inputs.Scale(c, len(w.Scales))*w.Scales[c])
	}
	folded := *layer
	return r.withWeights(&folded, w, bias)
}

// negate changes the sign of weights. Only −128 has no opposite; then the zero point makes room.
func negate(row []int8, zero *int8) {
	var shift int8
	if *zero == math.MinInt8 || slices.Min(row) == math.MinInt8 {
		shift = -1
	}
	for i, w := range row {
		row[i] = shift - w
	}
	*zero = shift - *zero
}

// near allows for a few roundings to float32.
func near(a, b float32) bool { return math.Abs(float64(a)-float64(b)) <= 0x1p-21*math.Abs(float64(b)) }
