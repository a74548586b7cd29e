package onnx

import (
	"flag"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/onnx/internal/importer"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/testkit"
)

// disputed matches the examples that ONNX Runtime fails too, and on which we side with it: the int8
// products wrap where the text says that they saturate, and the corners are aligned to a size that
// has not been rounded.
var disputed = regexp.MustCompile(`qlinearmatmul_.D_int8|resize_downsample_scales_(linear|cubic)_align_corners`)

const accepted = "testdata/specification.txt"

var relist = flag.Bool("record", false, "write "+accepted+" anew")

// Exactly the examples that are listed are imported, and each gives what the specification says.
func TestExamplesOfTheSpecification(t *testing.T) {
	folder := t.TempDir()
	args := append([]string{"-B", filepath.Join("testdata", "specification.py"), folder}, importer.Operators()...)
	output, err := exec.CommandContext(t.Context(), testkit.Setting(t, "QAT_PYTHON"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	var imported strings.Builder
	for _, path := range glob(t, folder, "*.onnx") {
		if disputed.MatchString(path) {
			continue
		}
		g, err := Load(path)
		if err != nil {
			t.Log(err)
			continue
		}
		imported.WriteString(stem(path) + "\n")
		t.Run(stem(path), func(t *testing.T) {
			recorded := recordings(t, path)[0]
			for name, got := range run(t, g, recorded.in) {
				require.Equal(t, wire.WithRank(recorded.out[name].Shape, 1), wire.WithRank(got.Shape, 1))
				values := numbers(got)
				for i, want := range numbers(recorded.out[name]) {
					if values[i] != want {
						require.InDelta(t, want, values[i], 1e-5+1e-3*math.Abs(want), "%s[%d]", name, i)
					}
				}
			}
		})
	}
	if *relist {
		require.NoError(t, os.WriteFile(accepted, []byte(imported.String()), 0o600))
	}
	want, err := os.ReadFile(accepted)
	require.NoError(t, err)
	require.Equal(t, string(want), imported.String(), "most of the rest have types such as float8, or settings that are inputs")
}

func TestCornersOfTheSpecification(t *testing.T) {
	cast := func(d *draft, x string, to wire.Element) string {
		return d.Emit(d.NodeNames.Claim("cast"), "Cast", []string{x}, wire.IntAttribute("to", int(to)))
	}
	for name, c := range map[string]struct {
		build func(d *draft) string
		want  []float32
	}{
		"integers wrap": {func(d *draft) string {
			return d.op("Mul", "x", cast(d, cast(d, d.store(wire.IntVector(200, -129, 5)), wire.I8), wire.F32))
		}, []float32{-56, 254, 15}},
		"halves round": {func(d *draft) string {
			return d.op("Mul", "x", cast(d, cast(d, d.store(wire.Scalar(wire.F32, 2049)), wire.F16), wire.F32))
		}, []float32{2048, 4096, 6144}},
		"a backward slice from before the start": {func(d *draft) string {
			return d.op("Slice", "x", d.store(wire.IntVector(-9)), d.store(wire.IntVector(-9)), d.store(wire.IntVector(2)), d.store(wire.IntVector(-1)))
		}, []float32{1}},
		"TensorFlow's half pixel": {func(d *draft) string {
			d.opset = 11
			return d.Emit("y", "Resize", []string{"x", "", "", d.store(wire.IntVector(1, 1, 5))},
				wire.TextAttribute("coordinate_transformation_mode", "tf_half_pixel_for_nn"), wire.TextAttribute("nearest_mode", "floor"))
		}, []float32{1, 1, 2, 3, 3}},
	} {
		d := newDraft(wire.F32, 1, 1, 3)
		y := c.build(d)
		got := run(t, d.graph(t, y), tensors{"x": {Shape: []int{1, 1, 3}, Floats: []float32{1, 2, 3}}})
		require.Equal(t, c.want, got[y].Floats, name)
	}
}
