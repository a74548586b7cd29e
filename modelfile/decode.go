package modelfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/half"
	"github.com/qatkit/qatkit/quant"
)

type decoder struct {
	// arrays holds the tensors that nothing has claimed yet. Each has one owner, so that a small
	// file cannot unfold into a large graph.
	arrays    map[string]array
	nodes     map[string]*graph.Node
	observers []*graph.Observer
	// compact is nil unless the file is.
	compact *compact
	coded   []coded
}

func decode(r io.Reader, size int64) (*File, error) {
	c, err := readContainer(r, size)
	if err != nil {
		return nil, err
	}
	d, text := decoder{arrays: c.arrays, nodes: map[string]*graph.Node{}}, []byte(c.graph)
	if c.graph == "" {
		if d.compact, text, err = openCompact(c.arrays, size); err != nil {
			return nil, err
		}
	}
	var record graphRecord
	if err := json.Unmarshal(text, &record); err != nil {
		return nil, fmt.Errorf("its graph cannot be read: %w", err)
	}
	f := &File{State: record.State}
	if f.Graph, err = d.graph(&record, c.version); err != nil {
		return nil, err
	}
	if len(record.Tensors) > 0 {
		f.Tensors = make(map[string]*graph.Tensor, len(record.Tensors))
	}
	for _, extra := range record.Tensors {
		if f.Tensors[extra.Name], err = d.tensor(&extra.tensorRecord); err != nil {
			return nil, err
		}
	}
	return f, decodeAll(d.coded)
}

func (d *decoder) graph(record *graphRecord, version int) (*graph.Graph, error) {
	for _, r := range record.Observers {
		o, err := d.observer(r)
		if err != nil {
			return nil, err
		}
		d.observers = append(d.observers, o)
	}
	g := &graph.Graph{Stage: record.Stage, Meta: record.Meta}
	for _, r := range record.Nodes {
		n := g.Add(&graph.Node{Name: r.Name, Op: r.Op, Attrs: r.Attrs, Element: r.Element, Codes: r.Codes})
		if err := d.complete(n, &r); err != nil {
			return nil, n.Wrap(err)
		}
		if n.Name == "" || d.nodes[n.Name] != nil {
			return nil, n.Wrap(errors.New("it needs a name of its own"))
		}
		d.nodes[n.Name] = n
	}
	for _, r := range record.Outputs {
		g.Outputs = append(g.Outputs, graph.Output{Name: r.Name, Node: d.nodes[r.Node], Signed: r.Signed, Squeeze: r.Squeeze})
	}
	if err := decodeAll(d.coded); err != nil {
		return nil, err
	}
	if d.coded = nil; version < 3 {
		if err := upgradeToTypes(g, record.Nodes); err != nil {
			return nil, err
		}
	}
	return g, g.Verify()
}

// complete gives n all that its record only refers to.
func (d *decoder) complete(n *graph.Node, r *nodeRecord) (err error) {
	for _, name := range r.Inputs {
		if name != "" && d.nodes[name] == nil {
			return fmt.Errorf("its operand %q does not come before it", name)
		}
		n.Inputs = append(n.Inputs, d.nodes[name])
	}
	if r.Fill != "" {
		fill, err := strconv.ParseFloat(r.Fill, 32)
		if err != nil || n.Pad == nil {
			return fmt.Errorf("it cannot have the fill %q", r.Fill)
		}
		n.Pad.Fill = float32(fill)
	}
	if r.Channels != nil {
		if n.Channels, err = d.channels(r); err != nil {
			return err
		}
	}
	if r.Observer != nil {
		if *r.Observer < 0 || *r.Observer >= len(d.observers) {
			return fmt.Errorf("there is no observer %d", *r.Observer)
		}
		n.Observer = d.observers[*r.Observer]
	}
	if r.Value != nil {
		n.Value, err = d.tensor(r.Value)
	}
	return err
}

func (d *decoder) channels(r *nodeRecord) ([]quant.Params, error) {
	scales, noScales := takeRow[float32](d, r.Channels.Scales)
	zeros, noZeros := takeRow[uint8](d, r.Channels.Zeros)
	if r.Codes == nil || len(scales) == 0 || len(scales) != len(zeros) {
		return nil, cmp.Or(noScales, noZeros, errors.New("its channels need codes, and as many zero points as scales"))
	}
	channels := make([]quant.Params, len(scales))
	for c, scale := range scales {
		channels[c] = quant.Params{Scale: scale, Zero: zeros[c], Lo: r.Codes.Lo, Hi: r.Codes.Hi}
	}
	return channels, nil
}

func (d *decoder) observer(r observerRecord) (*graph.Observer, error) {
	var errs [7]error
	o := &r.Observer
	o.Scales, errs[0] = takeRow[float32](d, r.Scales)
	o.State, errs[1] = takeRow[float64](d, r.State)
	o.Zeros, errs[2] = takeRow[uint8](d, r.Zeros)
	o.Extremes, errs[3] = takeRow[float32](d, r.Extremes)
	o.Headroom, errs[4] = takeRow[float32](d, r.Headroom)
	o.Shifts, errs[5] = takeRow[float32](d, r.Shifts)
	o.Compensation, errs[6] = takeRow[float32](d, r.Compensation)
	return o, cmp.Or(errs[:]...)
}

func (d *decoder) tensor(r *tensorRecord) (*graph.Tensor, error) {
	t, err := d.elements(r)
	if err != nil {
		return nil, err
	}
	if t.Scales, err = takeRow[float32](d, r.Scales); err != nil {
		return nil, err
	}
	t.Zeros, err = takeRow[int8](d, r.Zeros)
	return t, err
}

func (d *decoder) elements(r *tensorRecord) (*graph.Tensor, error) {
	if r.Stream != 0 {
		t, err := d.compact.takeCoded(r)
		d.coded = append(d.coded, t)
		return t.Tensor, err
	}
	a, err := d.take(r.Key)
	if err != nil {
		return nil, err
	}
	t, err := tensorOf(a, r)
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", r.Key, err)
	}
	return t, nil
}

func (d *decoder) take(key string) (array, error) {
	a, found := d.arrays[key]
	switch delete(d.arrays, key); {
	case found:
		return a, nil
	case d.compact != nil:
		return d.compact.take(key)
	}
	return a, errMissing(key)
}

func errMissing(key string) error { return fmt.Errorf("tensor %q is missing, or used twice", key) }

// takeRow gives the elements of a tensor, or nil if there is no key.
func takeRow[T any](d *decoder, key string) ([]T, error) {
	if key == "" {
		return nil, nil
	}
	a, err := d.take(key)
	values, ok := a.values.([]T)
	if err == nil && !ok {
		err = fmt.Errorf("tensor %q cannot have the type %s", key, a.dtype)
	}
	return values, err
}

func tensorOf(a array, r *tensorRecord) (*graph.Tensor, error) {
	if r.Packed != nil {
		return unpackedTensor(a, r)
	}
	t := &graph.Tensor{Bits: r.Bits, Budgeted: r.Budgeted, Shape: append([]int(nil), a.shape...)}
	switch a.dtype {
	case "F32":
		t.DType, t.Floats = graph.F32, a.values.([]float32)
	case "BF16":
		t.DType, t.Floats = graph.BF16, widen(a, half.FromBF16)
	case "F16":
		t.DType, t.Floats = graph.F16, widen(a, half.FromF16)
	case "I8":
		t.DType, t.Int8s = graph.I8, a.values.([]int8)
	case "U8":
		t.DType, t.Uint8s = graph.U8, a.values.([]uint8)
	case "I32":
		t.DType, t.Int32s = graph.I32, a.values.([]int32)
	case "I64":
		t.DType, t.Int64s = graph.I64, a.values.([]int64)
	}
	if t.DType == "" {
		return nil, fmt.Errorf("it cannot have the type %s", a.dtype)
	}
	return t, nil
}

func widen(a array, from func(uint16) float32) []float32 {
	halves := a.values.([]uint16)
	floats := make([]float32, len(halves))
	for i, h := range halves {
		floats[i] = from(h)
	}
	return floats
}
