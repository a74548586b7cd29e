package importer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// The optional inputs of Attention.
const (
	attentionMask = 3 + iota
	attentionPastKey
	attentionPastValue
	attentionLengths
)

func spellAttention(r *recipe) *value {
	q, k, v := r.heads(r.in[0], "q_num_heads"), r.heads(r.in[1], "kv_num_heads"), r.heads(r.in[2], "kv_num_heads")
	past := zero
	if key, value := r.input(attentionPastKey), r.input(attentionPastValue); key != nil && value != nil && key.rank() == 4 {
		k, v, past = r.concat(2, key, k), r.concat(2, value, v), key.shape[2]
	} else if key != nil || value != nil {
		r.fail(errors.New("it needs both the past keys and the past values, of four axes"))
	}
	if r.err != nil {
		return nil
	}
	scale := r.float("scale", float32(1/math.Sqrt(q.shape[3].Value)))
	if r.attribute("scale") == nil && q.shape[3].Varies() {
		r.fail(r.hold(q.shape[3], "scales by the size of a head"))
	}
	scores := r.op("Mul", r.op("MatMul", q, r.transpose(r.shareHeads(k, q), 0, 1, 3, 2)), float64(scale))
	masked := r.maskScores(scores, past)
	capped := masked
	if limit := float64(r.float("softcap", 0)); limit > 0 {
		if masked != scores { // ONNX's reference caps after the mask, which then leaks, and ONNX Runtime before it
			r.fail(errors.New("softcap together with a mask is not supported, since runtimes disagree on their order"))
		}
		capped = r.op("Mul", r.op("Tanh", r.op("Div", masked, limit)), limit)
	}
	weights := r.op("Softmax", capped, wire.IntAttribute("axis", 3))
	y := r.op("MatMul", weights, r.shareHeads(v, q))
	if r.err == nil && r.in[0].rank() == 3 {
		y = r.reshape(r.transpose(y, 0, 2, 1, 3), size.Shape{y.shape[0], y.shape[2], y.shape[1].Times(y.shape[3])})
	}
	r.more = []*value{k, v, []*value{scores, masked, capped, weights}[min(max(r.integer("qk_matmul_output_mode", 0), 0), 3)]}
	return y
}

// heads gives x as (batch, heads, tokens, features).
func (r *recipe) heads(x *value, attribute string) *value {
	if x.rank() == 4 {
		return x
	}
	count := r.integer(attribute, 0)
	if x.rank() != 3 || count < 1 || x.shape[2].Int()%count != 0 {
		r.fail(fmt.Errorf("the shape %v does not split into %s = %d heads", x.shape.Ints(), attribute, count))
		return nil
	}
	return r.transpose(r.reshape(x, size.Shape{x.shape[0], x.shape[1], size.Of(count), x.shape[2].Over(size.Of(count))}), 0, 2, 1, 3)
}

// shareHeads repeats each head of keys or values for its group of queries.
func (r *recipe) shareHeads(x, q *value) *value {
	if r.err != nil || x.shape[1].Value == q.shape[1].Value {
		return x
	}
	group := q.shape[1].Over(x.shape[1])
	repeated := r.op("Expand", r.reshape(x, slices.Insert(slices.Clone(x.shape), 2, one)), size.Shape{group, one, one})
	return r.reshape(repeated, size.Shape{x.shape[0], x.shape[1].Times(group), x.shape[2], x.shape[3]})
}

// maskScores hides the keys that the mask, causality or a sample's length leave out.
func (r *recipe) maskScores(scores *value, past size.Expr) *value {
	if r.err != nil {
		return nil
	}
	queries, keys := scores.shape[2], scores.shape[3]
	count := func(from, length size.Expr) *value {
		return r.op("Range", sized(wire.I64, size.Shape{from}), sized(wire.I64, size.Shape{from.Plus(length)}), 1.0)
	}
	term := func(keep *value) *value { return r.op("Where", keep, 0.0, math.Inf(-1)) }
	if mask := r.input(attentionMask); mask != nil && mask.rank() > 0 {
		missing := keys.Minus(mask.shape[mask.rank()-1])
		if mask.element == wire.Bool {
			mask = term(mask)
		}
		if mask = r.castTo(mask, wire.F32); missing.Value > 0 {
			mask = r.op("Pad", mask, size.Shape{zero, missing}, math.Inf(-1), []int{-1})
		}
		scores = r.op("Add", scores, mask)
	}
	if r.integer("is_causal", 0) != 0 {
		scores = r.op("Add", scores, term(r.op("LessOrEqual", count(zero, keys), r.op("Unsqueeze", count(past, queries), []int{1}))))
	}
	if lengths := r.input(attentionLengths); lengths != nil {
		scores = r.op("Add", scores, term(r.op("Less", count(zero, keys), r.op("Unsqueeze", lengths, []int{1, 2, 3}))))
	}
	return scores
}
