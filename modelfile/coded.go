package modelfile

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile/internal/ans"
	"github.com/qatkit/qatkit/quant"
)

// isCoded reports whether a compact file holds t at its entropy. Plain 8-bit weights would shrink too little for the time it takes.
func isCoded(t *graph.Tensor) bool {
	return t.DType == graph.I8 && len(t.Shape) > 1 && (t.Budgeted || t.Bits >= quant.MinBits && t.Bits < quant.MaxBits)
}

// StoredSize gives the bytes that the elements of t take in a converted file. Weights under 8 bits or under a size
// budget are entropy coded, so their size depends on their values.
func StoredSize(t *graph.Tensor) int {
	if isCoded(t) {
		return len(ans.Encode(t.Int8s, t.Shape[0], t.Bits).Stream)
	}
	return graph.Elements(t.Shape) * t.DType.Size()
}

func (c *compact) putCoded(t *graph.Tensor, r *tensorRecord) {
	m := ans.Encode(t.Int8s, t.Shape[0], t.Bits)
	c.put("classes", byteRow(append(m.Rows, m.Columns...)))
	c.unfolded += int64(len(t.Int8s))
	c.weights, r.Packed, r.Stream = append(c.weights, m.Stream...), t.Shape, len(m.Stream)
}

// coded is a tensor whose codes have yet to be decoded.
type coded struct {
	*graph.Tensor
	ans.Matrix
}

func (c *compact) takeCoded(r *tensorRecord) (coded, error) {
	t := coded{Tensor: &graph.Tensor{DType: graph.I8, Shape: r.Packed, Bits: r.Bits, Budgeted: r.Budgeted}}
	if c == nil || !isCoded(t.Tensor) {
		return t, errors.New("its weights cannot be coded")
	}
	count := graph.Elements(t.Shape)
	if err := cmp.Or(graph.CheckShape(t.Shape), c.claim(uint64(count))); err != nil {
		return t, err
	}
	classes, err := c.take(fmt.Sprint("classes U8 ", t.Shape[0]+count/t.Shape[0]))
	if err != nil {
		return t, err
	}
	both := classes.values.([]byte)
	t.Rows, t.Columns = both[:t.Shape[0]], both[t.Shape[0]:]
	t.Stream, c.weights = cutFront(c.weights, int64(r.Stream))
	return t, nil
}

// decodeAll shares the tensors among all processors.
func decodeAll(tensors []coded) error {
	errs := make([]error, len(tensors))
	kernels.NewTeam(0).Run(len(tensors), func(_, i int) {
		t := tensors[i]
		t.Int8s = make([]int8, graph.Elements(t.Shape))
		errs[i] = t.Decode(t.Int8s, t.Bits)
	})
	return cmp.Or(errs...)
}
