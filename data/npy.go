package data

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

const (
	npyMagic = "\x93NUMPY"
	// maxNPYHeader is far above the header of any array of numbers.
	maxNPYHeader = 1 << 16
)

// The header is a Python dictionary with these three keys.
var (
	descrKey   = npyKey("descr", `['"]([^'"]*)['"]|\[`)
	fortranKey = npyKey("fortran_order", `(True|False)`)
	shapeKey   = npyKey("shape", `\(([^)]*)\)`)
)

func npyKey(name, value string) *regexp.Regexp {
	return regexp.MustCompile(`['"]` + name + `['"]\s*:\s*(?:` + value + `)`)
}

// readNPYHeader leaves r at the first element of a file of at most size bytes.
func readNPYHeader(r io.Reader, size int64) (storedArray, error) {
	start := make([]byte, len(npyMagic)+2)
	if _, err := io.ReadFull(r, start); err != nil {
		return storedArray{}, orTruncated(err)
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return storedArray{}, errors.New("it is not in NumPy's format")
	}
	major, minor := start[len(npyMagic)], start[len(npyMagic)+1]
	lengthSize := map[byte]int{1: 2, 2: 4, 3: 4}[major]
	if lengthSize == 0 || minor != 0 {
		return storedArray{}, fmt.Errorf("the NPY version %d.%d is not 1.0, 2.0 or 3.0", major, minor)
	}
	var field [4]byte
	if _, err := io.ReadFull(r, field[:lengthSize]); err != nil {
		return storedArray{}, orTruncated(err)
	}
	length := binary.LittleEndian.Uint32(field[:])
	if length > maxNPYHeader {
		return storedArray{}, fmt.Errorf("a header of %d bytes is past the limit of %d", length, maxNPYHeader)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(r, header); err != nil {
		return storedArray{}, orTruncated(err)
	}
	s, err := parseNPYHeader(string(header))
	if err != nil {
		return s, err
	}
	return s, s.check(size - int64(len(start)+lengthSize+len(header)))
}

func parseNPYHeader(header string) (storedArray, error) {
	descr, fortran := descrKey.FindStringSubmatch(header), fortranKey.FindStringSubmatch(header)
	shape := shapeKey.FindStringSubmatch(header)
	if descr == nil || fortran == nil || shape == nil {
		return storedArray{}, fmt.Errorf("its header %.100q lacks the type, the order or the shape", header)
	}
	code := strings.TrimLeft(descr[1], "<>|=")
	s := storedArray{element: elementTypes[code], order: rawbytes.Native, columnMajor: fortran[1] == "True"}
	if s.element.read == nil {
		return s, fmt.Errorf("it holds %s; save it with astype(numpy.float32)", describeType(code))
	}
	switch descr[1][0] {
	case '<':
		s.order = rawbytes.Little
	case '>':
		s.order = rawbytes.Big
	}
	for _, text := range strings.Fields(strings.ReplaceAll(shape[1], ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(text, "L")) // as Python 2 wrote them
		if err != nil || size < 0 {
			return s, fmt.Errorf("the shape (%.100s) is not a list of sizes within the limits", shape[1])
		}
		s.shape = append(s.shape, size)
	}
	return s, nil
}

func describeType(code string) string {
	if code == "" {
		return "records"
	}
	kind, known := map[byte]string{
		'O': "pickled objects", 'U': "text", 'S': "text", 'c': "complex numbers", 'M': "dates", 'm': "durations",
		'f': "long doubles, whose layout depends on the machine",
	}[code[0]]
	if !known {
		return fmt.Sprintf("elements of the type %.20q", code)
	}
	return kind
}

func writeNPY(w io.Writer, a Array) error {
	descr, elements := "<f4", rawbytes.LittleEndian(a.Floats)
	switch {
	case len(a.Uint8s) > 0 && a.Type == graph.Bool:
		descr, elements = "|b1", a.Uint8s
	case len(a.Uint8s) > 0:
		descr, elements = "|u1", a.Uint8s
	case len(a.Int8s) > 0:
		descr, elements = "|i1", rawbytes.LittleEndian(a.Int8s)
	case len(a.Int64s) > 0:
		var err error
		if descr, elements, err = narrowed(a.Int64s, cmp.Or(a.Type, graph.I64)); err != nil {
			return fmt.Errorf("array %q: %w", a.Name, err)
		}
	}
	var shape string
	for _, size := range a.Shape {
		shape += strconv.Itoa(size) + ","
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descr, shape)
	// Spaces and a newline bring the elements to a multiple of 64 bytes.
	const prefix = npyMagic + "\x01\x00"
	header += strings.Repeat(" ", 63-(len(prefix)+2+len(header))%64) + "\n"
	if _, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(prefix), uint16(len(header))), header...)); err != nil {
		return err
	}
	_, err := w.Write(elements)
	return err
}

// narrowed gives the description and the bytes of integers of a type.
func narrowed(values []int64, to graph.DType) (descr string, elements []byte, _ error) {
	for code, e := range elementTypes {
		if e.integer == to {
			descr = "<" + code
		}
	}
	for _, v := range values {
		if descr == "" || to.Wrap(v) != v {
			return "", nil, fmt.Errorf("the value %d is not one of the type %q", v, to)
		}
		elements = binary.LittleEndian.AppendUint64(elements, uint64(v))[:len(elements)+to.Size()]
	}
	return descr, elements, nil
}
