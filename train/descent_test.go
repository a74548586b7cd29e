package train_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

type descentReference struct {
	Losses map[string]struct {
		Loss     float64
		Gradient []float32
	}
	Optimizers map[string][]float32
	Schedules  map[string][]float64
}

func readDescent(t *testing.T) (r descentReference) {
	readJSON(t, "descent.json", &r)
	return r
}

func absoluteError(output, target *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgonia.Mean(gorgonia.Must(gorgonia.Abs(gorgonia.Must(gorgonia.Sub(output, target)))))
}

func then(g *graph.Graph, op graph.Op, attrs graph.Attrs, operands ...*graph.Node) *graph.Graph {
	g.Outputs[0].Node = g.Add(&graph.Node{Name: string(op), Op: op, Attrs: attrs, Inputs: append([]*graph.Node{g.Outputs[0].Node}, operands...)})
	return g
}

func TestLossesMatchPyTorch(t *testing.T) {
	shape := []int{2, 3, 2}
	logits := func() *graph.Graph { return bare(wave(shape, 0, 4), shape...) }
	softmax := func(g *graph.Graph) *graph.Graph { return then(g, graph.Softmax, graph.Attrs{Axis: 1}) }
	huge := logits()
	then(huge, graph.Mul, graph.Attrs{}, param(huge, "gain", []float32{100}, 1))
	labels, weights := train.Only(dense([]int{2, 0, train.Unlabeled, 1}, 2, 2)), wave(shape, 1, 1)
	for i, w := range weights {
		weights[i] = max(w, -w)
	}
	odds, with := train.Only(dense(weights, shape...)), func(loss train.Loss) train.Options { return train.Options{Loss: loss} }
	// The teacher is a model of its input, which the student ignores.
	teacher := func() *graph.Graph {
		g := &graph.Graph{Stage: graph.Float}
		g.Outputs = []graph.Output{{Name: "y", Node: g.Add(&graph.Node{Name: "x", Op: graph.Input})}}
		return g
	}
	taught := func(g *graph.Graph) train.Options {
		return train.Options{Loss: train.CrossEntropy(), Distillation: train.Distillation{Teacher: g, Temperature: 3}}
	}
	for name, c := range map[string]struct {
		reference string
		model     *graph.Graph
		options   train.Options
		targets   train.Tensors
	}{
		"labels":                {"labels", logits(), train.Options{}, labels},
		"labels after softmax":  {"labels", softmax(logits()), train.Options{}, labels},
		"huge logits":           {"huge logits", huge, train.Options{}, labels},
		"probabilities":         {"probabilities", logits(), train.Options{Loss: train.CrossEntropy()}, train.Only(dense(weights, shape...))},
		"teacher":               {"teacher", logits(), taught(teacher()), nil},
		"teacher after softmax": {"teacher", logits(), taught(softmax(teacher())), nil},
		"absolute":              {"absolute", logits(), with(train.MeanAbsoluteError()), train.Only(waveTensor(1, shape...))},
		"shaped labels":         {"shaped labels", logits(), with(train.Loss{}.Weighted(0.5, 1, 3).Smoothed(0.2)), labels},
		"shaped probabilities":  {"shaped probabilities", logits(), with(train.CrossEntropy().Weighted(0.5, 1, 3).Smoothed(0.2)), odds},
		"binary":                {"binary", logits(), with(train.BinaryCrossEntropy()), odds},
		"binary after sigmoid":  {"binary sigmoid", then(logits(), graph.Sigmoid, graph.Attrs{}), with(train.BinaryCrossEntropy()), odds},
		"shaped binary":         {"shaped binary", logits(), with(train.BinaryCrossEntropy().Weighted(0.5, 1, 3).Smoothed(0.2)), odds},
		"binary labels":         {"binary labels", logits(), with(train.BinaryCrossEntropy()), labels},
		"several labels":        {"binary labels", logits(), train.Options{}, train.Only(dense([]int{0, 1, 0, 0, 1, 0, -100, 0, -100, 1, -100, 0}, shape...))},
		"dice":                  {"dice", logits(), with(train.Dice()), labels},
		"dice after softmax":    {"dice", softmax(logits()), with(train.Dice()), labels},
		"dice of sigmoids":      {"dice sigmoid", logits(), with(train.Dice()), odds},
		"sum":                   {"sum", logits(), with(train.Loss{}.Plus(train.Dice().Times(2)).Weighted(0.5, 1, 3)), labels},
		"custom":                {"absolute", logits(), train.Options{Loss: train.Custom(absoluteError)}, train.Only(waveTensor(1, shape...))},
	} {
		t.Run(name, func(t *testing.T) {
			c.model.Add(&graph.Node{Name: "x", Op: graph.Input})
			want, tr := readDescent(t).Losses[c.reference], trainer(c.model, c.options)
			for batches := range 2 { // the second run meets what the first left behind
				require.InEpsilon(t, want.Loss, must(tr.Backward(train.Only(waveTensor(1, shape...)), c.targets)), 1e-5)
				gradient := must(tr.Gradient("w")).Float32s()
				for i := range gradient {
					gradient[i] /= float32(batches + 1)
				}
				requireClose(t, want.Gradient, gradient, 2e-5, "gradient")
			}
		})
	}

	t.Run("labels and teacher", func(t *testing.T) {
		g, options, want := logits(), taught(teacher()), readDescent(t).Losses
		g.Add(&graph.Node{Name: "x", Op: graph.Input})
		options.Distillation.Share = 0.25
		loss := must(trainer(g, options).Backward(train.Only(waveTensor(1, shape...)), labels))
		require.InEpsilon(t, 0.75*want["labels"].Loss+0.25*want["teacher"].Loss, loss, 1e-5)
	})
}

func TestCustomLossMayReshapeAndReuseItsOutput(t *testing.T) {
	loss := train.Custom(func(output, target *gorgonia.Node) (*gorgonia.Node, error) {
		flat := func(n *gorgonia.Node) *gorgonia.Node { return gorgonia.Must(gorgonia.Reshape(n, tensor.Shape{4})) }
		return gorgonia.Sum(gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Add(flat(output), flat(target))))))
	})
	tr, target := trainer(bare([]float32{1, 2, 3, 4}, 2, 2), train.Options{Loss: loss}), dense([]float32{1, 1, 1, 1}, 2, 2)
	require.InDelta(t, 4+9+16+25, must(tr.Backward(nil, train.Only(target))), 0)
	require.Equal(t, []float32{4, 6, 8, 10}, must(tr.Gradient("w")).Float32s())
	require.Equal(t, []float32{1, 2, 3, 4}, tr.Outputs().Only().Float32s())
	require.Equal(t, []float32{1, 1, 1, 1}, target.Float32s())
}

func withDecay(o train.Optimizer) train.Optimizer {
	o.WeightDecay = 0.05
	return o
}

func TestOptimizersMatchPyTorch(t *testing.T) {
	for name, options := range map[string]train.Options{
		"sgd": {Optimizer: withDecay(train.SGD(0.9))}, "adam": {Optimizer: withDecay(train.Adam())},
		"adamw": {Optimizer: train.AdamW(0.05)}, "clipped": {Optimizer: train.SGD(0), ClipNorm: 0.4},
	} {
		options.Rate = 0.1
		w := wave([]int{19}, 0, 1)
		tr := trainer(bare(w, 1, 19), options)
		for step := range 6 {
			must(tr.Step(nil, train.Only(waveTensor(1+step, 1, 19))))
		}
		requireClose(t, readDescent(t).Optimizers[name], w, 1e-5, name)
	}
}

func TestSolverServesAGorgoniaGraph(t *testing.T) {
	g := gorgonia.NewGraph()
	w := gorgonia.NodeFromAny(g, waveTensor(0, 19), gorgonia.WithName("w"))
	target := gorgonia.NewVector(g, tensor.Float32, gorgonia.WithShape(19), gorgonia.WithName("target"))
	must(gorgonia.Grad(must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(w, target)))))), w))
	machine, solver := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(w)), must(train.AdamW(0.05).Solver(0.1))
	for step := range 6 {
		require.NoError(t, gorgonia.Let(target, waveTensor(1+step, 19)))
		machine.Reset()
		require.NoError(t, machine.RunAll())
		require.NoError(t, solver.Step([]gorgonia.ValueGrad{w}))
	}
	requireClose(t, readDescent(t).Optimizers["adamw"], w.Value().Data().([]float32), 1e-5, "weights")
	require.ErrorContains(t, solver.Step(nil), "1 parameters, not 0")
}

func TestSchedulesMatchPyTorch(t *testing.T) {
	for name, schedule := range map[string]train.Schedule{"cosine": train.Cosine(), "step": train.StepDecay(2, 0.3)} {
		var rates []float64
		loop := train.Loop{Epochs: 5, Batch: 4, Schedule: schedule, Progress: func(p train.Progress) { rates = append(rates, p.Rate/0.01) }}
		must(trainer(floatBars(), train.Options{Rate: 0.01}).Run(t.Context(), barSet(9, 0), loop))
		testkit.Close(t, readDescent(t).Schedules[name], rates, 1e-12, name)
	}
}

func TestWarmupRisesAndThenFollowsItsSchedule(t *testing.T) {
	var rates []float64
	for step := range 6 {
		rates = append(rates, train.Warmup(0.5, train.Cosine())(train.Clock{Step: step, Steps: 6}))
	}
	testkit.Close(t, []float64{0.25, 0.5, 0.75, 1, 0.75, 0.25}, rates, 1e-12)
}

func TestLearnedScaleMovesByAShareOfItself(t *testing.T) {
	// The value lies far above the range, so a lower target asks for a smaller scale.
	g := bare([]float32{1}, 1, 1)
	g.Stage = graph.Prepared
	scale := &graph.Observer{Kind: "learned", Bits: 4, Scales: []float32{0.001}}
	then(g, graph.Observe, graph.Attrs{}).Outputs[0].Node.Observer = scale
	tr, target := trainer(g, train.Options{ScaleRate: 0.01}), train.Only(dense([]float32{-1}, 1, 1))
	must(tr.Step(nil, target))
	require.InEpsilon(t, 0.001*math.Exp(-0.01), scale.Scales[0], 1e-5)

	tr.SetRate(1e6)
	must(tr.Step(nil, target))
	require.Positive(t, scale.Scales[0])

	scale.Scales[0] = 0.5
	require.NoError(t, tr.Freeze())
	must(tr.Step(nil, target))
	require.Equal(t, []float32{0.5}, scale.Scales, "momentum must not move a frozen scale")
}
