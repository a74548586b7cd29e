package modelfile

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A converted integer model is compact: its graph and its small arrays are deflated into one tensor, and the bytes of
// its weights are joined in another. The key of such an array says what it is, as "scales F32 24", and it is the next
// in its section. So it costs a few bytes, where an entry of the header costs a hundred.
const (
	indexKey, weightsKey = "index", "weights"
	// plainPrefix starts the key of an array that is a tensor of its own in a compact file.
	plainPrefix = "plain:"
	// Arrays from largeArray bytes on are deflated only if that halves them, since inflating is slow.
	largeArray = 1 << 16
)

// sections lists those of the index, after the graph. Like numbers deflate best together.
var sections = []string{"scales F32", "zeros U8", "zeros I8", "classes U8", "values I32", "values I64", "values F32", "values BF16", "values F16", "values U8"}

// compact holds the content of the two tensors.
type compact struct {
	sections map[string][]byte
	weights  []byte
	// unfolded counts the bytes that the sections and the coded weights stand for, and limit is the most that a reader allows.
	unfolded, limit int64
}

// unfoldsTo gives the most bytes that a compact file of a size may stand for.
func unfoldsTo(size int64) int64 {
	return min(MaxExpansion*size, MaxFileSize, math.MaxInt)
}

// put appends an array and gives its key, or "" if it had better be a tensor of its own.
func (c *compact) put(role string, a array) string {
	section, content := role+" "+a.dtype, elementTypes[a.dtype].bytes(a.values)
	switch {
	case section == "values I8":
		c.weights = append(c.weights, content...)
	case !slices.Contains(sections, section), role == "values" && len(content) >= largeArray && len(deflate(planes(a.dtype, content[:largeArray])...)) > largeArray/2:
		return ""
	default:
		c.sections[section], c.unfolded = append(c.sections[section], content...), c.unfolded+int64(len(content))
	}
	for _, size := range a.shape {
		section += " " + strconv.Itoa(size)
	}
	return section
}

// take undoes put.
func (c *compact) take(key string) (array, error) {
	words := strings.Split(key, " ")
	if len(words) < 2 {
		return array{}, errMissing(key)
	}
	e := entry{DType: words[1], Shape: make([]int, len(words)-2)}
	for axis, word := range words[2:] {
		e.Shape[axis], _ = strconv.Atoi(word) // and 0 is no size
	}
	size, err := e.size()
	if err != nil {
		return array{}, fmt.Errorf("tensor %q: %w", key, err)
	}
	var content []byte
	if section := words[0] + " " + words[1]; section == "values I8" {
		content, c.weights = cutFront(c.weights, size)
	} else {
		content, c.sections[section] = cutFront(c.sections[section], size)
	}
	if content == nil {
		return array{}, errMissing(key)
	}
	return e.read(bytes.NewReader(content))
}

// cutFront gives nil and all of content if that is too short.
func cutFront(content []byte, size int64) (front, rest []byte) {
	if size < 0 || size > int64(len(content)) {
		return nil, content
	}
	return content[:size:size], content[size:]
}

// planes gives the first bytes of all elements, then their second bytes, and so on. Signed integers are first
// zigzagged, so that the high bytes of small ones are 0.
func planes(dtype string, content []byte) [][]byte {
	width := elementTypes[dtype].size
	all := make([][]byte, width)
	for element := range slices.Chunk(content, width) {
		var word [8]byte
		if copy(word[:], element); isWideInteger(dtype) {
			spare := 64 - 8*width
			v := int64(binary.LittleEndian.Uint64(word[:])) << spare >> spare
			binary.LittleEndian.PutUint64(word[:], uint64(v<<1^v>>63))
		}
		for i := range all {
			all[i] = append(all[i], word[i])
		}
	}
	return all
}

func isWideInteger(dtype string) bool { return dtype == "I32" || dtype == "I64" }

// unplaned undoes planes, whose results are joined.
func unplaned(dtype string, joined []byte) []byte {
	width, zigzagged := elementTypes[dtype].size, isWideInteger(dtype)
	count := len(joined) / width
	content := make([]byte, 0, len(joined)+8)
	for i := range count {
		var word uint64
		for plane := range width {
			word |= uint64(joined[plane*count+i]) << (8 * plane)
		}
		if zigzagged {
			word = word>>1 ^ -(word & 1)
		}
		content = binary.LittleEndian.AppendUint64(content, word)[:len(content)+width]
	}
	return content
}

// deflate gives each part that is worth it a Huffman code of its own.
func deflate(parts ...[]byte) []byte {
	const worth = 128
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, flate.DefaultCompression) // a valid level, and a writer that cannot fail
	for _, part := range parts {
		if _, _ = w.Write(part); len(part) >= worth {
			_ = w.Flush()
		}
	}
	_ = w.Close()
	return deflated.Bytes()
}

// tensors gives the index and the weights. The index starts with the length of the graph and of each section, as varints.
func (c *compact) tensors(text []byte) (index, weights array) {
	lengths, parts := binary.AppendUvarint(nil, uint64(len(text))), [][]byte{text}
	for _, section := range sections {
		lengths, parts = binary.AppendUvarint(lengths, uint64(len(c.sections[section]))), append(parts, planes(dtypeOf(section), c.sections[section])...)
	}
	return byteRow(append(lengths, deflate(parts...)...)), byteRow(c.weights)
}

func dtypeOf(section string) string { return section[strings.IndexByte(section, ' ')+1:] }

func byteRow(content []byte) array { return array{"U8", []int{len(content)}, content} }

var errIndex = errors.New("its index cannot be read")

// openCompact takes the two tensors out of those of a file of a size, and gives the graph as JSON.
func openCompact(arrays map[string]array, size int64) (c *compact, text []byte, err error) {
	c = &compact{sections: map[string][]byte{}, limit: unfoldsTo(size)}
	index, _ := arrays[indexKey].values.([]byte)
	c.weights, _ = arrays[weightsKey].values.([]byte)
	delete(arrays, indexKey)
	delete(arrays, weightsKey)
	r, lengths := bytes.NewReader(index), make([]uint64, 1+len(sections))
	for i := range lengths {
		if lengths[i], err = binary.ReadUvarint(r); err != nil {
			return nil, nil, errIndex
		}
		if err := c.claim(lengths[i]); err != nil {
			return nil, nil, err
		}
	}
	if err := checkSizes(size, lengths[0]); err != nil {
		return nil, nil, err
	}
	inflated := flate.NewReader(r)
	for i, length := range lengths {
		part := make([]byte, length)
		if _, err := io.ReadFull(inflated, part); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", errIndex, err)
		}
		if i == 0 {
			text = part
		} else {
			c.sections[sections[i-1]] = unplaned(dtypeOf(sections[i-1]), part)
		}
	}
	return c, text, nil
}

var errExpansion = fmt.Errorf("it would unfold to more than the limit of %d times its size, or of %d bytes", MaxExpansion, MaxFileSize)

// claim comes before anything is allocated for so many bytes.
func (c *compact) claim(size uint64) error {
	if size > uint64(c.limit-c.unfolded) {
		return errExpansion
	}
	c.unfolded += int64(size)
	return nil
}
