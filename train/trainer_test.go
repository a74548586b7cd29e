package train_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

func barBatch(count int, seed uint64) (inputs, targets train.Tensors) {
	x, y := bars(count, seed)
	return train.Only(x), train.Only(y)
}

func TestEvaluationChangesNoState(t *testing.T) {
	tr := trainer(preparedBars(8), train.Options{})
	must(tr.Step(barBatch(4, 0)))
	before := state(tr)
	x, y := bars(4, 1)
	must(x.MulScalar(float32(100), true, tensor.UseUnsafe()))
	must(tr.Forward(train.Only(x)))
	must(tr.Evaluate(t.Context(), must(data.FromTensors(x, y)), 3))
	require.Equal(t, before, state(tr))
	must(tr.Backward(train.Only(x), train.Only(y)))
	require.NotEqual(t, before, state(tr), "a training pass does move observers")
}

func TestSamplesDoNotDependOnTheirBatch(t *testing.T) {
	tr := trainer(preparedBars(8), train.Options{})
	must(tr.Step(barBatch(4, 0)))
	x, _ := bars(12, 1)
	whole := must(tr.Forward(train.Only(x))).Only().Float32s()
	for _, batch := range []int{1, 3, 2, 4, 5, 6, 7, 8, 9, 10, 11, 1} { // more shapes than a trainer remembers
		part := dense(x.Float32s()[(12-batch)*36:], batch, 1, 6, 6)
		require.Equal(t, whole[(12-batch)*3:], must(tr.Forward(train.Only(part))).Only().Float32s())
	}
}

const childVariable = "QAT_TEST_CHECKPOINT"

// inNewProcess gives the command that runs the calling test again, with path in childVariable.
func inNewProcess(t *testing.T, path string) *exec.Cmd {
	if runtime.GOOS == "js" || runtime.GOOS == "wasip1" {
		t.Skip("there are no processes here")
	}
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"="+path)
	return child
}

func TestCheckpointGoesOnInANewProcess(t *testing.T) {
	options := train.Options{Seed: 5, Threads: 2}
	// finish saves the model as it is, its outputs, and all of the trainer after one more step.
	finish := func(tr *train.Trainer, stem string) {
		inputs, targets := barBatch(4, 2)
		require.NoError(t, os.WriteFile(stem+".model", state(tr), 0o600))
		require.NoError(t, data.WriteArrays(stem+".outputs", must(data.FromTensor("y", must(tr.Forward(inputs)).Only()))))
		must(tr.Step(inputs, targets))
		require.NoError(t, tr.Save(stem+".next"))
	}
	if path := os.Getenv(childVariable); path != "" {
		finish(must(train.Load(path, options)), path)
		return
	}
	g := floatBars()
	for i, weights := 0, g.Find("0.weight").Value.Floats; i < len(weights); i++ {
		weights[i] *= []float32{0.1, 1, 10, 1}[i/9]
	}
	tr := trainer(must(prepare.Graph(g, prepare.Config{})), options)
	must(tr.Step(barBatch(4, 0)))
	must(tr.Step(barBatch(4, 1)))
	require.NoError(t, tr.Freeze())
	here, there := filepath.Join(t.TempDir(), "here"), filepath.Join(t.TempDir(), "there")
	require.NoError(t, tr.Save(there))
	finish(tr, here)
	output, err := inNewProcess(t, there).CombinedOutput()
	require.NoError(t, err, string(output))
	for _, part := range []string{".model", ".outputs", ".next"} {
		require.Equal(t, must(os.ReadFile(here+part)), must(os.ReadFile(there+part)), part)
	}
	_, err = train.Load(there, train.Options{Optimizer: train.SGD(0)})
	require.ErrorContains(t, err, "2 steps of adam, and cannot go on with sgd")
}

func TestEqualParametersTrainApart(t *testing.T) {
	g := must(nn.Trace(nn.Sequential(nn.BatchNorm1d(3), nn.Tanh(), nn.BatchNorm1d(3))))
	first, second := g.Find("0.weight").Value.Floats, g.Find("2.weight").Value.Floats
	require.Equal(t, first, second)
	must(trainer(g, train.Options{Optimizer: train.SGD(0)}).Step(train.Only(waveTensor(0, 5, 3)), train.Only(waveTensor(1, 5, 3))))
	require.NotEqual(t, first, second)
	require.NotContains(t, slices.Concat(first, second), float32(1))
}

// PyTorch's exporter stores the equal γ of an untrained network once.
func TestEqualImportedParametersTrainApart(t *testing.T) {
	zoo := testkit.Setting(t, "QAT_ZOO")
	g := must(onnx.Load(filepath.Join(zoo, "resnet18.onnx"), onnx.FreeSizes()))
	distinct := func() (norms, values int) {
		seen := map[string]bool{}
		for _, n := range g.Nodes {
			if n.Normalizes() {
				norms, seen[fmt.Sprint(n.Inputs[graph.SlotGamma].Value.Floats)] = norms+1, true
			}
		}
		return norms, len(seen)
	}
	norms, before := distinct()
	require.Less(t, before, norms)
	must(trainer(g, train.Options{}).Step(train.Only(waveTensor(0, 2, 3, 64, 64)), train.Only(dense([]int{0, 1}, 2))))
	_, after := distinct()
	require.Equal(t, norms, after)
}

func TestModulesSeeTheTrainedWeights(t *testing.T) {
	module := barModule()
	tr := trainer(must(nn.Trace(module)), train.Options{Rate: 0.05})
	must(tr.Run(t.Context(), barSet(16, 0), train.Loop{Batch: 8}))
	x, _ := bars(2, 1)
	requireClose(t, must(tr.Forward(train.Only(x))).Only().Float32s(), must(nn.Run(module, x))[0].Float32s(), 1e-5, "logits")
	require.Equal(t, []int{1, 1, 6, 6}, tr.Graph().Inputs()[0].Dims)
}

func TestAccumulatedBatchesEqualOneLargeBatch(t *testing.T) {
	model := func() *train.Trainer {
		m := nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(32, 3))
		return trainer(must(nn.Trace(m)), train.Options{Optimizer: train.SGD(0.9), Rate: 0.1})
	}
	whole := model()
	parts := trainer(whole.Graph().Clone(), train.Options{Optimizer: train.SGD(0.9), Rate: 0.1})
	want := must(whole.Run(t.Context(), barSet(24, 0), train.Loop{Batch: 12}))
	got := must(parts.Run(t.Context(), barSet(24, 0), train.Loop{Batch: 4, Accumulate: 3}))
	require.Equal(t, 2, got.Steps)
	testkit.Close(t, want.Losses, got.Losses, 1e-6)
	requireClose(t, whole.Graph().Find("0.weight").Value.Floats, parts.Graph().Find("0.weight").Value.Floats, 1e-5, "weights")
}

// twoWays is a model of the inputs a and b, whose outputs class and size share a layer.
func twoWays() *graph.Graph {
	m := nn.KeyedSequential(
		nn.Keyed(nn.Linear(2, 3), nn.Keys{"a"}, nn.Keys{"class"}),
		nn.Keyed(&join{nn.Linear(4, 1)}, nn.Keys{"class", "b"}, nn.Keys{"size"}),
	)
	return must(nn.Trace(must(m, nn.Initialize(m, 1))))
}

type join struct{ Head nn.Module }

func (j *join) Forward(a, b *nn.Value) *nn.Value { return j.Head.Forward(nn.Concat(1, a, b)) }

func TestEachOutputHasItsOwnLoss(t *testing.T) {
	inputs := train.Tensors{"a": waveTensor(0, 4, 2), "b": waveTensor(1, 4, 1)}
	class, size := dense([]int{0, 2, 1, 1}, 4), waveTensor(2, 4)
	both := train.Tensors{"class": class, "size": size}
	loss := func(losses map[string]train.Loss, targets train.Tensors) float64 {
		return must(trainer(twoWays(), train.Options{Losses: losses}).Backward(inputs, targets))
	}
	ofClass, ofSize := loss(nil, train.Tensors{"class": class}), loss(nil, train.Tensors{"size": size})
	require.InEpsilon(t, ofClass+3*ofSize, loss(map[string]train.Loss{"size": train.MeanSquaredError().Times(3)}, both), 1e-9)
	require.InEpsilon(t, ofSize, loss(map[string]train.Loss{"class": train.Loss{}.Times(0)}, both), 1e-9)
	requireFiniteDifferences(t, twoWays(), inputs, both)

	tr := trainer(twoWays(), train.Options{Losses: map[string]train.Loss{"size": train.MeanSquaredError()}})
	_, err := tr.Step(inputs, train.Tensors{"class": class})
	require.ErrorContains(t, err, `output "size": it has a loss but no target`)
	_, err = tr.Step(train.Tensors{"a": inputs["a"]}, both)
	require.ErrorContains(t, err, `"b"`)
}

func TestBadOptionsAreRefused(t *testing.T) {
	for message, options := range map[string]train.Options{
		`there is a loss for "nope"`:          {Losses: map[string]train.Loss{"nope": {}}},
		"the learning rate must be finite":    {Rate: math.NaN()},
		"the clipping norm must be finite":    {ClipNorm: -1},
		"the weight of the loss must be":      {Loss: train.CrossEntropy().Times(-1)},
		`the optimizer "lion" is not one of`:  {Optimizer: train.Optimizer{Kind: "lion"}},
		"the momentum 1 and":                  {Optimizer: train.SGD(1)},
		"distillation needs a teacher":        {Distillation: train.Distillation{Share: 1}},
		"both models need the same inputs":    {Distillation: train.Distillation{Teacher: twoWays()}},
		"the teacher's share must be between": {Distillation: train.Distillation{Teacher: floatBars(), Share: 2}},
	} {
		_, err := train.New(floatBars(), options)
		require.ErrorContains(t, err, message)
	}
	_, err := train.New(must(convert.Graph(floatBars(), convert.Options{})), train.Options{})
	require.ErrorContains(t, err, "a converted model cannot be trained")
}

func TestBadStepsAreRefusedAndMoveNothing(t *testing.T) {
	x, y := barBatch(2, 0)
	spoiled, _ := barBatch(2, 0)
	spoiled.Only().Float32s()[7] = float32(math.NaN())
	for message, c := range map[string]struct {
		loss            train.Loss
		inputs, targets train.Tensors
	}{
		"the label 3 is not one of the 3 classes":     {inputs: x, targets: train.Only(dense([]int{0, 3}, 2))},
		"needs integer labels of shape [2]":           {inputs: x, targets: train.Only(dense([]int{0, 1, 2}, 3))},
		"needs a target of the output's shape [2 3]":  {inputs: x, targets: train.Only(waveTensor(0, 2))},
		"give labels, or a teacher":                   {inputs: x},
		`but was given tensors for ["labels"]`:        {inputs: x, targets: train.Tensors{"labels": y.Only()}},
		"channels-last":                               {inputs: train.Only(waveTensor(0, 2, 6, 6, 1)), targets: y},
		"it is nil":                                   {inputs: train.Only(nil), targets: y},
		"(input)":                                     {inputs: spoiled, targets: y},
		"a custom loss must give a float32 scalar":    {train.Custom(func(o, _ *gorgonia.Node) (*gorgonia.Node, error) { return o, nil }), x, y},
		"the custom loss has no gradient for the out": {train.Custom(func(_, t *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Sum(t) }), x, y},
		"panic: oh":                                   {train.Custom(func(_, _ *gorgonia.Node) (*gorgonia.Node, error) { panic("oh") }), x, y},
	} {
		tr := trainer(floatBars(), train.Options{Loss: c.loss})
		_, err := tr.Step(c.inputs, c.targets)
		require.ErrorContains(t, err, message)
		require.ErrorContains(t, tr.Update(), "call Backward first")
		require.Equal(t, floatBars().Find("0.weight").Value, tr.Graph().Find("0.weight").Value)
	}
	require.ErrorContains(t, trainer(preparedBars(8), train.Options{}).Freeze(), "calibrate or take a step first")
	fixed := barModule()
	require.NoError(t, nn.Freeze(fixed))
	_, err := trainer(must(nn.Trace(fixed)), train.Options{}).Step(x, y)
	require.ErrorContains(t, err, "no trainable parameter")
}

func TestAGradientThatIsNotFiniteMovesNothing(t *testing.T) {
	root := train.Custom(func(output, _ *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.Sum(gorgonia.Must(gorgonia.Sqrt(output)))
	})
	w := []float32{0, 1, 4, 9}
	_, err := trainer(bare(w, 2, 2), train.Options{Loss: root}).Step(nil, train.Only(waveTensor(0, 2, 2)))
	require.ErrorIs(t, err, train.ErrNotFinite)
	require.ErrorContains(t, err, `step 1: node "w" (param): in its gradient`)
	require.Equal(t, []float32{0, 1, 4, 9}, w)
}

func TestWarmStepsAllocateNextToNothing(t *testing.T) {
	// What gorgonia's machine allocates for each instruction is all that may remain. One activation
	// of this batch alone takes 147 kB.
	const steps, limit = 20, 8 << 10
	for _, g := range []*graph.Graph{floatBars(), preparedBars(4)} {
		var before, after runtime.MemStats
		var bytes []uint64
		loop := train.Loop{
			Batch: 256, Epochs: 3 * steps, Freezing: &train.Freezing{Norms: 1, Observers: 1}, Augmentation: train.Augmentation{Crop: 1},
			Progress: func(train.Progress) {
				runtime.ReadMemStats(&after)
				bytes, before = append(bytes, after.TotalAlloc-before.TotalAlloc), after
			},
		}
		must(trainer(g, train.Options{}).Run(t.Context(), barSet(256, 0), loop))
		// On a busy machine a thread may get its first task, and so its scratch memory, at any step.
		slices.Sort(bytes)
		require.Less(t, bytes[len(bytes)*9/10], uint64(limit), g.Stage)
	}
}

func TestATeacherThatQuantizesItsProbabilitiesTeachesItsEqualNothing(t *testing.T) {
	student := must(nn.Trace(nn.Sequential(barModule(), nn.Softmax(1))))
	teacher := must(convert.Graph(student, convert.Options{}))
	codes := teacher.Add(&graph.Node{
		Name: "codes", Op: graph.Quantize, Inputs: []*graph.Node{teacher.Outputs[0].Node}, Codes: &quant.Params{Scale: 1.0 / 255, Hi: 255},
	})
	teacher.Outputs[0].Node = teacher.Add(&graph.Node{Name: "probabilities", Op: graph.Dequantize, Inputs: []*graph.Node{codes}})
	x, _ := bars(16, 1)
	tr := trainer(student, train.Options{Loss: train.CrossEntropy(), Distillation: train.Distillation{Teacher: teacher}})
	require.InDelta(t, 0, must(tr.Evaluate(t.Context(), must(data.FromTensors(x, nil)), 16)).Loss, 1e-4)
}
