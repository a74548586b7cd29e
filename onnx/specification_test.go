package onnx

import (
	"maps"
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/internal/testkit"
)

// disputed matches the examples that ONNX Runtime fails too, and on which we side with it: the int8
// products wrap where the text says that they saturate, and the corners are aligned to a size that
// has not been rounded.
var disputed = regexp.MustCompile(`qlinearmatmul_2D_int8|resize_downsample_scales_linear_align_corners`)

// An example may be refused, but one that is imported must give what the specification says.
func TestExamplesOfTheSpecification(t *testing.T) {
	folder := t.TempDir()
	args := append([]string{"-B", filepath.Join("testdata", "specification.py"), folder}, slices.Sorted(maps.Keys(operators))...)
	output, err := exec.CommandContext(t.Context(), testkit.Setting(t, "QAT_PYTHON"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	paths, imported := glob(t, folder, "*.onnx"), 0
	for _, path := range paths {
		if disputed.MatchString(path) {
			continue
		}
		g, err := Load(path)
		if err != nil {
			t.Log(err)
			continue
		}
		imported++
		t.Run(stem(path), func(t *testing.T) {
			recorded := recordings(t, path)[0]
			for name, got := range run(t, g, recorded.in) {
				require.Equal(t, withRank(recorded.out[name].Shape, 1), withRank(got.Shape, 1))
				values := numbers(got)
				for i, want := range numbers(recorded.out[name]) {
					if values[i] != want {
						require.InDelta(t, want, values[i], 1e-5+1e-3*math.Abs(want), "%s[%d]", name, i)
					}
				}
			}
		})
	}
	t.Logf("%d of %d examples are imported", imported, len(paths))
	require.Greater(t, imported, len(paths)/3, "most of the rest have types such as float8")
}

func TestCornersOfTheSpecification(t *testing.T) {
	cast := func(d *draft, x string, to element) string {
		return d.emit(d.nodeNames.Claim("cast"), "Cast", []string{x}, intAttribute("to", int(to)))
	}
	for name, c := range map[string]struct {
		build func(d *draft) string
		want  []float32
	}{
		"integers wrap": {func(d *draft) string {
			return d.op("Mul", "x", cast(d, cast(d, d.store(intVector(200, -129, 5)), i8), f32))
		}, []float32{-56, 254, 15}},
		"halves round": {func(d *draft) string {
			return d.op("Mul", "x", cast(d, cast(d, d.store(scalar(f32, 2049)), f16), f32))
		}, []float32{2048, 4096, 6144}},
		"a backward slice from before the start": {func(d *draft) string {
			return d.op("Slice", "x", d.store(intVector(-9)), d.store(intVector(-9)), d.store(intVector(2)), d.store(intVector(-1)))
		}, []float32{1}},
		"TensorFlow's half pixel": {func(d *draft) string {
			d.opset = 11
			return d.emit("y", "Resize", []string{"x", "", "", d.store(intVector(1, 1, 5))},
				textAttribute("coordinate_transformation_mode", "tf_half_pixel_for_nn"), textAttribute("nearest_mode", "floor"))
		}, []float32{1, 1, 2, 3, 3}},
	} {
		d := newDraft(f32, 1, 1, 3)
		y := c.build(d)
		got := run(t, d.graph(t, y), tensors{"x": {Shape: []int{1, 1, 3}, Floats: []float32{1, 2, 3}}})
		require.Equal(t, c.want, got[y].Floats, name)
	}
}
