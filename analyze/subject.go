package analyze

import (
	"context"
	"fmt"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/engine"
	"github.com/qatkit/qatkit/internal/ports"
	"github.com/qatkit/qatkit/kernels"
)

// subject is a model ready to be measured.
type subject struct {
	role   string
	graph  *graph.Graph
	engine *engine.Engine
	// nodes goes by node name, and values by valueName.
	nodes, values map[string]*graph.Node
	// inputs and outputs give the place of each port among those of the reference.
	inputs, outputs []int
	results         []held
}

// held is a copy of a value, as floats.
type held struct {
	shape  []int
	values []float32
}

func (h *held) set(n *graph.Node, t engine.Tensor) {
	h.shape, h.values = append(h.shape[:0], t.Shape...), t.AppendValues(h.values[:0], n.Codes)
}

func newSubject(role string, g *graph.Graph, threads int) (*subject, error) {
	isa, err := kernels.DefaultISA()
	if err != nil {
		return nil, err
	}
	s := &subject{role: role, nodes: map[string]*graph.Node{}, values: map[string]*graph.Node{}}
	if s.graph, err = convert.Graph(g, convert.Options{}); err == nil {
		s.engine, err = engine.New(s.graph, engine.Options{ISA: isa, Threads: threads})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", role, err)
	}
	for _, n := range s.graph.Nodes {
		if s.nodes[n.Name] = n; n.Op != graph.Param && n.Op != graph.Dequantize {
			s.values[valueName(n)] = n
		}
	}
	s.inputs, s.outputs = count(len(s.engine.Inputs())), count(len(s.graph.Outputs))
	s.results = make([]held, len(s.outputs))
	return s, nil
}

// valueName gives the name that a value has in the float model too: a quantizer stands for the
// floats that it rounds.
func valueName(n *graph.Node) string {
	if n.Op == graph.Quantize && n.Inputs[0].Codes == nil {
		return n.Inputs[0].Name
	}
	return n.Name
}

// batchFor gives a batch size that is modest, and that the model takes.
func (s *subject) batchFor(set data.Set) int {
	inputs, shapes := s.graph.Inputs(), map[string][]int{}
	for i, in := range inputs {
		shapes[in.Name] = append([]int{maxCompareBatch}, set.Fields()[s.inputs[i]].Shape...)
	}
	all, err := s.graph.Shapes(shapes)
	if err != nil { // as when the batch size is written into a reshape
		if dims := inputs[0].Dims; len(dims) > 0 {
			return max(dims[0], 1)
		}
		return 1
	}
	var elements int64
	for _, n := range s.values {
		elements += int64(graph.Elements(all[n]))
	}
	return int(min(max(maxCompareBatch*compareElements/elements, 1), maxCompareBatch))
}

func (s *subject) encode(arrays []data.Array) (inputs []engine.Tensor, err error) {
	inputs = make([]engine.Tensor, len(s.inputs))
	for i, port := range s.engine.Inputs() {
		if inputs[i], err = ports.Encode(port, arrays[s.inputs[i]]); err != nil {
			return nil, fmt.Errorf("%s: %w", s.role, err)
		}
	}
	return inputs, nil
}

// run gives the outputs for a batch, in new memory.
func (s *subject) run(ctx context.Context, arrays []data.Array) ([]held, error) {
	inputs, err := s.encode(arrays)
	if err != nil {
		return nil, err
	}
	outputs, results := make([]engine.Tensor, len(s.outputs)), make([]held, len(s.outputs))
	if err := s.engine.Run(ctx, outputs, inputs); err != nil {
		return nil, fmt.Errorf("%s: %w", s.role, err)
	}
	for i, port := range s.engine.Outputs() {
		results[s.outputs[i]] = held{outputs[i].Shape, outputs[i].AppendValues(nil, port.Codes)}
	}
	return results, nil
}

// follow pairs the inputs and outputs of s with those of a reference.
func (s *subject) follow(reference *subject) (err error) {
	if s.inputs, err = pairNames("inputs", portNames(s.engine.Inputs()), portNames(reference.engine.Inputs())); err != nil {
		return err
	}
	s.outputs, err = pairNames("outputs", portNames(s.engine.Outputs()), portNames(reference.engine.Outputs()))
	return err
}

// tap runs a batch and keeps its outputs. It copies a node's value to where place says, unless that
// is nil, and then calls placed, unless that is nil.
func (s *subject) tap(ctx context.Context, arrays []data.Array, place func(*graph.Node) *held, placed func(*graph.Node)) error {
	inputs, err := s.encode(arrays)
	if err != nil {
		return err
	}
	err = s.engine.Tap(ctx, inputs, func(name string, value engine.Tensor) error {
		n := s.nodes[name]
		for i, out := range s.graph.Outputs {
			if out.Node == n {
				s.results[i].set(n, value)
			}
		}
		if dst := place(n); dst != nil {
			if dst.set(n, value); placed != nil {
				placed(n)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", s.role, err)
	}
	return nil
}

func portNames(list []engine.Port) []string {
	names := make([]string, len(list))
	for i, port := range list {
		names[i] = port.Name
	}
	return names
}

// count gives 0, 1, ... up to n − 1.
func count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
