package nn_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit"
)

func dense(values []float32, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

func trace(t *testing.T, model any, options ...nn.TraceOption) *graph.Graph {
	t.Helper()
	g, err := nn.Trace(model, options...)
	require.NoError(t, err)
	return g
}

// operations lists the names of the nodes that are no parameters.
func operations(g *graph.Graph) []string {
	var names []string
	for _, n := range g.Nodes {
		if n.Op != graph.Param {
			names = append(names, n.Name)
		}
	}
	return names
}

type stem struct{ Stem *nn.Layer }

type residual struct{ Conv nn.Module }

func (r residual) Forward(x *nn.Value) *nn.Value { return r.Conv.Forward(x).Add(x) }

type kitchenSink struct {
	stem
	BN1     nn.Layer
	SEBlock *residual
	hidden  []nn.Module
	Heads   map[string]*nn.Layer
	Renamed *nn.Sequence `nn:"tail"`
	Alias   *nn.Layer    `nn:"-"`
	Act     *nn.Layer
	Self    *kitchenSink
	Data    []float32
	Test    *testing.T
}

func (k *kitchenSink) Forward(x *nn.Value) *nn.Value {
	x = x.Apply(k.Alias, &k.BN1, k.SEBlock).Apply(k.hidden...)
	return nn.Concat(1, x.Apply(k.Heads["a"]), x.Apply(k.Heads["b"])).Apply(k.Renamed, k.Act)
}

func TestNodesAreNamedByModulePath(t *testing.T) {
	conv := func() *nn.Layer { return nn.Conv1d(2, 2, 1) }
	k := &kitchenSink{
		stem: stem{conv()}, BN1: *nn.BatchNorm1d(2), SEBlock: &residual{conv()},
		hidden:  []nn.Module{conv(), nn.ReLU()},
		Heads:   map[string]*nn.Layer{"a": conv(), "b": conv()},
		Renamed: nn.Sequential(nn.Named("first", residual{nn.Tanh()}), nn.Func((*nn.Value).ReLU)),
		Act:     nn.SiLU(), Test: t,
	}
	k.Self, k.Alias = k, k.Stem
	g := trace(t, k, nn.Input("x", 1, 2, 5))
	assert.Equal(t, []string{
		"x", "stem", "bn1", "se_block.conv", "se_block.add", "hidden.0", "hidden.1", "heads.a", "heads.b", "concat",
		"tail.first.conv", "tail.first.add", "tail.1.relu", "act",
	}, operations(g))
	assert.NotNil(t, g.Find("bn1.running_mean"))
	assert.NotNil(t, g.Find("heads.b.bias"))
}

func TestLinearIsAddMMOfTransposedWeight(t *testing.T) {
	g := trace(t, nn.Linear(3, 2))
	n := g.Outputs[0].Node
	assert.Equal(t, graph.AddMM, n.Op)
	assert.Equal(t, graph.Transpose, n.Inputs[graph.SlotWeight].Op)
	assert.Same(t, g.Find("weight"), n.Inputs[graph.SlotWeight].Inputs[0])
	assert.Same(t, g.Find("bias"), n.Inputs[graph.SlotBias])
	assert.Nil(t, g.Find("x").Dims)
}

func TestFusedLayerIsOneNode(t *testing.T) {
	g := trace(t, nn.Sequential(fused.ConvBnReLU2d(1, 2, 3, nn.Bias(false), nn.Epsilon(0.5), nn.Momentum(0.25))))
	assert.Equal(t, []string{"x", "0"}, operations(g))
	n := g.Find("0")
	assert.Equal(t, "conv_bn_relu", n.Kind())
	assert.Equal(t, []float32{0.5, 0.25}, []float32{n.Epsilon, n.Momentum})
	assert.Nil(t, n.Inputs[graph.SlotBias])
	assert.Equal(t, "0.bn.weight", n.Inputs[graph.SlotGamma].Name)
	assert.True(t, n.Inputs[graph.SlotBeta].Trainable)
	assert.False(t, n.Inputs[graph.SlotMean].Trainable)
}

func TestSharedParametersAreOneNode(t *testing.T) {
	a, b := nn.Conv1d(1, 1, 1), nn.Conv1d(1, 1, 1)
	b.Weight = a.Weight
	g := trace(t, nn.Sequential(a, b, a))
	assert.Equal(t, []string{"x", "0", "1", "0@2"}, operations(g))
	users := g.Users()
	assert.Len(t, users[g.Find("0.weight")], 3)
	assert.Len(t, users[g.Find("0.bias")], 2)
	assert.Len(t, users[g.Find("1.bias")], 1)
}

func TestGraphSharesParametersButNotSettings(t *testing.T) {
	model := nn.Conv1d(1, 2, 1, nn.Stride(2))
	g := trace(t, model)
	g.Find("weight").Value.Floats[1] = 42
	g.Find("conv").Window.Stride[0] = 7
	assert.EqualValues(t, 42, model.Weight.Tensor().Float32s()[1])
	assert.Equal(t, []int{2}, trace(t, model).Find("conv").Window.Stride)
}

type twoByTwo struct{ Left *nn.Layer }

func (m *twoByTwo) Forward(a, b *nn.Value) (sum, left *nn.Value) {
	b.ReLU()
	return a.Add(b), m.Left.Forward(a)
}

type rotated struct{}

func (rotated) Forward(xs ...*nn.Value) []*nn.Value {
	return append(xs[1:], xs[0].ReLU())
}

func TestSeveralInputsAndOutputs(t *testing.T) {
	model := &twoByTwo{nn.Tanh()}
	g := trace(t, model)
	assert.Equal(t, []string{"x0", "x1", "add", "left"}, operations(g))
	assert.Equal(t, []graph.Output{{Name: "y0", Node: g.Find("add")}, {Name: "y1", Node: g.Find("left")}}, g.Outputs)

	g = trace(t, model, nn.Input("left", 1, 3), nn.Input("right", 1, 1), nn.Outputs("sum", "left"))
	assert.Equal(t, []string{"left", "right", "add", "left@2"}, operations(g), "an input keeps its name")
	assert.Equal(t, "left", g.Outputs[1].Name)

	g = trace(t, rotated{}, nn.Input("a"), nn.Input("b"))
	assert.Equal(t, []graph.Output{{Name: "y0", Node: g.Find("b")}, {Name: "y1", Node: g.Find("relu")}}, g.Outputs)
}

type gated struct{ Gate *nn.Parameter }

func (m *gated) Forward(x *nn.Value) *nn.Value {
	return x.Mul(m.Gate.Value().Apply(nn.Sigmoid())).Add(nn.Scalar(1))
}

func TestOwnParametersStayTrainableThroughOperations(t *testing.T) {
	model := &gated{nn.NewParameter(dense([]float32{0, 0}, 1, 2))}
	g := trace(t, model, nn.Input("x", 1, 2))
	assert.Equal(t, []string{"x", "sigmoid", "mul", "add"}, operations(g))
	assert.True(t, g.Find("gate").Trainable)
	assert.False(t, g.Find("constant").Trainable)

	y, err := nn.Run(model, dense([]float32{2, 4}, 1, 2))
	require.NoError(t, err)
	testkit.Close(t, []float32{2, 3}, y[0].Float32s(), 1e-6)
}

func TestReadingWhileTracingFailsTheTrace(t *testing.T) {
	for name, peek := range map[string]func(*nn.Value){
		"numbers":       func(v *nn.Value) { _, _ = v.Tensor() },
		"shape":         func(v *nn.Value) { _, _ = v.Shape() },
		"ignored error": func(v *nn.Value) { shape, _ := v.Shape(); v.Reshape(shape[0], -1) },
	} {
		model := nn.Sequential(nn.ReLU(), nn.Func(func(x *nn.Value) *nn.Value { peek(x); return x }))
		_, err := nn.Trace(model, nn.Input("x", 1, 2))
		assert.ErrorContains(t, err, `the value of "0" cannot be read while tracing`, name)
		_, err = nn.Run(model, dense([]float32{1, 2}, 1, 2))
		assert.NoError(t, err, name)
	}
}

func TestWrongRankSaysWhichShapeItWants(t *testing.T) {
	for i, form := range []string{"(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)"} {
		f := families[i]
		for _, layer := range []*nn.Layer{
			f.conv(1, 1, 1), f.conv(1, 1, 3, nn.Padding(1), nn.PaddingMode(nn.Reflect)), f.transposed(1, 1, 1),
			f.convBnReLU(1, 1, 1), f.norm(1), f.maxPool(1), f.avgPool(1), f.globalAvg(), f.globalMax(),
		} {
			want := "wants an input of shape " + form + ", not [1 1 1 1 1 2]"
			_, err := nn.Trace(layer, nn.Input("x", 1, 1, 1, 1, 1, 2))
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, layer.Forward(nn.FromTensor(dense([]float32{1, 2}, 1, 1, 1, 1, 1, 2))).Err(), want)
		}
	}
}

func TestConstructorMistakesNameTheModule(t *testing.T) {
	without := func(l *nn.Layer) *nn.Layer { l.Weight = nil; return l }
	for message, layer := range map[string]nn.Module{
		"Conv2d: it needs at least one input and one output channel, not 0 and 4": nn.Conv2d(0, 4, 3),
		"Conv1d: 3 input and 4 output channels do not divide into 2 groups":       nn.Conv1d(3, 4, 3, nn.Groups(2)),
		"into 0 groups":                       nn.Conv1d(3, 4, 3, nn.Groups(0)),
		"kernel size [-1 -1] must be between": nn.Conv2d(1, 1, -1),
		"stride [1 2 3] needs 2 entries":      nn.Conv2d(1, 1, 3, nn.Stride(1, 2, 3)),
		"padding [-1] must be between":        nn.Conv1d(1, 1, 3, nn.Padding(-1)),
		"its weight is too large":             nn.Conv3d(1<<20, 1<<20, 3),
		"Linear: its weight is too large":     nn.Linear(1<<30, 1<<30),
		`the padding mode "mirror"`:           nn.Conv1d(1, 1, 3, nn.PaddingMode("mirror")),
		"can only be zeros":                   nn.Conv1d(1, 1, 3, nn.Stride(2), nn.SamePadding(), nn.PaddingMode(nn.Reflect)),
		"it has no option PaddingMode":        nn.ConvTranspose1d(1, 1, 3, nn.PaddingMode(nn.Reflect)),
		"it has no option Epsilon":            fused.ConvReLU1d(1, 1, 3, nn.Epsilon(1)),
		"MaxPool2d: it has no option Groups":  nn.MaxPool2d(2, nn.Groups(2)),
		"an option is empty":                  nn.Linear(1, 1, nn.Option{}),
		"output padding [2] must be smaller":  nn.ConvTranspose1d(1, 1, 3, nn.Stride(2), nn.OutputPadding(2)),
		"a window of 2 with no input":         nn.AvgPool1d(2, nn.Padding(2)),
		"BatchNorm2d: it needs between 1 and": nn.BatchNorm2d(-3),
		"momentum = 2":                        fused.LinearBn(1, 1, nn.Momentum(2)),
		"PReLU: it needs between":             nn.PReLU(0),
		"the rate 1 must be in [0, 1)":        nn.Dropout(1),
		"the slope must be finite":            nn.LeakyReLU(float32(math.NaN())),
		"the fill must be finite":             nn.ConstantPad(float32(math.Inf(-1)), []int{1}, []int{1}),
		"are not in order":                    nn.Clamp(2, 1),
		"at most one -1":                      nn.Reshape(-1, -1),
		"not a permutation":                   nn.Transpose(0, 0),
		"a step is 0":                         nn.Slice(1, 0, 1, 0),
		"before and after each":               nn.Pad(nn.Zeros, []int{1}, nil),
		"the block size 0":                    nn.PixelShuffle(0),
		"either factors or sizes":             nn.Upsample(nn.Nearest),
		"the sampling":                        nn.Resize(9, 2),
		"a layer is nil or empty":             &nn.Layer{},
		"a parameter is nil or empty":         without(nn.Linear(1, 1)),
		`name "1" is given twice`:             nn.Sequential(nn.Named("1", nn.ReLU()), nn.ReLU()),
		`"0" of a sequence is nil`:            nn.Sequential(nil),
	} {
		_, err := nn.Trace(nn.Sequential(nn.ReLU(), nn.Named("bad", layer), nn.ReLU()))
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, `"bad`, message)
		assert.ErrorContains(t, layer.Forward(nn.FromTensor(dense([]float32{1, 2}, 1, 2))).Err(), message)
	}
}

type takesNumbers struct{}

func (takesNumbers) Forward(x float32) float32 { return x }

func TestMistakesInForwardAreErrors(t *testing.T) {
	var leaked *nn.Value
	trace(t, nn.Func(func(x *nn.Value) *nn.Value { leaked = x; return x }))
	loose := nn.Linear(2, 2)
	for message, model := range map[string]any{
		"the model is nil":                  nil,
		"int is not a module":               3,
		"so pass a pointer":                 twoByTwo{},
		"must take and return one or more":  takesNumbers{},
		"a layer is nil or empty":           &twoByTwo{},
		"a parameter is nil or empty":       &gated{},
		"convert it to float32":             &gated{nn.NewParameter(tensor.New(tensor.WithBacking([]int{1, 2})))},
		"trace_test.go":                     residual{},
		"a value is nil or empty":           nn.Func(func(*nn.Value) *nn.Value { return nil }),
		"needs at least one value":          nn.Func(func(*nn.Value) *nn.Value { return nn.Concat(1) }),
		"keep them in fields of the module": nn.Func(loose.Forward),
		"an operand comes from outside":     nn.Func(func(x *nn.Value) *nn.Value { return x.Add(leaked) }),
		`"y" comes from outside`:            nn.Func(func(*nn.Value) *nn.Value { return leaked }),
		"or an nn.Constant": nn.Func(func(x *nn.Value) *nn.Value {
			return nn.FromTensor(dense([]float32{1, 2}, 2)).Add(x)
		}),
	} {
		_, err := nn.Trace(model)
		assert.ErrorContains(t, err, message)
	}
	for message, options := range map[string][]nn.TraceOption{
		"takes 2 inputs, not 1":            {nn.Input("a")},
		`the input "a" is given twice`:     {nn.Input("a"), nn.Input("a")},
		"gives 2 outputs, but 1 are named": {nn.Outputs("y")},
		"has no elements":                  {nn.Input("a", 0), nn.Input("b", 1)},
		"do not broadcast":                 {nn.Input("a", 2), nn.Input("b", 3)},
		"needs a name":                     {nn.Input(""), nn.Input("b")},
	} {
		_, err := nn.Trace(&twoByTwo{nn.ReLU()}, options...)
		assert.ErrorContains(t, err, message)
	}
}
