package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// groupBytes is the most that the largest layer of a group of samples should read and write on each
// thread: half of a small second-level cache, which leaves the other half to the weights.
const groupBytes = 256 << 10

// schedule runs inputs of given shapes, as groups of samples that each pass through the whole model
// while they are in cache. Inputs that cannot be divided are one group of one.
type schedule struct {
	inputs, outputs [][]int
	tapped          bool
	batch, group    int
	full, rest      *plan // rest takes a last, smaller group, if there is one
}

func (s *schedule) takes(inputs []Tensor) bool {
	for i, shape := range s.inputs {
		if !slices.Equal(shape, inputs[i].Shape) {
			return false
		}
	}
	return true
}

func (s *schedule) arena() int {
	if s.rest == nil {
		return s.full.arena
	}
	return max(s.full.arena, s.rest.arena)
}

func (s *schedule) settle(arena []byte) {
	if s.full.settle(arena); s.rest != nil {
		s.rest.settle(arena)
	}
}

func (e *Engine) schedule(inputs [][]int, tapped bool) (*schedule, error) {
	shapes, err := e.shapes(inputs)
	if err != nil {
		return nil, err
	}
	s := &schedule{inputs: inputs, tapped: tapped, batch: 1, group: 1}
	for i, out := range e.graph.Outputs {
		s.outputs = append(s.outputs, shapes[out.Node])
		if shape := s.outputs[i]; out.Squeeze && e.options.Squeezes && len(shape) > 0 && shape[0] == 1 {
			s.outputs[i] = shape[1:]
		}
		if err := e.options.admit(fmt.Sprintf("output %q", out.Name), bytesOf(out.Node, s.outputs[i])); err != nil {
			return nil, err
		}
	}
	sample := e.sampleShapes(inputs, shapes)
	if tapped || sample == nil {
		s.full, err = e.plan(shapes, tapped)
		return s, err
	}
	s.batch = inputs[0][0]
	most := int(max(int64(e.options.Threads)*e.options.groupBytes/e.workingSet(sample), 1))
	s.group = (s.batch-1)/((s.batch-1)/most+1) + 1 // groups of about one size
	if s.full, err = e.planGroup(inputs, s.group); err == nil && s.batch%s.group > 0 {
		s.rest, err = e.planGroup(inputs, s.batch%s.group)
	}
	return s, err
}

func (e *Engine) planGroup(inputs [][]int, samples int) (*plan, error) {
	shapes, err := e.graph.Shapes(e.named(withBatch(inputs, samples)))
	if err != nil {
		return nil, err
	}
	return e.plan(shapes, false)
}

func (e *Engine) named(inputs [][]int) map[string][]int {
	named := make(map[string][]int, len(inputs))
	for i, shape := range inputs {
		named[e.inputs[i].Name] = shape
	}
	return named
}

// shapes gives the shape of every node, or says what is wrong in terms of the caller's inputs.
func (e *Engine) shapes(inputs [][]int) (map[*graph.Node][]int, error) {
	shapes, err := e.graph.Fit(e.named(inputs))
	if err != nil {
		return nil, err
	}
	for i, shape := range inputs {
		if err := e.inputs[i].checkChannels(shape); err != nil {
			return nil, fmt.Errorf("input %q: %w", e.inputs[i].Name, err)
		}
	}
	return shapes, nil
}

func withBatch(inputs [][]int, samples int) [][]int {
	shapes := make([][]int, len(inputs))
	for i, shape := range inputs {
		shapes[i] = append([]int{samples}, shape[1:]...)
	}
	return shapes
}

// sampleShapes gives the shapes for one sample, if the inputs are a batch of several whose samples
// the model never mixes, and otherwise nil.
func (e *Engine) sampleShapes(inputs [][]int, whole map[*graph.Node][]int) map[*graph.Node][]int {
	if len(inputs) == 0 || slices.ContainsFunc(inputs, func(shape []int) bool { return len(shape) == 0 || shape[0] < 2 }) {
		return nil
	}
	sample, err := e.graph.Shapes(e.named(withBatch(inputs, 1)))
	if err != nil || slices.ContainsFunc(e.graph.Outputs, func(out graph.Output) bool { return out.Node.Op == graph.Param }) {
		return nil
	}
	for _, n := range e.graph.Nodes {
		if n.Op == graph.Param {
			continue
		}
		all, one := whole[n], sample[n]
		if len(all) == 0 || all[0] != inputs[0][0] || one[0] != 1 || !slices.Equal(all[1:], one[1:]) || mixesSamples(n, whole) {
			return nil
		}
	}
	return sample
}

// mixesSamples reports whether a node whose shape follows the batch, on axis 0 alone, still reads across it.
func mixesSamples(n *graph.Node, shapes map[*graph.Node][]int) bool {
	if n.Op == graph.Input {
		return n.Axis != 0 || slices.ContainsFunc(n.Requires, func(c graph.Condition) bool { return readsBatch(c.Holds) })
	}
	if n.Op != graph.Reshape && n.Op != graph.Expand && slices.ContainsFunc(n.Sizes, readsBatch) {
		return true
	}
	for slot, in := range n.Inputs {
		if varies(in) && n.ResultAxis(slot, 0, shapes[in], shapes[n]) != 0 {
			return true
		}
	}
	return false
}

// readsBatch reports whether a size expression reads axis 0 of an input.
func readsBatch(text string) bool { return strings.Contains(text+" ", ".0 ") }

// workingSet gives the most bytes of activations that one node reads and writes.
func (e *Engine) workingSet(shapes map[*graph.Node][]int) int64 {
	most := int64(1)
	for _, n := range e.graph.Nodes {
		if n.Op == graph.Param {
			continue
		}
		bytes := bytesOf(n, shapes[n])
		for _, in := range n.Activations() {
			bytes += bytesOf(in, shapes[in])
		}
		most = max(most, bytes)
	}
	return most
}

func bytesOf(n *graph.Node, shape []int) int64 {
	return int64(graph.Elements(shape)) * int64(n.Type().DType().Size())
}
