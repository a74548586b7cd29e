package importer

import (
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

func spellAttention(c *call) *value {
	q, k, v := c.heads(c.in[0], "q_num_heads"), c.heads(c.in[1], "kv_num_heads"), c.heads(c.in[2], "kv_num_heads")
	past := zero
	if key, value := c.input(attentionPastKey), c.input(attentionPastValue); key != nil && value != nil && key.rank() == 4 {
		k, v, past = c.concat(2, key, k), c.concat(2, value, v), key.shape[2]
	} else if key != nil || value != nil {
		refusef("it needs both the past keys and the past values, of four axes")
	}
	scale := c.float("scale", float32(1/math.Sqrt(q.shape[3].Value)))
	if c.attribute("scale") == nil && q.shape[3].Varies() {
		c.hold(q.shape[3], "scales by the size of a head")
	}
	scores := c.op("Mul", c.op("MatMul", q, c.transpose(c.shareHeads(k, q), 0, 1, 3, 2)), float64(scale))
	masked := c.maskScores(scores, past)
	capped := masked
	if limit := float64(c.float("softcap", 0)); limit > 0 {
		if masked != scores { // ONNX's reference caps after the mask, which then leaks, and ONNX Runtime before it
			refusef("softcap together with a mask is not supported, since runtimes disagree on their order")
		}
		capped = c.op("Mul", c.op("Tanh", c.op("Div", masked, limit)), limit)
	}
	weights := c.op("Softmax", capped, wire.IntAttribute("axis", 3))
	y := c.op("MatMul", weights, c.shareHeads(v, q))
	if c.in[0].rank() == 3 {
		y = c.reshape(c.transpose(y, 0, 2, 1, 3), size.Shape{y.shape[0], y.shape[2], y.shape[1].Times(y.shape[3])})
	}
	c.more = []*value{k, v, []*value{scores, masked, capped, weights}[min(max(c.integer("qk_matmul_output_mode", 0), 0), 3)]}
	return y
}

// heads gives x as (batch, heads, tokens, features).
func (c *call) heads(x *value, attribute string) *value {
	if x.rank() == 4 {
		return x
	}
	count := c.integer(attribute, 0)
	if x.rank() != 3 || count < 1 || x.shape[2].Int()%count != 0 {
		refusef("the shape %v does not split into %s = %d heads", x.shape.Ints(), attribute, count)
	}
	return c.transpose(c.reshape(x, size.Shape{x.shape[0], x.shape[1], size.Of(count), x.shape[2].Over(size.Of(count))}), 0, 2, 1, 3)
}

// shareHeads repeats each head of keys or values for its group of queries.
func (c *call) shareHeads(x, q *value) *value {
	if x.shape[1].Value == q.shape[1].Value {
		return x
	}
	group := q.shape[1].Over(x.shape[1])
	repeated := c.op("Expand", c.reshape(x, slices.Insert(slices.Clone(x.shape), 2, one)), size.Shape{group, one, one})
	return c.reshape(repeated, size.Shape{x.shape[0], x.shape[1].Times(group), x.shape[2], x.shape[3]})
}

// maskScores hides the keys that the mask, causality or a sample's length leave out.
func (c *call) maskScores(scores *value, past size.Expr) *value {
	queries, keys := scores.shape[2], scores.shape[3]
	term := func(keep *value) *value { return c.op("Where", keep, 0.0, math.Inf(-1)) }
	if mask := c.input(attentionMask); mask != nil && mask.rank() > 0 {
		missing := keys.Minus(mask.shape[mask.rank()-1])
		if mask.element == wire.Bool {
			mask = term(mask)
		}
		if mask = c.castTo(mask, wire.F32); missing.Value > 0 {
			mask = c.op("Pad", mask, size.Shape{zero, missing}, math.Inf(-1), []int{-1})
		}
		scores = c.op("Add", scores, mask)
	}
	if c.integer("is_causal", 0) != 0 {
		scores = c.op("Add", scores, term(c.op("LessOrEqual", c.arange(zero, keys), c.op("Unsqueeze", c.arange(past, past.Plus(queries)), []int{1}))))
	}
	if lengths := c.input(attentionLengths); lengths != nil {
		scores = c.op("Add", scores, term(c.op("Less", c.arange(zero, keys), c.op("Unsqueeze", lengths, []int{1, 2, 3}))))
	}
	return scores
}
