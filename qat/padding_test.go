package qat_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/analyze"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/train"
)

// encoder gives features for each position of x. Its mask is 1 where that is not padding.
type encoder struct {
	In, Out   nn.Module
	Attention *nn.Attention
}

func (m *encoder) Forward(x, mask *nn.Value) *nn.Value {
	x = x.Apply(m.In)
	hidden := mask.Sub(nn.Scalar(1)).Mul(nn.Scalar(1e9)).Reshape(0, 1, 1, -1)
	return x.Add(m.Attention.Attend(x, x, x, hidden)).Apply(m.Out)
}

const encoderWidth, realPositions = 8, 6

func newEncoder() *qat.Model {
	module := initialized(&encoder{nn.Linear(encoderWidth, encoderWidth), nn.Linear(encoderWidth, 3), nn.MultiheadAttention(encoderWidth, 2)})
	return must(qat.Trace(module, nn.Input("x", 1, 10, encoderWidth), nn.Input("mask", 1, 10)))
}

// padded gives the same 32 sequences at any length, with padding of a size. Targets are labels, values, or neither.
func padded(length int, size float32, targets string) data.Set {
	const samples = 32
	x, mask := data.Array{Name: "x", Shape: []int{samples, length, encoderWidth}}, data.Array{Name: "mask", Shape: []int{samples, length}}
	y := map[string]data.Array{"labels": {Name: "y", Shape: mask.Shape, Integer: true}, "values": {Name: "y", Shape: []int{samples, length, 3}}}[targets]
	random := rand.New(rand.NewPCG(1, 2))
	for i := range samples * length {
		is := i%length < realPositions-i/length%3
		draw := func(otherwise float32) float32 {
			if is {
				return random.Float32()
			}
			return otherwise
		}
		mask.Floats = append(mask.Floats, float32(math.Ceil(float64(draw(0)))))
		for range encoderWidth {
			x.Floats = append(x.Floats, draw(size))
		}
		for range map[string]int{"labels": 1, "values": 3}[targets] {
			y.Floats = append(y.Floats, float32(int(3*draw(size/3))))
		}
	}
	if targets == "" {
		return must(data.FromArrays([]data.Array{x, mask}, nil))
	}
	return must(data.FromArrays([]data.Array{x, mask}, []data.Array{y}))
}

func TestPaddingCountsInNoLoss(t *testing.T) {
	for _, targets := range []string{"labels", "values", ""} {
		run := func(set data.Set) (losses []float64) {
			student, teacher := newEncoder(), qat.Option{}
			if targets == "" {
				teacher = qat.Distill(newEncoder())
				student.Graph().Find("out.weight").Value.Floats[0] += 0.1
				student.Graph().Find("in.weight").Value.Floats[0] += 0.1
			}
			var result train.Result
			require.NoError(t, qat.Train(t.Context(), student, set, teacher, qat.Epochs(3), qat.Batch(8), qat.Rate(0.003), qat.KeepLast(), qat.History(&result)))
			assert.Less(t, result.End.Loss, result.Start.Loss, targets)
			if targets != "" {
				score := must(qat.Evaluate(t.Context(), student, set)).Outputs[0]
				losses = append(losses, score.CrossEntropy+score.MeanSquaredError)
			}
			return append(append(losses, result.Start.Loss), result.Losses...)
		}
		want := run(padded(realPositions, 0, targets))
		for _, length := range []int{encoderWidth, 11} { // the first is also the number of features
			for i, loss := range run(padded(length, 2, targets)) {
				assert.InEpsilon(t, want[i], loss, 1e-3, "%s at the length %d", targets, length)
			}
		}
	}
}

func TestPaddingCountsInNoVerdict(t *testing.T) {
	float := newEncoder()
	prepared := must(qat.Prepare(float))
	require.NoError(t, qat.Calibrate(t.Context(), prepared, padded(10, 0, "")))
	compared := func(set data.Set) analyze.OutputVerdict {
		return must(analyze.Compare(t.Context(), float.Graph(), prepared.Graph(), set, analyze.CompareOptions{})).Verdict.Outputs[0]
	}
	plain, clipped := compared(padded(realPositions, 0, "")), compared(padded(20, 50, ""))
	assert.Equal(t, analyze.Close, clipped.Grade)
	assert.InDelta(t, float64(plain.Signal), float64(clipped.Signal), 0.1)
}
