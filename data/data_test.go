package data

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

func counting(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

func everything(t testing.TB, set Set) Batch {
	t.Helper()
	indices := make([]int, set.Len())
	for i := range indices {
		indices[i] = i
	}
	var b Batch
	require.NoError(t, b.Gather(set, indices))
	return b
}

// model convolves "image", of the nominal shape dims, into "logits".
func model(dims ...int) *graph.Graph {
	g := &graph.Graph{Stage: graph.Float}
	x := g.Add(&graph.Node{Name: "image", Op: graph.Input, Attrs: graph.Attrs{Dims: dims}})
	w := g.Add(&graph.Node{Name: "w", Op: graph.Param, Value: graph.Floats(counting(dims[1]), 1, dims[1], 1, 1)})
	conv := &graph.Node{Name: "conv", Op: graph.Conv, Inputs: []*graph.Node{x, w}, Attrs: graph.Attrs{Window: &graph.Window{Size: []int{1, 1}}, Groups: 1}}
	g.Outputs = []graph.Output{{Name: "logits", Node: g.Add(conv)}}
	return g
}

func dense(backing any, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
}

func TestGatherReusesItsBuffers(t *testing.T) {
	set, err := FromTensors(dense(counting(8), 4, 2), dense([]int{5, 6, 7, 8}, 4))
	require.NoError(t, err)
	var b Batch
	indices := []int{3, 0, 3}
	require.NoError(t, b.Gather(set, indices))
	assert.Equal(t, Batch{
		Inputs:  []Array{{Name: "x", Shape: []int{3, 2}, Floats: []float32{6, 7, 0, 1, 6, 7}}},
		Targets: []Array{{Name: "y", Shape: []int{3}, Floats: []float32{8, 5, 8}, Integer: true}},
	}, b)
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = b.Gather(set, indices) }))
	require.NoError(t, b.Gather(set, []int{1}))
	assert.Equal(t, []float32{2, 3}, b.Inputs[0].Floats)
	for _, wrong := range [][]int{nil, {0, 4}, {-1, 0}} {
		assert.ErrorContains(t, b.Gather(set, wrong), "no sample")
	}
}

func TestTensorViewsReadAsTheyIndex(t *testing.T) {
	sliced := func(spans ...tensor.Slice) *tensor.Dense {
		view, err := dense(counting(24), 4, 3, 2).Slice(spans...)
		require.NoError(t, err)
		return view.(*tensor.Dense)
	}
	transposed := dense(counting(24), 4, 3, 2)
	require.NoError(t, transposed.T(2, 0, 1))
	row := dense(counting(4), 4, 1)
	require.NoError(t, row.T())
	for _, x := range []*tensor.Dense{
		transposed, row, sliced(tensor.S(1, 3)), sliced(nil, tensor.S(1, 3)), sliced(tensor.S(0, 4, 2)), sliced(nil, tensor.S(1), tensor.S(1)),
		tensor.New(tensor.WithShape(4, 3), tensor.AsFortran(counting(12))), dense(counting(1), 1), dense(counting(4), 4, 1),
	} {
		a, err := FromTensor("x", x)
		require.NoError(t, err)
		require.Len(t, a.Floats, graph.Elements(a.Shape))
		for i, got := range a.Floats {
			at := rowMajorStrides(a.Shape)
			for axis, stride := range at {
				at[axis] = i / stride % a.Shape[axis]
			}
			want, err := x.At(at...)
			require.NoError(t, err)
			require.Equal(t, want, got, "%v at %v", a.Shape, at)
		}
	}
}

func TestMalformedSetsAreRefused(t *testing.T) {
	_, err := FromTensors(dense(counting(8), 4, 2), dense([]int{1, 2, 3}, 3))
	assert.EqualError(t, err, `array "y" has 3 samples, but "x" has 4`)
	_, err = FromTensors(nil, nil)
	assert.ErrorContains(t, err, "nil")
	_, err = FromTensors(dense([]string{"a", "b"}, 2), nil)
	assert.ErrorContains(t, err, "string is not supported")
	_, err = FromArrays([]Array{{Name: "x", Shape: []int{2, 2}, Floats: counting(3)}}, nil)
	assert.ErrorContains(t, err, "needs 4 elements")
}

func TestSplitSharesOutEverySampleOnce(t *testing.T) {
	set, err := FromTensors(dense(counting(50), 50), nil)
	require.NoError(t, err)
	split := func(seed uint64) (rest, held []float32) {
		a, b, err := Split(set, 0.2, seed)
		require.NoError(t, err)
		return everything(t, a).Inputs[0].Floats, everything(t, b).Inputs[0].Floats
	}
	rest, held := split(1)
	assert.Len(t, held, 10)
	assert.ElementsMatch(t, counting(50), slices.Concat(rest, held))
	_, same := split(1)
	_, other := split(2)
	assert.Equal(t, held, same)
	assert.NotEqual(t, held, other)
	for _, share := range []float64{0.001, 1, math.NaN()} {
		_, _, err = Split(set, share, 1)
		assert.ErrorContains(t, err, "empty")
	}
	part, err := Subset(set, []int{7, 2})
	require.NoError(t, err)
	assert.Equal(t, []float32{7, 2}, everything(t, part).Inputs[0].Floats)
}

func TestMatchGoesByName(t *testing.T) {
	g := &graph.Graph{Stage: graph.Float}
	x, y := g.Add(&graph.Node{Name: "x", Op: graph.Input}), g.Add(&graph.Node{Name: "y", Op: graph.Input})
	g.Outputs = []graph.Output{{Name: "first", Node: x}, {Name: "second", Node: y}}
	array := func(name string, v float32) Array { return Array{Name: name, Shape: []int{1}, Floats: []float32{v}} }
	set, err := FromArrays([]Array{array("second", 1), array("y", 2), array("id", 3), array("x", 4)}, nil)
	require.NoError(t, err)
	for range 2 { // matching again changes nothing
		set, err = Match(set, g)
		require.NoError(t, err)
		assert.Equal(t, Batch{Inputs: []Array{array("x", 4), array("y", 2)}, Targets: []Array{array("second", 1)}}, everything(t, set))
	}
	set, err = FromArrays([]Array{array("x", 1)}, []Array{array("y", 2)})
	require.NoError(t, err)
	_, err = Match(set, g)
	assert.ErrorContains(t, err, `nothing for the input "y"`)
}
