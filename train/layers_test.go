package train_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/train"
)

// requireFiniteDifferences compares the gradient of each parameter with the slope of the loss in a
// few of its values.
func requireFiniteDifferences(t *testing.T, g *graph.Graph, inputs, targets train.Tensors) {
	t.Helper()
	tr := trainer(g.Clone(), train.Options{})
	must(tr.Backward(inputs, targets))
	for _, n := range g.Nodes {
		if !n.Trainable {
			continue
		}
		gradient := must(tr.Gradient(n.Name)).Float32s()
		size := max(slices.Max(gradient), -slices.Min(gradient))
		for _, i := range []int{0, len(gradient) / 2, len(gradient) - 1, slices.Index(gradient, slices.Max(gradient))} {
			const step = 0x1p-8
			loss := func(offset float32) float64 {
				moved := g.Clone()
				moved.Find(n.Name).Value.Floats[i] += offset
				return must(trainer(moved, train.Options{}).Backward(inputs, targets))
			}
			require.InDelta(t, (loss(step)-loss(-step))/(2*step), gradient[i], 0.01*float64(size), "%s[%d]", n.Name, i)
		}
	}
}

func TestBranchesAndDropoutMatchFiniteDifferences(t *testing.T) {
	first, shared := nn.Conv1d(2, 4, 3, nn.Padding(1)), nn.Conv1d(4, 4, 1)
	model := &branches{first, shared}
	require.NoError(t, nn.Initialize(model, 3))
	requireFiniteDifferences(t, must(nn.Trace(model)), train.Only(waveTensor(0, 3, 2, 5)), train.Only(waveTensor(1, 3, 8, 5)))
}

// branches has values with two and three users, and a layer that is called twice.
type branches struct{ First, Shared nn.Module }

func (b *branches) Forward(x *nn.Value) *nn.Value {
	x = nn.Tanh().Forward(b.First.Forward(x))
	gate := nn.Sigmoid().Forward(b.Shared.Forward(nn.GlobalAvgPool1d().Forward(x)))
	y := nn.Dropout(0.3).Forward(b.Shared.Forward(x.Mul(gate))).Add(x)
	return nn.Concat(1, y, y.Mul(y))
}

func TestDropoutDropsItsShareAfreshAtEachStep(t *testing.T) {
	const count, rate = 40_000, 0.25
	g := bare(slices.Repeat([]float32{3}, count), 1, count)
	g.Outputs[0].Node = g.Add(&graph.Node{Name: "drop", Op: graph.Dropout, Inputs: g.Nodes[:1:1], Attrs: graph.Attrs{Alpha: rate}})
	tr, target := trainer(g, train.Options{}), train.Only(waveTensor(0, 1, count))
	require.Equal(t, g.Nodes[0].Value.Floats, must(tr.Forward(nil)).Only().Float32s())
	must(tr.Backward(nil, target))
	first, gradient := tr.Outputs().Only().Float32s(), must(tr.Gradient("w")).Float32s()
	must(tr.Backward(nil, target))
	second := tr.Outputs().Only().Float32s()

	var dropped, twice, neighbours, distant float64
	for i, y := range first {
		if (y == 0) != (gradient[i] == 0) || y != 0 && y != 4 {
			t.Fatalf("value %d is %v, with the gradient %v", i, y, gradient[i])
		}
		for sum, other := range map[*float64]float32{&dropped: 0, &twice: second[i], &neighbours: first[(i+1)%count], &distant: first[(i+1<<14)%count]} {
			if y == 0 && other == 0 {
				*sum += 1.0 / count
			}
		}
	}
	require.InDelta(t, rate, dropped, 0.01)
	testkit.Close(t, []float64{rate * rate, rate * rate, rate * rate}, []float64{twice, neighbours, distant}, 0.006)
}

// TestLargeLayersAgreeWithTheirSamples takes the paths that split work, which small references never reach.
func TestLargeLayersAgreeWithTheirSamples(t *testing.T) {
	const batch, side = 3, 70
	layers := map[string]nn.Module{
		"prelu": nn.PReLU(4), "silu": nn.SiLU(), "softmax": nn.Softmax(1), "average": nn.AvgPool2d(3, nn.Stride(1)),
		"pad": nn.Pad(graph.Reflect, []int{2, 1}, []int{1, 2}), "shuffle": nn.PixelShuffle(2),
	}
	for name, layer := range layers {
		t.Run(name, func(t *testing.T) {
			gradient := func(x []float32, threads int) []float32 {
				g := must(nn.Trace(layer))
				*g.Inputs()[0] = *param(&graph.Graph{}, "x", x, len(x)/(4*side*side), 4, side, side)
				shape := must(g.Shapes(nil))[g.Outputs[0].Node]
				tr := trainer(g, train.Options{Threads: threads, Loss: train.MeanSquaredError().Times(float64(shape[0]))})
				must(tr.Backward(nil, train.Only(dense(make([]float32, graph.Elements(shape)), shape...))))
				return must(tr.Gradient("x")).Float32s()
			}
			x := wave([]int{batch, 4, side, side}, 0, 2)
			whole, last := gradient(x, 2), len(x)/batch*(batch-1)
			requireClose(t, gradient(x[last:], 1), whole[last:], 1e-5, "gradient of the last sample")
		})
	}
}
