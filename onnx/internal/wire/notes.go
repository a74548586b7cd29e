package wire

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/pb"
)

// notesKey is the metadata entry that holds the notes.
const notesKey = "qatkit.export"

// Notes is what an exported file says beyond standard ONNX. No other runtime needs it; it lets the
// importer rebuild the very graph that was exported.
type Notes struct {
	// Version is 0 for a file from elsewhere.
	Version int `json:"version"`
	// Shapes has the nominal shapes of inputs.
	Shapes map[string][]int `json:"shapes,omitempty"`
	// Outputs has the true name of an output that ONNX forbids, because an input has it too.
	Outputs map[string]string `json:"outputs,omitempty"`
	// Floats marks the nodes that give floats, even if they stand between two quantizers.
	Floats map[string]bool `json:"floats,omitempty"`
	// Bits has the widths under 8 of weights, by layer.
	Bits map[string]int `json:"bits,omitempty"`
	// Spelled marks the layers that take several operators. Those are named below the layer.
	Spelled map[string]bool `json:"spelled,omitempty"`
	// Scales has those of the state weights of quantized recurrent layers, which the file holds as floats.
	Scales map[string][]float32 `json:"scales,omitempty"`
	// Idle marks the Reshapes that are there only for other runtimes.
	Idle map[string]bool `json:"idle,omitempty"`
	// Gates marks the SiLUs whose sigmoid is rounded only for the sake of other runtimes.
	Gates map[string]bool `json:"gates,omitempty"`
	// Axes has the batch axis of the inputs where that is not 0, and Requires their conditions.
	Axes     map[string]int    `json:"axes,omitempty"`
	Requires []graph.Condition `json:"requires,omitempty"`
	// Affine has the A and B of integer batch norms, which the trip through real values would round.
	Affine map[string][2][]float32 `json:"affine,omitempty"`
}

// ReadMetadata tells our notes from the other entries.
func ReadMetadata(model *pb.Model) (meta map[string]string, n Notes, err error) {
	for _, entry := range model.GetMetadata() {
		if entry.GetKey() == notesKey {
			if err := json.Unmarshal([]byte(entry.GetValue()), &n); err != nil {
				return nil, n, fmt.Errorf("its metadata %q is damaged: %w", notesKey, err)
			}
			continue
		}
		if meta == nil {
			meta = map[string]string{}
		}
		meta[entry.GetKey()] = entry.GetValue()
	}
	return meta, n, nil
}

// WriteMetadata undoes ReadMetadata.
func WriteMetadata(meta map[string]string, n Notes) ([]*pb.Entry, error) {
	text, err := json.Marshal(n)
	entries := []*pb.Entry{{Key: new(notesKey), Value: new(string(text))}}
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if key != notesKey {
			entries = append(entries, &pb.Entry{Key: &key, Value: new(meta[key])})
		}
	}
	return entries, err
}
