package modelfile

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

// LoadTensors reads the tensors of any safetensors file, such as a state dict of PyTorch. Floats of 64 bits become F32.
// Booleans keep only their shape.
func LoadTensors(path string) (map[string]*graph.Tensor, error) {
	r, size, err := open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	tensors, err := readTensors(bufio.NewReader(r), size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
}

func readTensors(r *bufio.Reader, size int64) (map[string]*graph.Tensor, error) {
	if start, _ := r.Peek(checksumAt); !isSafetensors(start) {
		return nil, errors.New("it is not a safetensors file; in Python, write it with safetensors.torch.save_file(model.state_dict(), path)")
	}
	head, err := readHead(r, size)
	if err != nil {
		return nil, err
	}
	fields, err := parseHeader(head[lengthSize:])
	if err != nil {
		return nil, err
	}
	arrays, err := readArrays(fields, r, size-int64(len(head)))
	if err != nil {
		return nil, err
	}
	tensors := make(map[string]*graph.Tensor, len(arrays))
	for key, a := range arrays {
		if doubles, ok := a.values.([]float64); ok {
			singles := make([]float32, len(doubles))
			for i, v := range doubles {
				singles[i] = float32(v)
			}
			a.dtype, a.values = "F32", singles
		}
		if tensors[key], err = tensorOf(a, &tensorRecord{Bits: 8}); err != nil {
			tensors[key] = &graph.Tensor{Shape: a.shape}
		}
	}
	return tensors, nil
}
