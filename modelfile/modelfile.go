// Package modelfile saves graphs as safetensors files and loads them.
//
// A file holds the graph and a format version in its metadata, and a checksum of every byte. The
// same graph always gives the same bytes, and one file serves every CPU. Only verified graphs are
// saved or returned.
package modelfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
)

// Version is the format version that files are written in. All earlier ones are read.
const Version = 3

// Limits on a file, checked before anything is allocated for what they bound.
const (
	MaxFileSize   int64 = 4 << 30
	MaxHeaderSize       = 16 << 20
	MaxNodes            = 100_000
	// MaxExpansion bounds the bytes that a file unfolds to, as a multiple of its own. Even zeros shrink less.
	MaxExpansion = 2048
)

// Errors that callers may want to tell apart with errors.Is.
var (
	ErrNotModel = errors.New("not a qatkit model")
	ErrDamaged  = errors.New("the file is damaged")
	ErrNewer    = errors.New("the file is from a newer qatkit")
)

// File is a graph together with the state of its trainer, which Load and Decode leave out.
type File struct {
	Graph *graph.Graph
	// Tensors holds named arrays such as the moments of an optimizer, and State everything else.
	Tensors map[string]*graph.Tensor
	State   map[string]string
}

// Save writes g to path. If it fails, an earlier file at path stays whole.
func Save(path string, g *graph.Graph) error { return (&File{Graph: g}).Save(path) }

// Save writes f to path. If it fails, an earlier file at path stays whole.
func (f *File) Save(path string) error {
	parts, err := f.encode()
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		for _, part := range parts {
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
		return nil
	})
}

// Encode gives the bytes that Save writes.
func Encode(g *graph.Graph) ([]byte, error) {
	parts, err := (&File{Graph: g}).encode()
	if err != nil {
		return nil, err
	}
	return bytes.Join(parts, nil), nil
}

// Load reads the graph in a file.
func Load(path string) (*graph.Graph, error) { return graphOf(LoadFile(path)) }

// Decode reads the graph in the bytes of a file. The graph shares no memory with them.
func Decode(content []byte) (*graph.Graph, error) { return graphOf(DecodeFile(content)) }

// DecodeFile is LoadFile for the bytes of a file.
func DecodeFile(content []byte) (*File, error) {
	return decode(bytes.NewReader(content), int64(len(content)))
}

func graphOf(f *File, err error) (*graph.Graph, error) {
	if err != nil {
		return nil, err
	}
	return f.Graph, nil
}

// LoadFile reads a graph and the state of its trainer.
func LoadFile(path string) (*File, error) {
	r, size, err := open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	f, err := decode(r, size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Sniff reports whether a file starts like a safetensors file, and so is for Load rather than an ONNX reader.
func Sniff(path string) (bool, error) {
	r, size, err := open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = r.Close() }()
	start := make([]byte, min(size, int64(checksumAt)))
	if _, err := io.ReadFull(r, start); err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return isSafetensors(start), nil
}

func open(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: %w: it is a folder, a pipe or a device", path, ErrNotModel)
	}
	r, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	// A trainer may have replaced the file since, so the size is that of the one now open.
	if info, err = r.Stat(); err != nil {
		return nil, 0, errors.Join(err, r.Close())
	}
	return r, info.Size(), nil
}
