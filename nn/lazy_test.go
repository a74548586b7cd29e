package nn

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

// watched gives the input [-1, 2] of shape (1, 1, 2), and the list of kernels that have run on it.
func watched() (*Value, *[]string) {
	var kernels []string
	c := &call{parts: &parts{}, ran: func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if n.Op != graph.Input && n.Op != graph.Param {
				kernels = append(kernels, n.Kind())
			}
		}
	}}
	return c.tensorInput("x", toDense([]float32{-1, 2}, []int{1, 1, 2})), &kernels
}

func times(factor float32, options ...Option) *Layer {
	l := Conv1d(1, 1, 1, append(options, Bias(false))...)
	l.Weight.value.Floats[0] = factor
	return l
}

func read(t *testing.T, v *Value) []float32 {
	t.Helper()
	y, err := v.Tensor()
	require.NoError(t, err)
	return y.Float32s()
}

func TestConvolutionWaitsUntilItIsReadAndRunsOnce(t *testing.T) {
	x, kernels := watched()
	c := times(3).Forward(x)
	shape, err := c.Shape()
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1, 2}, shape)
	assert.Empty(t, *kernels)

	read(t, c)[0] = 100 // a copy
	assert.Equal(t, []float32{-3, 6}, read(t, c))
	assert.Equal(t, []string{"conv"}, *kernels)
	assert.Nil(t, c.operands, "a forced value must not keep its inputs alive")
}

func TestKernelsThatLazyEvaluationRuns(t *testing.T) {
	for name, c := range map[string]struct {
		forward Func
		want    []float32
		kernels []string
	}{
		"a ReLU that comes first fuses": {
			func(x *Value) *Value { return x.Apply(times(3), ReLU()) },
			[]float32{0, 6}, []string{"conv_relu"},
		},
		"so does ReLU6": {
			func(x *Value) *Value { return x.Apply(times(4), ReLU6()) },
			[]float32{0, 6}, []string{"conv_relu6"},
		},
		"another user forces": {
			func(x *Value) *Value { return x.Apply(times(3), LeakyReLU(0.5)) },
			[]float32{-1.5, 6}, []string{"conv", "leaky_relu"},
		},
		"a forced value is not computed again, even for a ReLU": {
			func(x *Value) *Value { c := x.Apply(times(3)); return c.Add(c).Add(c.ReLU()) },
			[]float32{-6, 18}, []string{"conv", "add", "relu", "add"},
		},
		"a second user sees the value from before the ReLU": {
			func(x *Value) *Value { c := x.Apply(times(1)); return c.ReLU().Add(c) },
			[]float32{-1, 4}, []string{"conv_relu", "conv", "add"},
		},
		"a convolution forces the one before it": {
			func(x *Value) *Value { return x.Apply(times(3), times(-1), ReLU()) },
			[]float32{3, 0}, []string{"conv", "conv_relu"},
		},
		"a fused clamp is not replaced by the next": {
			func(x *Value) *Value { return x.Apply(times(4, WithReLU6()), ReLU()) },
			[]float32{0, 6}, []string{"conv_relu6", "relu"},
		},
		"what nothing uses never runs": {
			func(x *Value) *Value { x.Apply(times(3)); return x.ReLU() },
			[]float32{0, 2}, []string{"relu"},
		},
		"a linear layer fuses too": {
			func(x *Value) *Value {
				l := Linear(2, 1, Bias(false))
				copy(l.Weight.value.Floats, []float32{3, 1})
				return x.Apply(Flatten(), l, ReLU())
			},
			[]float32{0}, []string{"flatten", "linear_relu"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			x, kernels := watched()
			assert.Equal(t, c.want, read(t, c.forward(x)))
			assert.Equal(t, c.kernels, *kernels)
		})
	}
}

func TestDelayedConvolutionIgnoresLaterChangesToItsInput(t *testing.T) {
	x := toDense([]float32{1, 2}, []int{1, 1, 2})
	c := times(3).Forward(FromTensor(x))
	x.Float32s()[0] = 100
	assert.Equal(t, []float32{3, 6}, read(t, c))
}

func TestValueOfParametersFollowsThem(t *testing.T) {
	p := NewParameter(toDense([]float32{1, 2}, []int{2}))
	doubled := p.Value().Mul(Scalar(2))
	assert.Equal(t, []float32{2, 4}, read(t, doubled))
	p.Tensor().Float32s()[0] = 5
	assert.Equal(t, []float32{10, 4}, read(t, doubled))
}

func TestViewsAreReadInTheirOwnOrder(t *testing.T) {
	matrix := func() *tensor.Dense { return toDense([]float32{0, 1, 2, 3, 4, 5}, []int{2, 3}) }
	transposed := matrix()
	require.NoError(t, transposed.T())
	assert.Equal(t, []float32{0, 3, 1, 4, 2, 5}, read(t, FromTensor(transposed)))

	// Case 68.
	wide := toDense([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, []int{3, 4})
	require.NoError(t, wide.T())
	rows, err := wide.Slice(tensor.S(0, 2))
	require.NoError(t, err)
	assert.Equal(t, []float32{0, 4, 8, 1, 5, 9}, read(t, FromTensor(rows.(*tensor.Dense))))

	columns, err := matrix().Slice(nil, tensor.S(1, 3))
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 4, 5}, read(t, FromTensor(columns.(*tensor.Dense))))

	row, err := matrix().Slice(tensor.S(1))
	require.NoError(t, err)
	assert.Equal(t, []float32{3, 4, 5}, read(t, FromTensor(row.(*tensor.Dense))))

	fortran := tensor.New(tensor.WithShape(2, 3), tensor.AsFortran([]float32{0, 1, 2, 3, 4, 5}))
	assert.Equal(t, []float32{0, 1, 2, 3, 4, 5}, read(t, FromTensor(fortran)))

	assert.Equal(t, []float32{7}, read(t, FromTensor(tensor.New(tensor.FromScalar(float32(7))))))
}

func TestRunRefusesBadInputs(t *testing.T) {
	model := Sequential(Conv1d(1, 1, 1), Conv1d(2, 1, 1))
	good := toDense([]float32{1, 2}, []int{1, 1, 2})
	for message, inputs := range map[string][]*tensor.Dense{
		`node "x" (input): the tensor holds float64; convert it to float32`: {tensor.New(tensor.WithBacking([]float64{1, 2}))},
		"the tensor is nil or empty":                                        {nil},
		"nil or empty":                                                      {new(tensor.Dense)},
		"takes 1 inputs, not 2":                                             {good, good},
		"takes 1 inputs, not 0":                                             {},
		`node "1" (conv): wants 2 channels`:                                 {good},
	} {
		_, err := Run(model, inputs...)
		assert.ErrorContains(t, err, message)
	}
}

func TestOneModelRunsOnSeveralGoroutines(t *testing.T) {
	model := Sequential(times(3), BatchNorm1d(1, Epsilon(0)), ReLU())
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			y, err := Run(model, toDense([]float32{-1, float32(i)}, []int{1, 1, 2}))
			if assert.NoError(t, err) {
				assert.Equal(t, []float32{0, float32(3 * i)}, y[0].Float32s())
			}
		})
	}
	group.Wait()
}
