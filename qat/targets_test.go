package qat_test

import (
	"fmt"
	"math"
	mathbits "math/bits"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/train"
)

// requireConstraints reads them off a converted graph.
func requireConstraints(t require.TestingT, g *graph.Graph, target prepare.Target) {
	for _, n := range g.Nodes {
		var scales []float32
		if lowering.Quantized(n) {
			scales = n.Inputs[graph.SlotWeight].Value.Scales
		}
		if n.Codes != nil {
			require.False(t, n.Type().IsPerChannel(), n.Name)
			require.True(t, target == prepare.ONNXRuntime || mathbits.OnesCount8(n.Codes.Zero) == 1, n.Name)
			scales = append(slices.Clip(scales), n.Codes.Scale)
		}
		for _, scale := range scales {
			fraction, _ := math.Frexp(float64(scale))
			require.True(t, target != prepare.PowerOfTwo || fraction == 0.5, "%s has the scale %v", n.Name, scale)
		}
	}
}

func TestRandomNetworksKeepTheirBitsUnderEveryTarget(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		module, shape := drawNetwork(r)
		d, x, unseen := drawer{T: r}, uneven(1, shape...), uneven(3, shape...)
		set, width := must(data.FromTensors(x, noise(2, shape...))), oneOf(d, "bits", 8, 8, 4)
		config := prepare.Config{Weights: prepare.Quantizer{Bits: width, PerChannel: new(oneOf(d, "weights per channel", true, false))}, Activations: prepare.Quantizer{Bits: width}}
		calibrates := oneOf(d, "calibrates", true, false)
		for _, target := range prepare.Targets()[1:] {
			prepared := must(qat.Prepare(module, qat.Config(config), qat.Target(target)))
			if calibrates {
				require.NoError(r, qat.Calibrate(t.Context(), prepared, set, qat.Promote(false)))
				float := must(must(qat.Convert(prepared, qat.Unquantized())).Run(t.Context(), x))
				require.Greater(r, decibels(must(nn.Run(module, x))[0].Float32s(), float.Float32s()), 70.0, "equalization keeps the float model\n%s", prepared)
			}
			require.NoError(r, qat.Train(t.Context(), prepared, set, qat.KeepLast(), qat.Batch(4), qat.Threads(1)))
			converted := must(qat.Convert(prepared, qat.Force()))
			about := fmt.Sprintf("%s\n%s", target, converted)
			requireConstraints(r, converted.Graph(), target)
			require.Equal(r, target, prepare.TargetOf(must(modelfile.Decode(file(converted)))))

			trainer := must(train.New(prepared.Graph().Clone(), train.Options{Threads: 1}))
			want := bits(must(trainer.Forward(train.Only(unseen))).Only().Float32s())
			must(trainer.Backward(train.Only(unseen), train.Only(unseen)))
			sameBits(r, want, trainer.Outputs().Only().Float32s(), "training", about)
			in := infer.Tensor{Shape: shape, Floats: unseen.Float32s()}
			sameBits(r, want, must(must(infer.FromBytes(file(converted))).Run(in)).Floats, "converted", about)
			imported, err := onnx.Decode(must(onnx.Encode(converted.Graph())))
			require.NoError(r, err, about)
			sameBits(r, want, must(must(infer.New(imported)).Run(in)).Floats, "after ONNX", about, imported)
		}
	})
}

// Case 146.
func TestATrainedModelIsPreparedAgainForATarget(t *testing.T) {
	set, x := barSet(256), must(qat.Prepare(wideBars(), qat.WeightBits(3)))
	require.NoError(t, qat.Train(t.Context(), x, set, qat.Epochs(4), qat.Batch(16)))
	_, err := qat.Prepare(x)
	require.ErrorContains(t, err, "name a target")

	again := must(qat.Prepare(x, qat.Target(prepare.Symmetric)))
	images, _ := bars(64, 6)
	trained, start := must(must(qat.Convert(x)).Run(t.Context(), images)), must(must(qat.Convert(again, qat.Unquantized())).Run(t.Context(), images))
	assert.Greater(t, decibels(trained.Float32s(), start.Float32s()), 35.0, "it starts from the weights as they were rounded")
	require.NoError(t, qat.Calibrate(t.Context(), again, set))
	converted := must(qat.Convert(again))
	requireConstraints(t, converted.Graph(), prepare.Symmetric)
	assert.True(t, slices.ContainsFunc(converted.Graph().Nodes, func(n *graph.Node) bool { return n.Value != nil && n.Value.Bits == 3 }))
	assert.Greater(t, must(qat.Evaluate(t.Context(), converted, set)).Accuracy(), 0.97)
}

// powersOfTwo is an observer of one's own.
type powersOfTwo struct{ weight bool }

func (powersOfTwo) Needs() observers.Need { return observers.Range }
func (powersOfTwo) Memory() int           { return 0 }

func (p powersOfTwo) Update(_ []float64, b observers.Batch) (lo, hi float32) {
	scale := quant.PowerOfTwo(max(-b.Lo, b.Hi, -b.LastLo*127/128, 1e-6) / 127)
	if p.weight {
		return -127 * scale, 127 * scale
	}
	return -128 * scale, 127 * scale
}

var registered = sync.OnceValue(func() error {
	return observers.Register("powers_of_two", nil, func(s observers.Settings) (observers.Statistic, error) { return powersOfTwo{s.Weight}, nil })
})

// Case 147.
func TestAnObserverOfOnesOwnSetsTheScalesThatShip(t *testing.T) {
	require.NoError(t, registered())
	own := prepare.Config{Weights: prepare.Quantizer{Observer: "powers_of_two"}, Activations: prepare.Quantizer{Observer: "powers_of_two", PerChannel: new(false)}}
	m, set := must(qat.Prepare(wideBars(), qat.Config(own))), barSet(128)
	require.NoError(t, qat.Train(t.Context(), m, set, qat.Epochs(10), qat.Batch(16)))
	requireConstraints(t, must(qat.Convert(m)).Graph(), prepare.PowerOfTwo)
	assert.Greater(t, must(qat.Evaluate(t.Context(), m, set)).Accuracy(), 0.97)
}

func TestConstraintsThatContradictATargetAreRefused(t *testing.T) {
	_, err := qat.Prepare(barModule(), qat.Target("tpu"))
	assert.ErrorContains(t, err, `"onnxruntime"`)
	_, err = qat.Prepare(barModule(), qat.Config(prepare.Config{Symmetric: true, Activations: prepare.Quantizer{PerChannel: new(true)}}))
	assert.ErrorContains(t, err, "per_channel")
	config, err := prepare.ParseConfig("c.yaml", []byte("target: Power_Of_Two\nsymmetric: yes\n"))
	require.NoError(t, err)
	assert.Equal(t, prepare.Config{Target: prepare.PowerOfTwo, Symmetric: true}, config)
}
