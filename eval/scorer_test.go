package eval_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine/scores"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit"
)

// randomArray holds integers from lo to hi, so that scores often tie.
func randomArray(random *rand.Rand, lo, hi int, shape ...int) data.Array {
	a := data.Array{Shape: shape}
	for range graph.Elements(shape) {
		a.Floats = append(a.Floats, float32(lo+random.IntN(hi-lo+1)))
	}
	return a
}

// randomLabels leaves some positions unlabelled.
func randomLabels(random *rand.Rand, classes int, shape ...int) data.Array {
	a := randomArray(random, -1, classes-1, shape...)
	for i, label := range a.Floats {
		if label < 0 {
			a.Floats[i] = scores.Unlabeled
		}
	}
	return a
}

// scored gives a scorer the samples in two uneven batches.
func scored(t *testing.T, s eval.Scorer, output, target data.Array) *eval.Scorer {
	part := func(a data.Array, from, to int) data.Array {
		size := len(a.Floats) / a.Shape[0]
		return data.Array{Shape: append([]int{to - from}, a.Shape[1:]...), Floats: a.Floats[from*size : to*size]}
	}
	for _, batch := range [][2]int{{0, 1}, {1, output.Shape[0]}} {
		y, target := part(output, batch[0], batch[1]), part(target, batch[0], batch[1])
		require.NoError(t, eval.Check(y, target))
		s.Add(y, target)
	}
	return &s
}

func TestClassMetricsMatchPlainLoops(t *testing.T) {
	const samples, classes = 40, 7
	for name, c := range map[string]struct {
		output, labels []int
		index          func(sample, pixel, class int) int
	}{
		"classifier":    {[]int{samples, classes}, []int{samples}, func(n, _, c int) int { return n*classes + c }},
		"mask":          {[]int{samples, classes, 2, 3}, []int{samples, 2, 3}, func(n, p, c int) int { return (n*classes+c)*6 + p }},
		"channels-last": {[]int{samples, 2, 3, classes}, []int{samples, 2, 3}, func(n, p, c int) int { return (n*6+p)*classes + c }},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			output, target := randomArray(random, -2, 2, c.output...), randomLabels(random, classes, c.labels...)
			var confusion [classes][classes]int
			var labels, correct, top5, entropy, confidence, likelihood float64
			var accuracies []float64
			for n, pixels := 0, len(target.Floats)/samples; n < samples; n++ {
				labelsBefore, correctBefore := labels, correct
				for p := range pixels {
					label := int(target.Floats[n*pixels+p])
					if label < 0 {
						continue
					}
					exp := func(class int) float64 { return math.Exp(float64(output.Floats[c.index(n, p, class)])) }
					order, sum := eval.Indices(classes), 0.0
					slices.SortStableFunc(order, func(a, b int) int { return int(100 * (exp(b) - exp(a))) })
					for class := range classes {
						sum += exp(class)
					}
					confusion[label][order[0]]++
					if labels++; label == order[0] {
						correct++
					}
					if slices.Contains(order[:5], label) {
						top5++
					}
					entropy, likelihood, confidence = entropy-math.Log(exp(label)/sum), likelihood+exp(label)/sum, confidence+exp(order[0])/sum
				}
				if labels > labelsBefore {
					accuracies = append(accuracies, (correct-correctBefore)/(labels-labelsBefore))
				}
			}

			s := scored(t, eval.Scorer{}, output, target)
			score, detail := s.Result()
			testkit.Close(t, []float64{labels, correct / labels, top5 / labels, entropy / labels, confidence, likelihood},
				[]float64{float64(score.Labels), score.Accuracy, score.Top5, score.CrossEntropy, s.Confidence, s.Likelihood}, 1e-12)
			assert.Equal(t, accuracies, s.SampleAccuracies)
			assert.Equal(t, s.Counts, scored(t, eval.Scorer{CountsOnly: true}, output, target).Counts)
			var meanF1, meanIoU float64
			for class, row := range confusion {
				var missed, extra float64
				for other := range classes {
					if other != class {
						missed, extra = missed+float64(row[other]), extra+float64(confusion[other][class])
					}
				}
				hits, got := float64(row[class]), detail.Classes[class]
				assert.Equal(t, row[:], detail.Confusion[class])
				testkit.Close(t, []float64{hits / max(hits+extra, 1), hits / max(hits+missed, 1)}, []float64{got.Precision, got.Recall}, 1e-12)
				meanF1, meanIoU = meanF1+2*hits/(2*hits+missed+extra)/classes, meanIoU+hits/(hits+missed+extra)/classes
			}
			assert.InDelta(t, meanF1, *detail.MeanF1, 1e-12)
			if name == "classifier" {
				assert.Nil(t, detail.MeanIoU)
			} else {
				assert.InDelta(t, meanIoU, *detail.MeanIoU, 1e-12)
			}
		})
	}
}

func TestBinaryMetricsMatchPlainLoops(t *testing.T) {
	for _, shape := range [][]int{{40, 1}, {40, 1, 2, 3}, {40, 3}, {40, 3, 2, 3}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 4))
			output, target := randomArray(random, -2, 2, shape...), randomLabels(random, 2, shape...)
			confusion := make([][2][2]int, shape[1])
			var labels, correct, entropy, squares float64
			for i, label := range target.Floats {
				if label < 0 {
					continue
				}
				logit, answer := float64(output.Floats[i]), 0
				if logit > 0 {
					answer = 1
				}
				confusion[i/graph.Elements(shape[2:])%shape[1]][int(label)][answer]++
				if labels++; answer == int(label) {
					correct++
				}
				entropy, squares = entropy+math.Log1p(math.Exp(logit))-float64(label)*logit, squares+math.Pow(logit-float64(label), 2)
			}

			score, detail := scored(t, eval.Scorer{Binary: true}, output, target).Result()
			testkit.Close(t, []float64{labels, correct / labels, entropy / labels, squares / labels},
				[]float64{float64(score.Labels), score.Accuracy, score.CrossEntropy, score.MeanSquaredError}, 1e-12)
			assert.Equal(t, len(shape) > 2, detail.MeanIoU != nil)
			if shape[1] == 1 {
				assert.Equal(t, [][]int{confusion[0][0][:], confusion[0][1][:]}, detail.Confusion)
				return
			}
			assert.Nil(t, detail.Confusion)
			for class, c := range confusion {
				got := detail.Classes[class]
				assert.Equal(t, []int{c[1][0] + c[1][1], c[0][1] + c[1][1], c[1][1]}, []int{got.Labels, got.Predicted, got.Correct})
			}
		})
	}
}

func TestRegressionMetricsMatchPlainLoops(t *testing.T) {
	const samples, size = 5, 12
	random := rand.New(rand.NewPCG(5, 6))
	output, target := randomArray(random, 0, 9, samples, 3, 2, 2), randomArray(random, 0, 9, samples, 3, 2, 2)
	var squared, absolute, psnr float64
	for n := range samples {
		var own float64
		for i := n * size; i < (n+1)*size; i++ {
			d := float64(output.Floats[i] - target.Floats[i])
			own, absolute = own+d*d/size, absolute+math.Abs(d)/(samples*size)
		}
		squared, psnr = squared+own/samples, psnr+10*math.Log10(255*255/own)/samples
	}
	// Some targets are 0 or 1, but not all, so none is a label.
	score, detail := scored(t, eval.Scorer{Binary: true, Target: data.Field{Integer: true}}, output, target).Result()
	require.Zero(t, score.Labels)
	testkit.Close(t, []float64{squared, absolute, psnr}, []float64{score.MeanSquaredError, *detail.MeanAbsoluteError, *detail.PSNR}, 1e-12)
}

func TestAddSkipsWhatCheckRefuses(t *testing.T) {
	output := data.Array{Shape: []int{2, 3}, Floats: []float32{1, 0, 0, 1, 0, 0}}
	for complaint, c := range map[string]struct {
		target data.Array
		labels int
	}{
		"label 3 is not":  {data.Array{Shape: []int{2}, Floats: []float32{0, 3}}, 1},
		"label -1 is not": {data.Array{Shape: []int{2}, Floats: []float32{-1, 0}}, 1},
		"holds neither":   {data.Array{Shape: []int{2, 2}, Floats: make([]float32, 4)}, 0},
	} {
		var s eval.Scorer
		s.Add(output, c.target)
		assert.Equal(t, c.labels, s.Total.Labels, complaint)
		assert.ErrorContains(t, eval.Check(output, c.target), complaint)
	}
}
