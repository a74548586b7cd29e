package modelfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"sort"
	"strconv"

	"github.com/qatkit/qatkit/internal/naming"
)

// A safetensors file is the length of its header, the header in JSON, and the bytes of its tensors.
// Ours always open the header in the same way, which gives the checksum a fixed place.
const (
	lengthSize  = 8
	metadataKey = "__metadata__"
	opening     = `{"` + metadataKey + `":{"crc32":"`
	checksumAt  = lengthSize + len(opening)
	// blankChecksum stands in the place of the checksum while that is computed.
	blankChecksum = "00000000"
	checksumEnd   = checksumAt + len(blankChecksum)
	formatName    = "qatkit"
)

type metadata struct {
	Checksum string `json:"crc32"`
	Format   string `json:"format"`
	Version  string `json:"format_version"`
	Graph    string `json:"graph,omitempty"`
}

// entry is a tensor as the header lists it.
type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// container is the content of a safetensors file.
type container struct {
	version int
	graph   string
	arrays  map[string]array
}

// parts gives the bytes of the file in order. Most share their memory with the tensors.
func (c *container) parts() ([][]byte, error) {
	// With the widest types first, every tensor is aligned for readers that map the file.
	keys := slices.SortedFunc(maps.Keys(c.arrays), func(a, b string) int {
		return cmp.Or(elementTypes[c.arrays[b].dtype].size-elementTypes[c.arrays[a].dtype].size, cmp.Compare(a, b))
	})
	parts, entries := [][]byte{nil}, make(map[string]entry, len(keys))
	var end int64
	for _, key := range keys {
		a := c.arrays[key]
		content := elementTypes[a.dtype].bytes(a.values)
		entries[key] = entry{a.dtype, append([]int{}, a.shape...), [2]int64{end, end + int64(len(content))}}
		parts, end = append(parts, content), end+int64(len(content))
	}
	head, err := encodeHeader(metadata{blankChecksum, formatName, strconv.Itoa(c.version), c.graph}, entries)
	if err != nil {
		return nil, err
	}
	if err := checkSizes(int64(len(head))+end, uint64(len(head)-lengthSize)); err != nil {
		return nil, err
	}
	parts[0] = head
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	copy(head[checksumAt:], formatChecksum(sum))
	return parts, nil
}

func formatChecksum(sum uint32) string { return fmt.Sprintf("%08x", sum) }

// encodeHeader gives all that comes before the tensors.
func encodeHeader(meta metadata, entries map[string]entry) ([]byte, error) {
	first, err := json.Marshal(map[string]metadata{metadataKey: meta})
	if err != nil {
		return nil, err
	}
	head := append(make([]byte, lengthSize), first...)
	if len(entries) > 0 {
		rest, err := json.Marshal(entries)
		if err != nil {
			return nil, err
		}
		head[len(head)-1] = ','
		head = append(head, rest[1:]...)
	}
	for len(head)%8 != 0 {
		head = append(head, ' ')
	}
	binary.LittleEndian.PutUint64(head, uint64(len(head)-lengthSize))
	return head, nil
}

func checkSizes(file int64, header uint64) error {
	if file > MaxFileSize {
		return fmt.Errorf("a file of %d bytes is past the limit of %d", file, MaxFileSize)
	}
	if header > MaxHeaderSize {
		return fmt.Errorf("a header of %d bytes is past the limit of %d", header, MaxHeaderSize)
	}
	return nil
}

// isSafetensors looks at the first bytes of a file. No ONNX file has four zeros where the top of
// the length is; a damaged length is still recognized by what follows it.
func isSafetensors(start []byte) bool {
	return isOurs(start) || len(start) > lengthSize && string(start[4:lengthSize+1]) == "\x00\x00\x00\x00{"
}

func isOurs(start []byte) bool {
	return len(start) >= checksumAt && string(start[lengthSize:checksumAt]) == opening
}

// readContainer reads each tensor straight into its slice, and sums the bytes as they pass.
func readContainer(r io.Reader, size int64) (*container, error) {
	head, err := readHead(r, size)
	if err != nil {
		return nil, err
	}
	stated, sum := "", crc32.NewIEEE()
	if isOurs(head) && len(head) >= checksumEnd {
		stated = string(head[checksumAt:checksumEnd])
		copy(head[checksumAt:], blankChecksum)
	}
	_, _ = sum.Write(head)
	body := bufio.NewReader(io.TeeReader(r, sum))

	c, err := readContent(head[lengthSize:], body, size-int64(len(head)))
	if errors.Is(err, ErrDamaged) || stated == "" && err != nil {
		return nil, err
	}
	// Whatever else seems wrong, a wrong checksum is the better explanation.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	switch {
	case stated == formatChecksum(sum.Sum32()):
		return c, err
	case errors.Is(err, ErrNewer):
		return nil, fmt.Errorf("%w (or it is damaged: this version finds its checksum wrong)", err)
	default:
		return nil, damaged("its checksum does not match its content")
	}
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s; copy or save it again", ErrDamaged, fmt.Sprintf(format, args...))
}

// readHead gives all that comes before the tensors.
func readHead(r io.Reader, size int64) ([]byte, error) {
	start := make([]byte, min(size, int64(checksumAt)))
	if _, err := io.ReadFull(r, start); err != nil {
		return nil, err
	}
	switch {
	case size <= lengthSize:
		return nil, damaged("it has only %d bytes", size)
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return nil, fmt.Errorf("%w: it is a Git LFS pointer; fetch the model with git lfs pull", ErrNotModel)
	case !isSafetensors(start):
		return nil, fmt.Errorf("%w: it is not a safetensors file; if it is ONNX, pass it through qatctl convert", ErrNotModel)
	}
	length := binary.LittleEndian.Uint64(start)
	if length > uint64(size-lengthSize) || length < uint64(len(start)-lengthSize) {
		return nil, damaged("a header of %d bytes does not fit a file of %d", length, size)
	}
	if err := checkSizes(size, length); err != nil {
		return nil, err
	}
	head := make([]byte, lengthSize+length)
	_, err := io.ReadFull(r, head[copy(head, start):])
	return head, err
}

func parseHeader(header []byte) (fields map[string]json.RawMessage, _ error) {
	if err := json.Unmarshal(header, &fields); err != nil {
		return nil, damaged("its header is not JSON (%v)", err)
	}
	return fields, nil
}

func readContent(header []byte, body io.Reader, size int64) (*container, error) {
	fields, err := parseHeader(header)
	if err != nil {
		return nil, err
	}
	var meta metadata
	if json.Unmarshal(fields[metadataKey], &meta) != nil || meta.Format != formatName {
		return nil, fmt.Errorf("%w: it is a safetensors file without a graph; export the model to ONNX instead, or load the weights with nn.LoadState", ErrNotModel)
	}
	version, err := parseVersion(meta.Version)
	if err != nil {
		return nil, err
	}
	arrays, err := readArrays(fields, body, size)
	if err != nil {
		return nil, err
	}
	return &container{version, meta.Graph, arrays}, nil
}

// readArrays reads those that the fields of a header list, from a body of a size.
func readArrays(fields map[string]json.RawMessage, body io.Reader, size int64) (map[string]array, error) {
	delete(fields, metadataKey)
	entries := map[string]entry{}
	for key, text := range fields {
		var e entry
		if err := json.Unmarshal(text, &e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", key, err)
		}
		entries[key] = e
	}
	keys, err := storageOrder(entries, size)
	if err != nil {
		return nil, err
	}
	arrays := make(map[string]array, len(keys))
	for _, key := range keys {
		if arrays[key], err = entries[key].read(body); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", key, err)
		}
	}
	return arrays, nil
}

// storageOrder sorts the tensors by their place, and checks that they fill size bytes exactly.
func storageOrder(entries map[string]entry, size int64) ([]string, error) {
	keys := naming.Sorted(entries)
	sort.SliceStable(keys, func(i, j int) bool { return entries[keys[i]].Offsets[0] < entries[keys[j]].Offsets[0] })
	var end int64
	for _, key := range keys {
		e := entries[key]
		length, err := e.size()
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", key, err)
		}
		if want := [2]int64{end, end + length}; e.Offsets != want {
			return nil, fmt.Errorf("tensor %q: its offsets are %v, not %v", key, e.Offsets, want)
		}
		end += length
	}
	if end != size {
		return nil, damaged("it holds %d bytes of tensors where its header lists %d", size, end)
	}
	return keys, nil
}

func parseVersion(text string) (int, error) {
	version, err := strconv.Atoi(text)
	if err != nil || version < 1 {
		return 0, fmt.Errorf("the format version %q is unknown", text)
	}
	if version > Version {
		return 0, fmt.Errorf("%w: it has format version %d, and this program reads up to version %d; upgrade qatkit", ErrNewer, version, Version)
	}
	return version, nil
}
