package autograd

import (
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
)

// Batch holds the inputs of a model, in its order and channels-first.
type Batch struct {
	Shapes [][]int
	Values [][]float32
}

// Plans gives a plan for each batch. Those of one shape share theirs.
func (m *Model) Plans(batches []Batch, mode Mode) ([]*Plan, error) {
	plans, byShape := make([]*Plan, len(batches)), map[string]*Plan{}
	for i, b := range batches {
		key := fmt.Sprint(b.Shapes)
		if byShape[key] == nil {
			shapes := map[string][]int{}
			for j, in := range m.graph.Inputs() {
				shapes[in.Name] = b.Shapes[j]
			}
			var err error
			if byShape[key], err = m.Plan(shapes, mode); err != nil {
				return nil, err
			}
		}
		plans[i] = byShape[key]
	}
	return plans, nil
}

// Sweep runs many batches through a model a layer at a time, so that a layer's quantizer can be fitted to the inputs of
// all batches before any passes it. The model cannot be used afterwards.
type Sweep struct {
	model *Model
	lanes []lane
}

// lane is how far one batch has come.
type lane struct {
	plan   *Plan
	inputs [][]float32
	next   int
	// live holds the values that later units read, while other lanes use the plan.
	live []Value
}

// Sweep starts the batches, in Evaluation.
func (m *Model) Sweep(batches []Batch) (*Sweep, error) {
	plans, err := m.Plans(batches, Evaluation)
	s := &Sweep{model: m}
	for i, p := range plans {
		s.lanes = append(s.lanes, lane{plan: p, inputs: batches[i].Values})
	}
	return s, err
}

// Input runs a batch up to a layer, and appends that layer's input to dst, channels-last. Call it for every batch in
// order, for one layer after another in graph order.
func (s *Sweep) Input(dst []float32, batch int, layer *graph.Node) (_ []float32, shape []int, _ error) {
	l := &s.lanes[batch]
	if err := l.plan.setInputs(l.inputs); err != nil {
		return nil, nil, err
	}
	for _, saved := range l.live {
		v := saved.Unit.Out
		v.codes, v.floats, v.refs = saved.codes, saved.floats, saved.refs
	}
	for ; l.plan.Units[l.next].Node != layer; l.next++ {
		u := l.plan.Units[l.next]
		u.Out.refs, l.live = u.Out.readers, append(l.live, Value{Unit: u})
		if err := u.Forward(); err != nil {
			return nil, nil, err
		}
		if w := s.model.weightsOf[u.Node]; w != nil && batch == len(s.lanes)-1 {
			*w, u.layer = weights{}, nil // whose copies of the weights would add up to several models
		}
	}
	in := l.plan.Units[l.next].In[0]
	values, temp := in.asFloats()
	dst = append(dst, values...)
	temp.release(&s.model.memory)
	for i := range l.live {
		v := l.live[i].Unit.Out
		l.live[i].codes, l.live[i].floats, l.live[i].refs = v.codes.take(), v.floats.take(), v.refs
	}
	l.live = slices.DeleteFunc(l.live, func(v Value) bool { return v.refs == 0 })
	return dst, in.Shape, nil
}
