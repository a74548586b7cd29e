package onnx

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/onnx/internal/pb"
)

// FuzzDecode checks that a file is either refused or gives a valid model, and that nothing panics on
// the way through conversion, planning, inference and export.
func FuzzDecode(f *testing.F) {
	for _, path := range glob(f, "testdata", "*", "*.onnx") {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		model, err := parse(data)
		require.NoError(f, err)
		model.Graph.Initializers = slices.DeleteFunc(model.Graph.Initializers, func(t *pb.Tensor) bool {
			return strings.HasPrefix(t.GetName(), "test/")
		})
		for _, dim := range model.Graph.Inputs[0].Type.Tensor.Shape.Dims[1:] {
			if dim.Size == nil {
				dim.Size = new(int64(8))
			}
		}
		data, err = proto.Marshal(model)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(exercise)
}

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
