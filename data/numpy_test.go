package data

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit"
)

func fixture(t testing.TB, name string) []byte {
	content, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return content
}

func inMemory(t testing.TB, content []byte) file {
	f, err := newFile(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	return f
}

func decodeArrays(t testing.TB, content []byte) ([]Array, error) {
	members, err := inMemory(t, content).members()
	if err != nil {
		return nil, err
	}
	return readMembers(members, true)
}

func TestEveryTypeByteOrderAndLayout(t *testing.T) {
	arrays, err := ReadArrays("testdata/types.npz")
	require.NoError(t, err)
	require.Len(t, arrays, 23)
	for _, a := range arrays {
		want := counting(24)
		for i, v := range want {
			want[i] = map[byte]float32{'u': v, 'i': v - 12, 'f': (v - 12) / 4, 'b': float32(1 - min(i%3, 1))}[a.Name[0]]
		}
		assert.Equal(t, []int{2, 3, 4}, a.Shape, a.Name)
		assert.Equal(t, want, a.AsFloats(), a.Name)
		assert.Equal(t, a.Name[0] != 'f', a.Integer, a.Name)
		assert.Equal(t, a.Name[1] == '1', a.Floats == nil, a.Name)
	}
}

func TestEveryHeaderVersionAndAScalar(t *testing.T) {
	for _, version := range "123" {
		arrays, err := ReadArrays("testdata/version" + string(version) + ".npy")
		require.NoError(t, err)
		assert.Equal(t, []Array{{Name: "x", Shape: []int{2, 3, 4}, Floats: counting(24)}}, arrays)
	}
	arrays, err := ReadArrays("testdata/scalar.npy")
	require.NoError(t, err)
	assert.Equal(t, []Array{{Name: "x", Floats: []float32{2.5}}}, arrays)
}

func TestUnusableFilesAreRefusedByName(t *testing.T) {
	for name, want := range map[string]string{
		"complex.npy": "complex numbers", "records.npy": "records", "objects.npy": "pickled objects", "empty.npy": "no elements",
		"scalar.npy": "single number", "make.py": "not an NPZ", "types.npz": `nothing for the input "image"`,
		"channels-last.npz": "looks channels-last, but the model is channels-first",
	} {
		_, err := Open("testdata/"+name, ForModel(model(1, 3, 2, 5)))
		assert.ErrorContains(t, err, "testdata/"+name+": ")
		assert.ErrorContains(t, err, want)
	}
}

func TestOpenReadsOnlyWhatTheModelNeeds(t *testing.T) {
	set, err := Open("testdata/labelled.npz", ForModel(model(1, 3, 8, 8)))
	require.NoError(t, err)
	assert.Equal(t, Batch{
		Inputs:  []Array{{Name: "image", Shape: []int{4, 3, 2, 5}, Floats: counting(120)}},
		Targets: []Array{{Name: "logits", Shape: []int{4}, Floats: []float32{1, 0, 0, 1}, Integer: true}},
	}, everything(t, set))
}

func TestDamageIsNoticed(t *testing.T) {
	for _, name := range []string{"version1.npy", "channels-last.npz"} {
		content := fixture(t, name)
		for size := range content {
			_, err := decodeArrays(t, content[:size])
			require.Error(t, err, "%s cut to %d", name, size)
		}
	}
	content := fixture(t, "labelled.npz")
	content[bytes.Index(content, []byte("\x00\x00\x80\x3f"))] ^= 1 // an element of x
	path := filepath.Join(t.TempDir(), "damaged.npz")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	_, err := Open(path, ForModel(model(1, 3, 2, 5)))
	assert.ErrorIs(t, err, zip.ErrChecksum)
}

func TestClaimedSizesAreCheckedFirst(t *testing.T) {
	for shape, want := range map[string]string{
		"(500000000,)": "too small for", "(2000000000,)": "past the limit", "(65536, 65536)": "limit", "(-1,)": "not a list of sizes",
	} {
		npy := []byte(strings.Replace(string(fixture(t, "version1.npy")), "(2, 3, 4), }"+strings.Repeat(" ", 10), shape+strings.Repeat(" ", 21-len(shape))+"}", 1))
		var npz bytes.Buffer
		archive := zip.NewWriter(&npz)
		w, err := archive.CreateRaw(&zip.FileHeader{Name: "x.npy", CompressedSize64: uint64(len(npy)), UncompressedSize64: 1 << 40})
		require.NoError(t, err)
		_, err = w.Write(npy)
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		for _, content := range [][]byte{npy, npz.Bytes()} {
			_, err = decodeArrays(t, content)
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestWrittenArraysReadBack(t *testing.T) {
	arrays := []Array{
		{Name: "head/scores:0", Shape: []int{2, 2}, Floats: []float32{0.5, -1, 2, 3}},
		{Name: "codes", Shape: []int{2}, Uint8s: []uint8{0, 255}, Type: graph.U8, Integer: true},
		{Name: "signé", Int8s: []int8{-128}, Type: graph.I8, Integer: true},
	}
	npz, npy := filepath.Join(t.TempDir(), "out.npz"), filepath.Join(t.TempDir(), "out.npy")
	require.NoError(t, WriteArrays(npz, arrays...))
	require.NoError(t, WriteArrays(npy, arrays[0]))
	assert.ErrorContains(t, WriteArrays(npy, arrays...), "one array")
	assert.ErrorContains(t, WriteArrays(npz, arrays[0], arrays[0]), "name of its own")
	read, err := ReadArrays(npz)
	require.NoError(t, err)
	assert.Equal(t, arrays, read)

	t.Run("in NumPy", func(t *testing.T) {
		python := testkit.Setting(t, "QAT_PYTHON")
		const script = `import numpy, sys
for name, a in [*numpy.load(sys.argv[1]).items(), ("npy", numpy.load(sys.argv[2]))]: print(name, a.dtype, a.tolist())`
		out, err := exec.CommandContext(t.Context(), python, "-X", "utf8", "-c", script, npz, npy).CombinedOutput()
		require.NoError(t, err, string(out))
		assert.Equal(t, "head/scores:0 float32 [[0.5, -1.0], [2.0, 3.0]]\ncodes uint8 [0, 255]\nsigné int8 -128\nnpy float32 [[0.5, -1.0], [2.0, 3.0]]\n", string(out))
	})
}
