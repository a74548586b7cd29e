package nn

import (
	"cmp"
	"fmt"
	"math"

	"github.com/qatkit/qatkit/graph"
)

// Attention is PyTorch's MultiheadAttention with batch_first=True, on (N, T, size). Its projections are quantized like
// any linear layer, and the attention products stay in float.
type Attention struct {
	// InProjWeight is (3·size, size): the weights of the queries, the keys and the values.
	InProjWeight, InProjBias *Parameter
	OutProj                  *Layer
	size, heads              int
}

// MultiheadAttention builds an Attention with embed_dim = size. Its one option is Bias.
func MultiheadAttention(size, heads int, options ...Option) *Attention {
	s, err := configure(options, "Bias")
	if err = cmp.Or(err, graph.CheckShape([]int{3, size, size})); err == nil && (heads < 1 || size%heads != 0) {
		err = fmt.Errorf("%d features do not divide among %d heads", size, heads)
	}
	if err != nil {
		return &Attention{OutProj: broken("MultiheadAttention", err)}
	}
	a := &Attention{OutProj: Linear(size, size, Bias(false)), size: size, heads: heads}
	a.InProjWeight = newParameter(uniform(max(2*size/3, 1)), 3*size, size) // Xavier's bound, √(6/4·size)
	if s.bias {
		a.InProjBias, a.OutProj.Bias = newParameter(filled(0), 3*size), newParameter(filled(0), size)
	}
	return a
}

// Forward is self-attention without a mask.
func (a *Attention) Forward(x *Value) *Value { return a.Attend(x, x, x, nil) }

// Attend is attention from query to key and value. The mask may be nil. It is added to the scores, which are (N, heads,
// queries, keys).
func (a *Attention) Attend(query, key, value, mask *Value) *Value {
	query = present(query)
	if a == nil || a.heads == 0 {
		return query.Apply(cmp.Or(a, &Attention{}).OutProj)
	}
	defer query.call.enter(query.call.pathOf(a, join(query.call.current(), "attention")))()
	name, projected, in := join(query.call.current(), "in_proj"), map[*Value]*Value{}, Layer{Weight: a.InProjWeight, Bias: a.InProjBias}
	// heads gives a third of the projection of x, as (N, heads, size/heads, T).
	heads := func(x *Value, third int) *Value {
		if projected[x] == nil {
			projected[x] = in.applied(graph.Node{Name: name, Op: graph.AddMM, Attrs: graph.Attrs{Rank: 1}}, x.Transpose(0, 2, 1))
		}
		return projected[x].Slice(1, third*a.size, (third+1)*a.size).Reshape(0, a.heads, a.size/a.heads, -1)
	}
	scores := heads(query, 0).Transpose(0, 1, 3, 2).Mul(Scalar(float32(1 / math.Sqrt(float64(a.size/a.heads))))).MatMul(heads(key, 1))
	if mask != nil {
		scores = scores.Add(mask)
	}
	mixed := scores.Apply(Softmax(-1)).MatMul(heads(value, 2).Transpose(0, 1, 3, 2))
	return a.OutProj.Forward(mixed.Transpose(0, 2, 1, 3).Reshape(0, 0, a.size))
}
