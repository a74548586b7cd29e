package modelfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/testkit"
)

func encoded(t testing.TB, f *File) []byte {
	parts, err := f.encode()
	require.NoError(t, err)
	return bytes.Join(parts, nil)
}

func written(t testing.TB, content []byte) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// sealed mends the checksum, so that a change reaches the checks behind it.
func sealed(content []byte) []byte {
	if content = slices.Clone(content); len(content) >= checksumEnd {
		copy(content[checksumAt:], blankChecksum)
		copy(content[checksumAt:], formatChecksum(crc32.ChecksumIEEE(content)))
	}
	return content
}

// edited replaces text in the header.
func edited(t testing.TB, content []byte, from, to string) []byte {
	end := lengthSize + binary.LittleEndian.Uint64(content)
	require.Contains(t, string(content[:end]), from)
	header := strings.Replace(string(content[lengthSize:end]), from, to, 1)
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), content[end:])
}

func TestSavedFilesLoadAsTheyWere(t *testing.T) {
	for name, sample := range samples {
		path, f := filepath.Join(t.TempDir(), name), sample()
		require.NoError(t, f.Save(path))
		assert.Equal(t, sample(), f, "saving changes nothing")
		loaded, err := LoadFile(path)
		require.NoError(t, err)
		assert.Equal(t, f, loaded)
		assert.Equal(t, encoded(t, f), encoded(t, loaded))
	}
}

func TestFilesOfVersionOneStillLoad(t *testing.T) {
	for name, sample := range samples {
		loaded, err := LoadFile("testdata/v1/" + name + ".safetensors")
		require.NoError(t, err)
		assert.Equal(t, sample(), loaded)
	}
}

func TestSharedObserversStayShared(t *testing.T) {
	g, err := Decode(encoded(t, checkpoint()))
	require.NoError(t, err)
	assert.Same(t, g.Find("x.observer").Observer, g.Find("pad.observer").Observer)
}

func TestEveryTruncationAndFlippedBitIsAnError(t *testing.T) {
	content := encoded(t, quantized())
	path := written(t, content)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	for i, b := range content {
		for _, mask := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 0} {
			_, err := file.WriteAt([]byte{b ^ mask}, int64(i))
			require.NoError(t, err)
			if mask != 0 {
				_, err = Load(path)
				require.ErrorContains(t, err, path, "byte %d, mask %d", i, mask)
			}
		}
	}
	_, err = Load(path)
	require.NoError(t, err)
	for size := len(content) - 1; size >= 0; size-- {
		require.NoError(t, file.Truncate(int64(size)))
		_, err = Load(path)
		require.ErrorContains(t, err, path, "size %d", size)
		require.ErrorIs(t, err, ErrDamaged, "size %d", size)
	}
	_, err = Decode(append(content, 0))
	assert.ErrorIs(t, err, ErrDamaged)
}

func TestNewerVersionIsRefusedByName(t *testing.T) {
	newer := edited(t, encoded(t, quantized()), `"format_version":"3"`, `"format_version":"12"`)
	for _, content := range [][]byte{newer, sealed(newer)} {
		_, err := Decode(content)
		require.ErrorIs(t, err, ErrNewer)
		assert.ErrorContains(t, err, "format version 12")
	}
}

func TestInconsistentFilesAreRefused(t *testing.T) {
	parts, err := quantized().encodeAs(nil)
	require.NoError(t, err)
	content := bytes.Join(parts, nil)
	for _, c := range []struct{ from, to, want string }{
		{`\"op\":\"linear\"`, `\"op\":\"fourier\"`, `node "narrow" (fourier): the operation is unknown`},
		{`\"signed\":true`, `\"novel\":true`, `unknown field "novel"`},
		{`[\"x\",`, `[\"wide\",`, `operand "wide" does not come before it`},
		{`\"tensor\":\"wide.weight\"`, `\"tensor\":\"narrow.bias\"`, "used twice"},
		{`\"bits\":4`, `\"bits\":4,\"packed_shape\":[1,2000000000]`, "does not hold the shape"},
		{`\"op\":\"input\"`, `\"op\":\"input\",\"observer\":0`, "no observer 0"},
		{`\"node\":\"wide\"`, `\"node\":\"gone\"`, "not a node of the model"},
		{`"dtype":"I32"`, `"dtype":"C64"`, `"C64" is unknown`},
		{`"shape":[2,1]`, `"shape":[2000000000]`, "its offsets are"},
		{`"shape":[2,1]`, `"shape":[65536,65536]`, "limit"},
		{`\"nodes\":[`, `\"nodes\":[` + strings.Repeat("{},", MaxNodes), "limit of 100000 nodes"},
		{`"format":`, strings.Repeat(" ", MaxHeaderSize) + `"format":`, "past the limit"},
	} {
		_, err := Decode(sealed(edited(t, content, c.from, c.to)))
		assert.ErrorContains(t, err, c.want)
	}
	_, err = decode(bytes.NewReader(content), MaxFileSize+1)
	assert.ErrorContains(t, err, "past the limit")
}

func TestOtherFilesAreToldApart(t *testing.T) {
	for _, c := range []struct {
		content     string
		safetensors bool
		want        string
	}{
		{"\x08\x08\x12\x07pytorch\x1a\x042.10:\x00", false, "ONNX"},
		{"version https://git-lfs.github.com/spec/v1\n", false, "git lfs pull"},
		{"\x20\x00\x00\x00\x00\x00\x00\x00" + `{"__metadata__":{"format":"pt"}}`, true, "without a graph"},
	} {
		path := written(t, []byte(c.content))
		is, err := Sniff(path)
		require.NoError(t, err)
		assert.Equal(t, c.safetensors, is)
		_, err = Load(path)
		require.ErrorIs(t, err, ErrNotModel)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := Load(t.TempDir())
	assert.ErrorContains(t, err, "folder")
}

func TestWhatWouldNotLoadAgainIsNotSaved(t *testing.T) {
	for want, spoil := range map[string]func(*File){
		"has no output":          func(f *File) { f.Graph.Outputs = nil },
		"no graph":               func(f *File) { f.Graph = nil },
		"UTF-8":                  func(f *File) { f.State = map[string]string{"random": "\xff"} },
		"2 values of f32, not 1": func(f *File) { f.Tensors = map[string]*graph.Tensor{"m": graph.Floats([]float32{1}, 2)} },
		"cannot be stored":       func(f *File) { f.Graph.Nodes[0].Alpha = float32(math.NaN()) },
		"not been rounded to f16": func(f *File) {
			f.Graph = halves().Graph
			f.Graph.Find("f16.weight").Value.Floats[0] = 0.1
		},
	} {
		f, path := quantized(), written(t, []byte("earlier"))
		spoil(f)
		assert.ErrorContains(t, f.Save(path), want)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "earlier", string(content))
	}
}

func TestPackedCodesOfEarlierVersionsLieEndToEnd(t *testing.T) {
	for bits := 2; bits <= maxPackedBits; bits++ {
		for count := 1; count <= 40; count++ {
			codes, want := make([]int8, count), make([]uint8, (count*bits+7)/8)
			for i := range codes {
				codes[i] = int8((i*5+count)%(1<<bits) - 1<<(bits-1))
				for bit := range bits {
					at := i*bits + bit
					want[at/8] |= uint8(codes[i]>>bit&1) << (at % 8)
				}
			}
			require.Equal(t, codes, unpack(want, count, bits))
		}
	}
}

func inPython(t *testing.T, f *File) (tensors map[string][]float32) {
	check := exec.CommandContext(t.Context(), testkit.Setting(t, "QAT_PYTHON"), "-B", "testdata/check.py", written(t, encoded(t, f)))
	check.Stderr = t.Output()
	out, err := check.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(out, &tensors))
	return tensors
}

func TestPythonOpensPlainFiles(t *testing.T) {
	f := halves()
	f.Tensors = map[string]*graph.Tensor{"rate": graph.Floats([]float32{0.5})}
	assert.Equal(t, map[string][]float32{
		"trainer:rate": {0.5}, "bf16.weight": {1.5, -2, 0x1p-20, 96}, "f16.weight": {1.5, -2, 0x1p-20, 96},
	}, inPython(t, f))
}

// BenchmarkLoad reads about as many weights as ResNet-18 has.
func BenchmarkLoad(b *testing.B) {
	const rows, columns = 512, 23_000
	for _, bits := range []int{32, 8, 4} {
		b.Run(fmt.Sprint(bits, "bits"), func(b *testing.B) {
			f, weights := quantized(), graph.Floats(make([]float32, rows*columns), rows, columns)
			if bits <= 8 {
				weights = &graph.Tensor{DType: graph.I8, Shape: weights.Shape, Int8s: normalCodes(rows*columns, 2), Bits: bits}
			}
			f.Tensors = map[string]*graph.Tensor{"weights": weights}
			path := written(b, encoded(b, f))
			for b.Loop() {
				_, err := LoadFile(path)
				require.NoError(b, err)
			}
		})
	}
}
