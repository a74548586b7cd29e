package modelfile

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
)

// LoadTensors reads the tensors of any safetensors file, such as a PyTorch state dict. Float64 becomes F32. An empty
// tensor, or one of an unsupported dtype, keeps only its shape. Tied weights that save_model stored once appear under
// all their names, as the same *graph.Tensor.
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

// setAside gives the shapes of the tensors that no model file could hold, and has the header list their bytes instead.
func setAside(fields map[string]json.RawMessage) map[string]*graph.Tensor {
	shapes := map[string]*graph.Tensor{}
	for key, text := range fields {
		var e entry
		if key == metadataKey || json.Unmarshal(text, &e) != nil {
			continue
		}
		if _, err := e.size(); err == nil {
			continue
		}
		shapes[key] = &graph.Tensor{Shape: e.Shape}
		if from, to := e.Offsets[0], e.Offsets[1]; from == to {
			delete(fields, key)
		} else {
			fields[key] = fmt.Appendf(nil, `{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}`, to-from, from, to)
		}
	}
	return shapes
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
	var tied map[string]string
	_ = json.Unmarshal(fields[metadataKey], &tied) // a file need not have any
	tensors := setAside(fields)
	arrays, err := readArrays(fields, r, size-int64(len(head)))
	if err != nil {
		return nil, err
	}
	for key, a := range arrays {
		if tensors[key] != nil {
			continue
		}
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
	for dropped, kept := range tied {
		if _, stored := arrays[kept]; stored && tensors[dropped] == nil {
			tensors[dropped] = tensors[kept]
		}
	}
	return tensors, nil
}
