package nn

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// Recurrent is an LSTM or a GRU, with PyTorch's equations and parameter names. It maps (N, T, in) to (N, T,
// directions·hidden). Unlike PyTorch's, its state is batch first too: (N, layers·directions, hidden).
type Recurrent struct {
	byName
	op                         graph.Op
	hidden, layers, directions int
	err                        error
}

// byName adds nothing to the paths of its parameters, since it is embedded.
type byName map[string]*Parameter

// LSTM builds an LSTM, whose state is h and c. Its options are Layers, Bidirectional and Bias.
func LSTM(in, hidden int, options ...Option) *Recurrent {
	return newRecurrent(graph.LSTM, 4, in, hidden, options)
}

// GRU builds a GRU, whose state is h. It has the options of LSTM.
func GRU(in, hidden int, options ...Option) *Recurrent {
	return newRecurrent(graph.GRU, 3, in, hidden, options)
}

const maxStacked = 1024

func newRecurrent(op graph.Op, gates, in, hidden int, options []Option) *Recurrent {
	s, err := configure(options, "Layers", "Bidirectional", "Bias")
	if err = cmp.Or(err, graph.CheckShape([]int{gates, hidden, in}), graph.CheckShape([]int{gates, hidden, 2, hidden})); s.layers < 1 || s.layers > maxStacked {
		err = fmt.Errorf("it needs between 1 and %d layers, not %d", maxStacked, s.layers)
	}
	if err != nil {
		return &Recurrent{err: fmt.Errorf("%s: %w", strings.ToUpper(string(op)), err)}
	}
	r := &Recurrent{byName: byName{}, op: op, hidden: hidden, layers: s.layers, directions: 1}
	if s.twoWay {
		r.directions = 2
	}
	for i := range r.layers * r.directions {
		if i == r.directions {
			in = r.directions * hidden
		}
		r.byName["weight_ih_"+r.suffix(i)] = newParameter(uniform(hidden), gates*hidden, in)
		r.byName["weight_hh_"+r.suffix(i)] = newParameter(uniform(hidden), gates*hidden, hidden)
		if s.bias {
			r.byName["bias_ih_"+r.suffix(i)] = newParameter(uniform(hidden), gates*hidden)
			r.byName["bias_hh_"+r.suffix(i)] = newParameter(uniform(hidden), gates*hidden)
		}
	}
	return r
}

// suffix names one direction of one layer.
func (r *Recurrent) suffix(i int) string {
	return fmt.Sprintf("l%d%s", i/r.directions, []string{"", "_reverse"}[i%r.directions])
}

// Forward gives the output sequence, from an initial state of zeros.
func (r *Recurrent) Forward(x *Value) *Value {
	y, _ := r.From(x)
	return y
}

// From gives the output sequence and the final state, from an initial state: y, last := rnn.From(x, h, c). Without one
// it starts from zeros.
func (r *Recurrent) From(x *Value, state ...*Value) (y *Value, last []*Value) {
	x = present(x)
	if err := r.check(len(state)); err != nil {
		y = x.fail(fmt.Errorf("in %s: %w", describe(x.call.current()), err))
		return y, []*Value{y, y}
	}
	defer x.call.enter(x.call.pathOf(r, join(x.call.current(), string(r.op))))()
	y, finals := x.Transpose(0, 2, 1), make([][]*Value, r.parts())
	for layer := range r.layers {
		var results []*Value
		for i := layer * r.directions; i < (layer+1)*r.directions; i++ {
			states := r.direction(i, y, state)
			for part := range finals {
				finals[part] = append(finals[part], states.Slice(2, -1, End).Slice(1, part*r.hidden, (part+1)*r.hidden).Transpose(0, 2, 1))
			}
			results = append(results, r.inOrder(i, states.Slice(1, 0, r.hidden)))
		}
		y = joined(1, results)
	}
	for _, parts := range finals {
		last = append(last, joined(1, parts))
	}
	return y.Transpose(0, 2, 1), last
}

func (r *Recurrent) parts() int {
	if r.op == graph.LSTM {
		return 2
	}
	return 1
}

func (r *Recurrent) check(state int) error {
	switch {
	case r == nil || r.op == "" && r.err == nil:
		return errors.New("a recurrent layer is nil or empty; build it with nn.LSTM or nn.GRU")
	case r.err == nil && state != 0 && state != r.parts():
		return fmt.Errorf("the state of this %s is %d values, not %d", strings.ToUpper(string(r.op)), r.parts(), state)
	}
	return r.err
}

func joined(axis int, values []*Value) *Value {
	if len(values) == 1 {
		return values[0]
	}
	return Concat(axis, values...)
}

// inOrder turns a sequence around for the backward direction.
func (r *Recurrent) inOrder(i int, x *Value) *Value {
	if i%r.directions == 0 {
		return x
	}
	return x.SliceStep(2, -1, -End, -1)
}

// direction gives the states of one direction of one layer, as (N, S, T), in the order in which it meets them.
func (r *Recurrent) direction(i int, x *Value, state []*Value) *Value {
	name, width := join(x.call.current(), r.suffix(i)), r.parts()*r.hidden
	input := Layer{Weight: r.byName["weight_ih_"+r.suffix(i)], Bias: r.byName["bias_ih_"+r.suffix(i)]}
	x = input.applied(graph.Node{Name: join(name, "input"), Op: graph.AddMM, Attrs: graph.Attrs{Rank: 1}}, x)
	first := storedValue("constant", graph.Floats(make([]float32, width), 1, width))
	if len(state) > 0 {
		var parts []*Value
		for _, part := range state {
			parts = append(parts, part.Slice(1, i, i+1).Reshape(0, r.hidden))
		}
		first = joined(1, parts)
	}
	operands := []*Value{r.inOrder(i, x), first, r.byName["weight_hh_"+r.suffix(i)].operand(name, "weight_hh")}
	if bias := r.byName["bias_hh_"+r.suffix(i)]; bias != nil {
		operands = append(operands, bias.operand(name, "bias_hh"))
	}
	return apply(graph.Node{Name: name, Op: r.op}, operands...)
}
