package modelfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/internal/naming"
)

type encoder struct {
	record    graphRecord
	arrays    map[string]array
	keys      naming.Set
	observers map[*graph.Observer]*int
	// compact is nil unless the file is.
	compact *compact
}

// encode gives the bytes of the file in order.
func (f *File) encode() ([][]byte, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	isWeights := func(n *graph.Node) bool { return n.Value != nil && n.Value.DType == graph.I8 }
	if f.Graph.Stage == graph.Converted && slices.ContainsFunc(f.Graph.Nodes, isWeights) {
		return f.encodeAs(&compact{sections: map[string][]byte{}})
	}
	return f.encodeAs(nil)
}

func (f *File) encodeAs(c *compact) ([][]byte, error) {
	g := f.Graph
	e := encoder{
		compact: c,
		record:  graphRecord{Stage: g.Stage, Meta: g.Meta, State: f.State},
		arrays:  map[string]array{}, keys: naming.Set{metadataKey: 1}, observers: map[*graph.Observer]*int{},
	}
	for _, n := range g.Nodes {
		r, err := e.node(n)
		if err != nil {
			return nil, n.Wrap(err)
		}
		e.record.Nodes = append(e.record.Nodes, r)
	}
	for _, out := range g.Outputs {
		e.record.Outputs = append(e.record.Outputs, outputRecord{out.Name, out.Node.Name, out.Signed, out.Squeeze})
	}
	for _, name := range slices.Sorted(maps.Keys(f.Tensors)) {
		r, err := e.tensor("trainer:"+name, f.Tensors[name])
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		e.record.Tensors = append(e.record.Tensors, extraRecord{name, *r})
	}
	text, err := json.Marshal(e.record)
	if err != nil {
		return nil, fmt.Errorf("a setting of a node or an observer cannot be stored: %w", err)
	}
	if c == nil {
		return (&container{Version, string(text), e.arrays}).parts()
	}
	e.arrays[indexKey], e.arrays[weightsKey] = c.tensors(text)
	if err := checkSizes(c.unfolded+int64(len(text)), uint64(len(text))); err != nil {
		return nil, err
	}
	return (&container{Version, "", e.arrays}).parts()
}

// check refuses what would not load again as it is.
func (f *File) check() error {
	g := f.Graph
	if g == nil {
		return errors.New("there is no graph")
	}
	if max(len(g.Nodes), len(g.Outputs), len(f.Tensors)) > MaxNodes {
		return errTooManyNodes
	}
	texts := slices.Collect(maps.Keys(f.Tensors))
	for _, n := range g.Nodes {
		texts = append(texts, n.Name)
	}
	for _, out := range g.Outputs {
		texts = append(texts, out.Name)
	}
	for _, m := range []map[string]string{g.Meta, f.State} {
		texts = slices.AppendSeq(slices.AppendSeq(texts, maps.Keys(m)), maps.Values(m))
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("names and metadata must be UTF-8, and %.40q is not", text)
		}
	}
	for name, t := range f.Tensors {
		n := &graph.Node{Name: name, Op: graph.Param, Value: t}
		if err := (&graph.Graph{Stage: graph.Float, Nodes: []*graph.Node{n}, Outputs: []graph.Output{{Name: name, Node: n}}}).Verify(); err != nil {
			return err
		}
	}
	return g.Verify()
}

func (e *encoder) node(n *graph.Node) (r nodeRecord, err error) {
	r = nodeRecord{Name: n.Name, Op: n.Op, Attrs: n.Attrs, Element: n.Element, Codes: n.Codes, Inputs: make([]string, len(n.Inputs))}
	for slot, in := range n.Inputs {
		if in != nil {
			r.Inputs[slot] = in.Name
		}
	}
	if n.Clip != nil {
		r.Clip = &graph.Bounds{Lo: max(n.Clip.Lo, -math.MaxFloat32), Hi: min(n.Clip.Hi, math.MaxFloat32)}
	}
	if n.Pad != nil && !(math.Abs(float64(n.Pad.Fill)) <= math.MaxFloat32) {
		r.Pad, r.Fill = new(*n.Pad), strconv.FormatFloat(float64(n.Pad.Fill), 'g', -1, 32)
		r.Pad.Fill = 0
	}
	if n.Type().IsPerChannel() {
		scales, zeros := make([]float32, len(n.Channels)), make([]uint8, len(n.Channels))
		for c, p := range n.Channels {
			scales[c], zeros[c] = p.Scale, p.Zero
		}
		r.Channels = &channelsRecord{putRow(e, n.Name, "scales", "F32", scales), putRow(e, n.Name, "zeros", "U8", zeros)}
	}
	if n.Observer != nil {
		r.Observer = e.observer(n.Name, n.Observer)
	}
	if n.Value != nil {
		r.Value, err = e.tensor(n.Name, n.Value)
	}
	return r, err
}

func (e *encoder) observer(name string, o *graph.Observer) *int {
	if e.observers[o] == nil {
		e.observers[o] = new(len(e.record.Observers))
		e.record.Observers = append(e.record.Observers, observerRecord{
			*o, putRow(e, name, "scales", "F32", o.Scales), putRow(e, name, "state", "F64", o.State), putRow(e, name, "zeros", "U8", o.Zeros),
			putRow(e, name, "extremes", "F32", o.Extremes), putRow(e, name, "shifts", "F32", o.Shifts),
			putRow(e, name, "compensation", "F32", o.Compensation), putRow(e, name, "headroom", "F32", o.Headroom),
		})
	}
	return e.observers[o]
}

func (e *encoder) tensor(name string, t *graph.Tensor) (*tensorRecord, error) {
	a, err := arrayOf(t)
	if err != nil {
		return nil, err
	}
	r := &tensorRecord{Bits: t.Bits, Budgeted: t.Budgeted}
	if e.compact != nil && isCoded(t) {
		e.compact.putCoded(t, r)
	} else {
		r.Key = e.put(name, "values", a)
	}
	r.Scales, r.Zeros = putRow(e, name, "scales", "F32", t.Scales), putRow(e, name, "zeros", "I8", t.Zeros)
	return r, nil
}

// put stores an array and gives its key, which in a plain file is name unless that is taken.
func (e *encoder) put(name, role string, a array) string {
	if e.compact != nil {
		if key := e.compact.put(role, a); key != "" {
			return key
		}
		name = plainPrefix + name
	}
	key := e.keys.Claim(name)
	e.arrays[key] = a
	return key
}

// putRow stores a list that may be empty, and then gives no key.
func putRow[T any](e *encoder, name, role, dtype string, values []T) string {
	if len(values) == 0 {
		return ""
	}
	return e.put(name+":"+role, role, array{dtype, []int{len(values)}, values})
}

func arrayOf(t *graph.Tensor) (array, error) {
	switch t.DType {
	case graph.I8:
		return array{"I8", t.Shape, t.Int8s}, nil
	case graph.U8:
		return array{"U8", t.Shape, t.Uint8s}, nil
	case graph.I32:
		return array{"I32", t.Shape, t.Int32s}, nil
	case graph.I64:
		return array{"I64", t.Shape, t.Int64s}, nil
	case graph.BF16:
		return narrow("BF16", t, half.ToBF16, half.FromBF16)
	case graph.F16:
		return narrow("F16", t, half.ToF16, half.FromF16)
	default:
		return array{"F32", t.Shape, t.Floats}, nil
	}
}

func narrow(dtype string, t *graph.Tensor, to func(float32) uint16, from func(uint16) float32) (array, error) {
	halves := make([]uint16, len(t.Floats))
	for i, x := range t.Floats {
		if halves[i] = to(x); from(halves[i]) != x && !math.IsNaN(float64(x)) {
			return array{}, fmt.Errorf("the value %v has not been rounded to %s", x, t.DType)
		}
	}
	return array{dtype, t.Shape, halves}, nil
}
