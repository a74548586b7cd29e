package onnx

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/exporter"
	"github.com/qatkit/qatkit/onnx/internal/importer"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/testkit/mutate"
)

// seeds gives the fixtures with small sizes, and without their recordings.
func seeds(t testing.TB) []*pb.Model {
	t.Helper()
	var models []*pb.Model
	for _, path := range glob(t, "testdata", "*", "*.onnx") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		model, err := importer.Parse(data)
		require.NoError(t, err)
		model.Graph.Initializers = slices.DeleteFunc(model.Graph.Initializers, func(t *pb.Tensor) bool {
			return strings.HasPrefix(t.GetName(), "test/")
		})
		for _, dim := range model.Graph.Inputs[0].Type.Tensor.Shape.Dims[1:] {
			if dim.Size == nil {
				dim.Size = new(int64(8))
			}
		}
		models = append(models, model)
	}
	// An export has notes, tables and narrowed codes, which no other file has.
	four := prepare.Quantizer{Bits: 4}
	narrow := quantize(t, traced(), prepare.Config{Weights: four, Activations: four}, randomFeeds(traced()))
	for _, g := range []*graph.Graph{narrow, load(t, fixture("quantized/integer_forms"), InputShape("x", 1, 4, 8, 8))} {
		model, err := exporter.Export(g)
		require.NoError(t, err)
		models = append(models, model)
	}
	return models
}

func FuzzDecode(f *testing.F) {
	for _, model := range seeds(f) {
		data, err := proto.Marshal(model)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(exercise)
}

// Changed bytes seldom get past protobuf, so this changes what they mean.
func FuzzMiswired(f *testing.F) {
	models := seeds(f)
	for seed := range uint64(600) {
		f.Add(uint8(seed%uint64(len(models))), seed)
	}
	f.Fuzz(func(t *testing.T, file uint8, seed uint64) {
		model, random := proto.CloneOf(models[int(file)%len(models)]), rand.New(rand.NewPCG(seed, 6))
		for range 1 + seed%3 {
			miswire(random, model)
		}
		for _, entry := range model.Metadata {
			entry.Value = new(mutate.JSON(entry.GetValue(), seed*(seed%2)))
		}
		data, err := proto.Marshal(model)
		require.NoError(t, err)
		exercise(t, data)
	})
}

func pick[T any](random *rand.Rand, list ...T) T { return list[random.IntN(len(list))] }

func miswire(random *rand.Rand, model *pb.Model) {
	g, nodes := model.Graph, wire.AllNodes(model.Graph)
	for _, f := range model.Functions {
		nodes = append(nodes, f.Nodes...)
	}
	n, other, stored := pick(random, nodes...), pick(random, nodes...), new(pb.Tensor)
	if a := other.GetAttributes(); len(a) > 0 && a[0].Tensor != nil {
		stored = a[0].Tensor
	} else if len(g.Initializers) > 0 {
		stored = pick(random, g.Initializers...)
	}
	number := func() int64 { return pick[int64](random, 0, 1, 2, 3, 7, -1, -2, -9, 1<<31, -1<<63) }
	switch random.IntN(9) {
	case 0:
		name := pick(random, importer.Operators()...)
		op, foreign := strings.CutPrefix(name, "com.microsoft.")
		n.Op, n.Domain = &op, new(map[bool]string{true: "com.microsoft"}[foreign])
	case 1:
		n.Inputs = append(n.Inputs, "")
		n.Inputs[random.IntN(len(n.Inputs))] = pick(random, "", "x", stored.GetName(), other.Outputs[0])
	case 2:
		n.Inputs = n.Inputs[:random.IntN(len(n.Inputs)+1)]
	case 3:
		n.Attributes = proto.CloneOf(other).Attributes
	case 4:
		for _, a := range n.Attributes {
			a.Int, a.Ints = new(number()), append(a.Ints[:random.IntN(len(a.Ints)+1)], number())
		}
	case 5:
		stored.Dims, stored.Raw = pick(random, stored.Dims[:len(stored.Dims)/2], []int64{0}, []int64{0, 2, 1}), nil
	case 6:
		stored.Element, stored.Raw, stored.Int64S = new(int32(wire.I64)), nil, nil
		count := int64(1)
		for _, size := range stored.Dims {
			count *= size
		}
		for range count {
			stored.Int64S = append(stored.Int64S, number())
		}
	case 7:
		stored.Dims = pick(random, append(stored.Dims, 1), append([]int64{1}, stored.Dims...))
	default:
		model.Opsets[0].Version = new(int64(6 + random.IntN(20)))
	}
}

// exercise checks that a file is either refused or gives a valid model, and that nothing panics on
// the way through export, conversion, planning and inference.
func exercise(t *testing.T, data []byte) {
	g, err := Decode(data)
	if err != nil {
		return
	}
	require.NoError(t, g.Verify())
	shapes, err := g.Shapes(nil)
	require.NoError(t, err)
	for _, shape := range shapes {
		if graph.Elements(shape) > 1<<14 {
			return
		}
	}
	_, _ = Encode(g)
	_, _ = prepare.Graph(g, prepare.Config{})
	if g, err = convert.Graph(g, convert.Options{}); err != nil {
		return
	}
	e, err := engine.New(g, engine.Options{Threads: 1, MemoryLimit: 1 << 24})
	if err != nil {
		return
	}
	feeds := randomFeeds(g)
	var inputs []engine.Tensor
	for _, port := range e.Inputs() {
		inputs = append(inputs, feeds[port.Name])
	}
	_ = e.Run(t.Context(), make([]engine.Tensor, len(g.Outputs)), inputs)
}
