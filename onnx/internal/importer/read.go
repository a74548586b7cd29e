package importer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

const (
	// MaxFileBytes is protobuf's own limit.
	MaxFileBytes = math.MaxInt32
	// maxFields bounds what decoding allocates: two bytes of a file can stand for a whole message.
	maxFields = 1 << 21
	maxNodes  = 100_000
	// maxGraphNodes bounds the operations that the nodes become, and maxNesting branches and functions within others.
	maxGraphNodes = 10 * maxNodes
	maxNesting    = 32
)

var errNotONNX = errors.New("it is not an ONNX model, or it is damaged or cut short; export or copy it again")

// ReadFile reads a file that is within the limit.
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: it is not a regular file", path)
	case info.Size() > MaxFileBytes:
		return nil, fmt.Errorf("%s: its %d bytes are more than ONNX's limit of 2 GiB", path, info.Size())
	}
	return os.ReadFile(path)
}

// Parse decodes a file that is within the limits.
func Parse(data []byte) (*pb.Model, error) {
	model := new(pb.Model)
	if err := new(census).count(data, model.ProtoReflect().Descriptor()); err != nil {
		return nil, err
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, model); err != nil || model.Graph == nil {
		return nil, errNotONNX
	}
	return model, nil
}

// census holds a file to its limits before it is decoded.
type census struct{ fields, nodes, graphs int }

// count walks a message without allocating.
func (c *census) count(data []byte, message protoreflect.MessageDescriptor) error {
	if message.Name() == "Node" {
		if c.nodes++; c.nodes > maxNodes {
			return fmt.Errorf("it has more than the limit of %d nodes", maxNodes)
		}
	}
	if message.Name() == "Graph" { // which is the one way in which the schema nests
		if c.graphs++; c.graphs > maxNesting {
			return fmt.Errorf("its branches nest deeper than the limit of %d", maxNesting)
		}
		defer func() { c.graphs-- }()
	}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return errNotONNX
		}
		if c.fields++; c.fields > maxFields {
			return fmt.Errorf("it has more than the limit of %d protobuf fields", maxFields)
		}
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(data)
			inner, _ := protowire.ConsumeBytes(data[tag:])
			if err := c.count(inner, field.Message()); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}

// reader decodes the tensors of one model.
type reader struct {
	wire.Budget
	// path is that of the model; it is empty for one that came as bytes.
	path   string
	onRead func(path string) error
	opened map[string]bool
}

func (r *reader) tensor(t *pb.Tensor) *wire.Array {
	e := wire.Element(t.GetElement())
	if _, known := wire.Elements[e]; !known {
		refusef("its elements are of %v, which is not supported", e)
	}
	shape := narrowAll(t.GetDims())
	n := must(wire.Count(shape))
	size := (int64(n)*int64(wire.Elements[e].Bits) + 7) / 8
	raw := t.GetRaw()
	if t.GetLocation() == 1 {
		raw = r.external(t, size)
	} else if raw == nil {
		raw = listedBytes(t, e)
	}
	if int64(len(raw)) != size {
		refusef("shape %v of %v needs %d bytes, but the file holds %d", shape, e, size, len(raw))
	}
	if wire.Elements[e].Bits == 8*e.Size() {
		return &wire.Array{Element: e, Shape: shape, Data: raw}
	}
	a := r.Array(e, shape)
	for i := range n {
		a.Set(i, unpack(raw, e, i))
	}
	return a
}

func narrowAll(list []int64) []int {
	var result []int
	for _, v := range list {
		result = append(result, wire.Narrow(v))
	}
	return result
}

// listedBytes gives the raw form of a tensor that lists its elements.
func listedBytes(t *pb.Tensor, e wire.Element) []byte {
	if list, ok := map[wire.Element]any{wire.F32: t.Floats, wire.F64: t.Doubles, wire.I64: t.Int64S}[e]; ok {
		raw, _ := binary.Append(nil, binary.LittleEndian, list) // slices of numbers always encode
		return raw
	}
	var raw []byte
	width := max(wire.Elements[e].Bits/8, 1)
	for _, v := range t.Uint64S {
		raw = binary.LittleEndian.AppendUint64(raw, v)[:len(raw)+width]
	}
	for _, v := range t.Int32S {
		raw = binary.LittleEndian.AppendUint32(raw, uint32(v))[:len(raw)+width]
	}
	return raw
}

// unpack reads an element of a type that an array stores at another width than a file.
func unpack(raw []byte, e wire.Element, i int) float64 {
	switch e {
	case wire.F16:
		return float64(half.FromF16(binary.LittleEndian.Uint16(raw[2*i:])))
	case wire.BF16:
		return float64(half.FromBF16(binary.LittleEndian.Uint16(raw[2*i:])))
	case wire.I32:
		return float64(int32(binary.LittleEndian.Uint32(raw[4*i:])))
	case wire.U32:
		return float64(binary.LittleEndian.Uint32(raw[4*i:]))
	case wire.I16:
		return float64(int16(binary.LittleEndian.Uint16(raw[2*i:])))
	case wire.U16:
		return float64(binary.LittleEndian.Uint16(raw[2*i:]))
	case wire.U4:
		return float64(raw[i/2] >> (i % 2 * 4) & 15)
	case wire.I4:
		return float64(int8(raw[i/2]>>(i%2*4)<<4) >> 4)
	default:
		return float64(raw[i])
	}
}

// external reads the bytes of a tensor from a file in the model's folder. Neither a path nor a
// symbolic link may lead out of it, so that a model cannot copy other files into its weights.
func (r *reader) external(t *pb.Tensor, size int64) []byte {
	entries := map[string]string{"offset": "0", "length": strconv.FormatInt(size, 10)}
	for _, entry := range t.GetExternal() {
		entries[entry.GetKey()] = entry.GetValue()
	}
	name := filepath.Clean(filepath.FromSlash(entries["location"]))
	if r.path == "" {
		refusef("its data is in the file %q, so load the model from its path", name)
	}
	folder, file := r.locate(name)
	root := must(os.OpenRoot(folder))
	defer root.Close()
	info, err := root.Stat(file)
	if err != nil {
		refusef("its external data must be in the model's folder: %w", err)
	}
	offset, err := strconv.ParseInt(entries["offset"], 10, 64)
	if !info.Mode().IsRegular() || err != nil || offset < 0 || offset > info.Size()-size ||
		entries["length"] != strconv.FormatInt(size, 10) {
		refusef("it needs %d bytes, but %s bytes at offset %s of %q (%d bytes) do not give them",
			size, entries["length"], entries["offset"], name, info.Size())
	}
	if !r.opened[name] {
		r.opened[name] = true
		r.Earn(int(min(info.Size(), MaxFileBytes)))
	}
	r.Spend(size)
	if r.onRead != nil {
		check(r.onRead(filepath.Join(filepath.Dir(r.path), name)))
	}
	content := must(root.Open(file))
	defer content.Close()
	raw := make([]byte, size)
	must(io.ReadFull(io.NewSectionReader(content, offset, size), raw))
	return raw
}

// locate gives the folder of a file of external data, and its name there. In a hub's cache the model and its data are both
// links, and the folder is the one that they lead into.
func (r *reader) locate(name string) (folder, file string) {
	folder = filepath.Dir(r.path)
	model, modelErr := filepath.EvalSymlinks(r.path)
	data, dataErr := filepath.EvalSymlinks(filepath.Join(folder, name))
	if modelErr == nil && dataErr == nil && filepath.IsLocal(name) && filepath.Dir(model) == filepath.Dir(data) {
		return filepath.Dir(data), filepath.Base(data)
	}
	return folder, name
}

// Tensor reads a tensor that has no external data.
func Tensor(t *pb.Tensor) (_ *wire.Array, err error) {
	defer panics.Refused(&err)
	return (&reader{Budget: wire.Budget{Left: wire.SpareBytes}}).tensor(t), nil
}
