package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
)

// scale multiplies the entry in by a factor, into the entry out.
func scale(factor float32, in, out string) *nn.KeyedModule {
	l := nn.Linear(1, 1, nn.Bias(false))
	l.Weight.Tensor().Float32s()[0] = factor
	return nn.Keyed(l, nn.Keys{in}, nn.Keys{out})
}

func column(value float32) any { return dense([]float32{value, -value}, 2, 1) }

func firsts(d nn.Dict) map[string]float32 {
	values := map[string]float32{}
	for key, t := range d.Flatten() {
		values[key] = t.Float32s()[0]
	}
	return values
}

func outputs(g *graph.Graph) [][2]string {
	var pairs [][2]string
	for _, out := range g.Outputs {
		pairs = append(pairs, [2]string{out.Name, out.Node.Name})
	}
	return pairs
}

func pipeline() *nn.KeyedModule {
	return nn.KeyedSequential(
		scale(2, "obs.a", "h"),
		nn.KeyedSequential(
			nn.Keyed(&twoByTwo{nn.Tanh()}, nn.Keys{"h", "b"}, nn.Keys{"out.sum", nn.Discard}),
			scale(10, "obs.a", "h"),
		).Named("inner"),
		scale(3, "h", "b"),
	)
}

func TestKeyedModelTracesToOneFlatGraph(t *testing.T) {
	m := pipeline()
	assert.Equal(t, nn.Keys{"obs.a", "b"}, m.InKeys())
	assert.Equal(t, nn.Keys{"h", "out.sum", "b"}, m.OutKeys())

	g := trace(t, m, nn.Input("b", 4, 1))
	assert.Equal(t, []string{
		"obs.a", "b", "0.transpose", "0", "inner.0.add", "inner.1.transpose", "inner.1", "2.transpose", "2",
	}, operations(g))
	assert.Equal(t, [][2]string{{"h", "inner.1"}, {"out.sum", "inner.0.add"}, {"b", "2"}}, outputs(g))
	assert.Equal(t, []*graph.Node{g.Find("0"), g.Find("b")}, g.Find("inner.0.add").Inputs)
	assert.Same(t, g.Find("inner.1"), g.Find("2").Inputs[0])
	assert.Len(t, g.Users()[g.Find("obs.a")], 2)
	assert.Equal(t, []int{4, 1}, g.Find("b").Dims)
	assert.Equal(t, map[string][]float32{"0.weight": {2}, "inner.1.weight": {10}, "2.weight": {3}}, numbers(t, m))
	assert.NotNil(t, g.Find("inner.1.weight"))
}

func TestKeyedResultsGoToTheSameDictionaryOrAnother(t *testing.T) {
	src, dst := nn.Dict{"obs": nn.Dict{"a": column(1)}, "b": column(5)}, nn.Dict{}
	require.NoError(t, pipeline().Run(dst, src))
	assert.Equal(t, map[string]float32{"h": 10, "out.sum": 7, "b": 30}, firsts(dst))
	assert.Contains(t, dst["out"], "sum")
	assert.Equal(t, map[string]float32{"obs.a": 1, "b": 5}, firsts(src))

	require.NoError(t, pipeline().Run(src, src))
	assert.Equal(t, map[string]float32{"obs.a": 1, "h": 10, "out.sum": 7, "b": 30}, firsts(src))
}

func TestSelectHidesKeysFromWhatFollows(t *testing.T) {
	inner := nn.KeyedSequential(scale(2, "x", "x"), scale(3, "x", "y")).Select("y")
	m := nn.KeyedSequential(inner, scale(5, "x", "z"))
	d := nn.Dict{"x": column(1)}
	require.NoError(t, m.Run(d, d))
	assert.Equal(t, map[string]float32{"x": 1, "y": 6, "z": 5}, firsts(d))
	assert.Equal(t, [][2]string{{"y", "0.1"}, {"z", "1"}}, outputs(trace(t, m)))
}

func TestStructThatEmbedsAKeyedModuleIsKeyed(t *testing.T) {
	g := trace(t, struct{ *nn.KeyedModule }{scale(2, "a", "b")})
	assert.Equal(t, [][2]string{{"b", "addmm"}}, outputs(g))
}

func TestKeyedRunNamesTheKeyAndWritesNothing(t *testing.T) {
	for message, d := range map[string]nn.Dict{
		`the key "obs.a" is missing; the dictionary has ["b" "obs.c"]`: {"obs": nn.Dict{"c": column(1)}, "b": column(1)},
		`the key "b" holds []float32`:                                  {"obs.a": column(1), "b": []float32{1}},
		`node "b" (input): the tensor is nil`:                          {"obs.a": column(1), "b": (*tensor.Dense)(nil)},
		`the key "out.sum" leads through "out"`:                        {"obs.a": column(1), "b": column(1), "out": column(1)},
		`the key "h" holds a dictionary`:                               {"obs.a": column(1), "b": column(1), "h": nn.Dict{}},
		`node "0" (addmm): wants an input of shape (N, 1)`:             {"obs.a": dense([]float32{1, 2}, 1, 2), "b": column(1)},
		"the dictionary to write to is nil":                            nil,
	} {
		before := d.Flatten()
		assert.ErrorContains(t, pipeline().Run(d, d), message)
		assert.Equal(t, before, d.Flatten())
	}
}

func TestKeyedMistakesAreErrors(t *testing.T) {
	two := &twoByTwo{nn.ReLU()}
	for message, m := range map[string]*nn.KeyedModule{
		`module "1", from ["a"] to ["c" "d"]: the Forward method takes 2 inputs, not 1`: nn.KeyedSequential(
			scale(1, "a", "b"), nn.Keyed(two, nn.Keys{"a"}, nn.Keys{"c", "d"})),
		"gives 2 outputs; give each a key":   nn.Keyed(two, nn.Keys{"a", "b"}, nn.Keys{"c"}),
		`"_" discards a result`:              scale(1, "_", "a"),
		`"a..b" has an empty part`:           scale(1, "a..b", "c"),
		`"a" names both a tensor and the`:    nn.KeyedSequential(scale(1, "x", "a"), scale(1, "x", "a.b")),
		`the selected key "c"`:               scale(1, "a", "b").Select("c"),
		"the model has no output":            scale(1, "a", "_"),
		"the module is nil":                  nn.Keyed(nil, nn.Keys{"a"}, nn.Keys{"b"}),
		"the module 0 of a keyed sequence":   nn.KeyedSequential(nil),
		`the module name "n" is given twice`: nn.KeyedSequential(scale(1, "a", "b").Named("n"), scale(1, "a", "c").Named("n")),
	} {
		_, err := nn.Trace(m)
		assert.ErrorContains(t, err, message)
	}
	_, err := nn.Trace(pipeline(), nn.Input("obs.b", 1, 1))
	assert.ErrorContains(t, err, `reads no key "obs.b", only ["obs.a" "b"]`)
	_, err = nn.Trace(pipeline(), nn.Outputs("h"))
	assert.ErrorContains(t, err, "Select")
}

func TestDictTakesNestedAndSpelledOutKeys(t *testing.T) {
	one, two := dense([]float32{1}, 1), dense([]float32{2}, 1)
	d := nn.Dict{"a.b": one, "plain": map[string]any{"c": one}}
	for _, key := range []string{"a.b", "plain.c", "x.y.z"} {
		require.NoError(t, d.Set(key, two))
		got, err := d.Get(key)
		require.NoError(t, err)
		assert.Same(t, two, got)
	}
	assert.Equal(t, nn.Dict{"a.b": two, "plain": map[string]any{"c": two}, "x": nn.Dict{"y": nn.Dict{"z": two}}}, d)
}
