//go:build linux && !race

package limits_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/onnx"
)

// modelFile gives a converted model with a right checksum. Its output is the node y.
func modelFile(nodes, tensors, body string) []byte {
	description := `{"stage":"converted","outputs":[{"name":"y","node":"y"}],"nodes":[` + nodes + `]}`
	header := fmt.Sprintf(`{"__metadata__":{"crc32":"00000000","format":"qatkit","format_version":"1","graph":%q}%s}`, description, tensors)
	content := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+body...)
	copy(content[34:], fmt.Sprintf("%08x", crc32.ChecksumIEEE(content)))
	return content
}

func withTensor(shape string) func() []byte {
	return text(string(modelFile("", `,"w":{"dtype":"F32","shape":`+shape+`,"data_offsets":[0,4000000000]}`, "")))
}

// withNode gives a model in which y reads the input x, or a constant c, of the shape dims.
func withNode(dims, y string) func() []byte {
	nodes := `{"name":"x","op":"input","dims":` + dims + `},{"name":"c","op":"param","value":{"tensor":"c"}},{"name":"y",` + y + `}`
	return text(string(modelFile(nodes, `,"c":{"dtype":"F32","shape":[1,1,1,1],"data_offsets":[0,4]}`, "\x00\x00\x00\x00")))
}

func resize(operand, sizes string) string {
	return `"op":"resize","inputs":["` + operand + `"],"resize":{"sizes":` + sizes + `,"sampling":"linear","alignment":"half_pixel"}`
}

func loadAndRun(path string) error {
	m, err := infer.Load(path)
	if err != nil {
		return err
	}
	shape := m.Inputs()[0].Shape
	if _, err := m.Run(infer.Tensor{Shape: shape, Floats: make([]float32, graph.Elements(shape))}); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func TestModelFiles(t *testing.T) {
	const memory, pixel = "more than the memory limit", "[1,1,1,1]"
	length := func(header uint64) func() []byte {
		return text(string(binary.LittleEndian.AppendUint64(nil, header)) + "{")
	}
	requireRefused(t, []pastLimit{
		{"file", length(64), modelfile.MaxFileSize + 1, loadAndRun, "past the limit of 4294967296"},
		{"header", length(2 << 30), 3 << 30, loadAndRun, "past the limit of 16777216"},
		{"nodes", func() []byte { return modelFile(strings.Repeat("{},", modelfile.MaxNodes)+"{}", "", "") }, 0, loadAndRun, "limit of 100000 nodes"},
		{"rank", withTensor("[1,1,1,1,1,1,1,1,1]"), 0, loadAndRun, "limit of 8"},
		{"elements", withTensor("[65536,32768]"), 0, loadAndRun, "limit of 2147483647 elements"},
		{"tensor that the file lacks", withTensor("[1000000000]"), 0, loadAndRun, "where its header lists 4000000000"},
		{"elements of an activation", withNode(pixel, resize("x", "[65536,32768]")), 0, loadAndRun, "limit of 2147483647 elements"},
		{"window", withNode(pixel, `"op":"max_pool","inputs":["x"],"window":{"size":[1,32769]}`), 0, loadAndRun, "between 1 and 32768"},
		{"memory for an image", withNode(pixel, resize("x", "[40000,40000]")), 0, loadAndRun, memory},
		{"memory for a line", withNode("[1,1,1]", resize("x", "[2000000000]")), 0, loadAndRun, memory},
		{"memory for a constant", withNode(pixel, resize("c", "[1,2000000000]")), 0, loadAndRun, memory},
		{"memory for a padding", withNode(pixel, `"op":"pad","inputs":["x"],"pad":{"before":[20000,20000],"after":[20000,20000],"mode":"circular"}`), 0, loadAndRun, memory},
		{"memory for a pooling", withNode(pixel, `"op":"avg_pool","inputs":["x"],"window":{"size":[1,1],"before":[20000,20000],"after":[20000,20000]}`), 0, loadAndRun, memory},
		{"memory for a convolution", withNode(pixel, `"op":"conv","inputs":["x","c"],"groups":1,"window":{"size":[1,1],"before":[20000,20000],"after":[20000,20000]}`), 0, loadAndRun, memory},
		{"arena", text(string(modelFile(`{"name":"x","op":"input","dims":[1,1,1]},{"name":"wide",`+resize("x", "[2000000000]")+
			`},{"name":"y","op":"global_max_pool","inputs":["wide"]}`, "", ""))), 0, loadAndRun, memory},
	})
}

// message gives a protobuf field that holds the parts.
func message(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func integers(number protowire.Number, values ...uint64) (fields []byte) {
	for _, v := range values {
		fields = protowire.AppendVarint(protowire.AppendTag(fields, number, protowire.VarintType), v)
	}
	return fields
}

// onnxFile gives a model of opset 17, whose graph is `count` times these fields.
func onnxFile(count int, fields ...[]byte) func() []byte {
	return func() []byte {
		return slices.Concat(message(8, integers(2, 17)), message(7, slices.Repeat(slices.Concat(fields...), count)))
	}
}

// onnxNode reads w and gives y.
func onnxNode(op string) []byte {
	return message(1, message(1, []byte("w")), message(2, []byte("y")), message(4, []byte(op)))
}

// onnxWeight gives w, of int64.
func onnxWeight(dims []uint64, values ...uint64) []byte {
	return message(5, integers(1, dims...), integers(2, 7), integers(7, values...), message(8, []byte("w")))
}

func TestONNXFiles(t *testing.T) {
	load := func(path string) error {
		_, err := onnx.Load(path)
		return err
	}
	identity := onnxNode("Identity")
	requireRefused(t, []pastLimit{
		{"file", onnxFile(0), 2 << 30, load, "limit of 2 GiB"},
		{"fields", onnxFile(10_000_000, message(5)), 0, load, "limit of 2097152 protobuf fields"},
		{"nodes", onnxFile(2_000_000, message(1)), 0, load, "limit of 100000 nodes"},
		{"rank", onnxFile(1, identity, onnxWeight(slices.Repeat([]uint64{1}, 9), 0)), 0, load, "limit of 8"},
		{"elements", onnxFile(1, identity, onnxWeight([]uint64{65536, 32768})), 0, load, "limit of 2147483647 elements"},
		{"tensor that the file lacks", onnxFile(1, identity, onnxWeight([]uint64{2e9})), 0, load, "but the file holds 0"},
		{"constants", onnxFile(1, onnxNode("ConstantOfShape"), onnxWeight([]uint64{1}, 2e9)), 0, load, "limit of 256 MiB"},
	})
}
