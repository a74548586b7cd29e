package detect_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/qat"
	"github.com/qatkit/qatkit/testkit"
	"github.com/qatkit/qatkit/testkit/networks"
)

func Example() {
	rows := []float32{10, 10, 50, 30, 0.9, 2, 0, 0, 5, 5, 0.1, 0}
	table, _ := detect.Detector{Layout: detect.EndToEnd, Width: 64, Height: 64}.Read([]detect.Output{{Shape: []int{1, 2, 6}, Floats: rows}})
	fmt.Println(table.Find(0, detect.Usual()))
	// Output: [{10 10 50 30 0.9 2}]
}

func TestEachLayoutDecodesAsInPython(t *testing.T) {
	var cases []struct {
		Layout  detect.Layout
		Outputs []detect.Output
		Boxes   [][]float32
	}
	content, err := os.ReadFile("testdata/layouts.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &cases))
	require.Len(t, cases, len(detect.Layouts()))
	for _, c := range cases {
		for i, out := range c.Outputs { // a first sample that must give nothing
			c.Outputs[i].Floats, out.Shape[0] = append(slices.Repeat([]float32{float32(math.NaN())}, len(out.Floats)), out.Floats...), 2
		}
		table, err := detect.Detector{Layout: c.Layout, Width: 64, Height: 32}.Read(c.Outputs)
		require.NoError(t, err)
		assert.Empty(t, table.Find(0, detect.Usual()), c.Layout)
		found := table.Find(1, detect.Usual())
		require.Len(t, found, len(c.Boxes), c.Layout)
		for i, b := range found {
			testkit.Close(t, c.Boxes[i], []float32{b.Left, b.Top, b.Right, b.Bottom, b.Score, float32(b.Class)}, 2e-4, string(c.Layout))
		}
	}
}

type decoding struct{ Network nn.Module }

func (d decoding) Forward(x *nn.Value) *nn.Value {
	y := x.Apply(d.Network)
	return nn.Concat(2, y.Slice(2, 0, 4).Mul(nn.Scalar(8)), y.Slice(2, 4, 7))
}

func TestAWrongLayoutNamesThoseThatFit(t *testing.T) {
	for fitting, module := range map[detect.Layout]any{detect.YOLOX: networks.NewDetector(2), detect.YOLOv5: decoding{networks.NewDetector(2)}} {
		m, err := qat.Trace(module, nn.Input("x", 1, 3, 32, 64))
		require.NoError(t, err)
		for _, layout := range append(detect.Layouts(), "detr") {
			if err := layout.Store(m.Graph()); layout == fitting {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, fmt.Sprintf("[[1 42 7]]; those fit [%q]", fitting), layout)
			}
		}
		assert.Equal(t, fitting, detect.LayoutIn(m.Graph().Meta))
	}
	_, err := detect.Detector{Layout: detect.SSD, Width: 8, Height: 8}.Read([]detect.Output{{Shape: []int{1, 10}}})
	assert.ErrorContains(t, err, "no layout fits")
}
