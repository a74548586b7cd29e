package qat_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	g "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
)

const stockBatch = 6

// stockNet builds a network of gorgonia on bars.
type stockNet struct {
	x      *g.Node
	norms  []*g.BatchNormOp
	leaves uint64
}

func (n *stockNet) weights(name string, shape ...int) *g.Node {
	n.leaves++
	values := noise(n.leaves, shape...)
	for i := range values.Float32s() {
		values.Float32s()[i] /= 3
	}
	return g.NewTensor(n.x.Graph(), g.Float32, len(shape), g.WithShape(shape...), g.WithName(name), g.WithValue(values))
}

func (n *stockNet) norm(x *g.Node, shape ...int) *g.Node {
	y, _, _, op, err := g.BatchNorm(x, n.weights("γ", shape...), n.weights("β", shape...), 0.5, 1e-3)
	n.norms = append(n.norms, op)
	return must(y, err)
}

func (n *stockNet) dense(x *g.Node) *g.Node {
	size := x.Shape().TotalSize() / stockBatch
	y := g.Must(g.Mul(g.Must(g.Reshape(x, tensor.Shape{stockBatch, size})), n.weights("w", size, 3)))
	return g.Must(g.BroadcastAdd(y, n.weights("b", 1, 3), nil, []byte{0}))
}

func newStockNet() *stockNet {
	return &stockNet{x: g.NewTensor(g.NewGraph(), g.Float32, 4, g.WithShape(stockBatch, 1, 9, 9), g.WithName("image"))}
}

// run gives gorgonia's own output, after one pass that moves the running statistics.
func (n *stockNet) run(t *testing.T, output *g.Node, x *tensor.Dense) []float32 {
	var y g.Value
	g.Read(output, &y)
	for _, options := range [][]g.VMOpt{nil, {g.EvalMode()}} {
		require.NoError(t, g.Let(n.x, x.Clone()))
		require.NoError(t, g.NewTapeMachine(n.x.Graph(), options...).RunAll())
	}
	return slices.Clone(y.Data().([]float32))
}

func TestGorgoniaNetworksGiveTheSameOutputsAndThenTrainAndConvert(t *testing.T) {
	for name, build := range map[string]func(n *stockNet) *g.Node{
		"every layer": func(n *stockNet) *g.Node {
			y := g.Must(g.Conv2d(n.x, n.weights("first", 4, 1, 3, 3), tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
			y = g.Must(g.Rectify(n.norm(y, 1, 4, 1, 1)))
			y = g.Must(g.MaxPool2D(y, tensor.Shape{3, 2}, []int{1, 0}, []int{2, 1}))
			y = g.Must(g.Conv2d(y, n.weights("second", 5, 4, 2, 3), tensor.Shape{2, 3}, []int{0, 1}, []int{1, 2}, []int{2, 1}))
			y = g.Must(g.Rectify(g.Must(g.BroadcastAdd(y, n.weights("bias", 1, 5, 1, 1), nil, []byte{0, 2, 3}))))
			return n.dense(g.Must(g.Dropout(y, 0.1)))
		},
		"residual, uneven pool and scalar": func(n *stockNet) *g.Node {
			y := g.Must(g.Conv2d(n.x, n.weights("first", 3, 1, 3, 3), tensor.Shape{3, 3}, nil, []int{1, 1}, nil))
			z := g.Must(g.Conv2d(y, n.weights("second", 3, 3, 3, 3), tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
			y = g.Must(g.Mul(g.Must(g.Add(y, g.Must(g.Rectify(z)))), g.NewConstant(float32(0.5))))
			return n.dense(g.Must(g.MaxPool2D(y, tensor.Shape{2, 2}, []int{0, 1, 1, 0}, []int{2, 2})))
		},
		"γ of the whole shape, as by default": func(n *stockNet) *g.Node {
			y := g.Must(g.Conv2d(n.x, n.weights("first", 4, 1, 3, 3), tensor.Shape{3, 3}, nil, []int{2, 2}, nil))
			return n.dense(g.Must(g.Rectify(n.norm(y, y.Shape()...))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newStockNet()
			model := qat.Gorgonia{Input: n.x, Output: build(n)}
			x, _ := bars(stockBatch, 9)
			want := n.run(t, model.Output, x)
			testkit.Close(t, want, outputOf(t, must(qat.Trace(model)), x), 1e-5)

			set, prepared := must(data.FromTensors(bars(16*stockBatch, 9))), must(qat.Prepare(model))
			require.NoError(t, qat.Train(t.Context(), prepared, set, qat.Epochs(10), qat.Batch(2*stockBatch), qat.Rate(0.02)))
			converted := must(qat.Convert(prepared))
			assert.Empty(t, floatLayers(converted))
			assert.Greater(t, must(qat.Evaluate(t.Context(), converted, set)).Accuracy(), 0.95)
			if _, err := converted.Run(t.Context(), noise(1, 1, 1, 9, 9)); name == "γ of the whole shape, as by default" {
				assert.ErrorContains(t, err, "it takes only batches of 6")
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestOtherOperationsOfGorgoniaAreRefusedByName(t *testing.T) {
	n := newStockNet()
	y := n.dense(n.x)
	for want, output := range map[string]*g.Node{
		`"tanh"`:                    g.Must(g.Tanh(y)),
		"Softmax":                   g.Must(g.SoftMax(y)),
		`"- false"`:                 g.Must(g.Sub(y, y)),
		"transposeOp":               g.Must(g.Transpose(y)),
		`"labels": it has no value`: g.Must(g.Add(y, g.NewMatrix(n.x.Graph(), g.Float32, g.WithShape(stockBatch, 3), g.WithName("labels")))),
	} {
		_, err := qat.Prepare(qat.Gorgonia{Input: n.x, Output: output})
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorContains(t, qat.Train(t.Context(), qat.Gorgonia{Input: n.x, Output: y}, barSet(6)), "give it the result of qat.Prepare")
}
