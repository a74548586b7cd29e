package importer

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// spellNMS gives as many rows as could be selected, since no shape may depend on values.
func spellNMS(r *recipe) *value {
	var limits [3]float32
	for i, what := range []string{"number of boxes to keep", "IoU threshold", "score threshold"} {
		var err error
		if limits[i], err = r.number(2+i, what, [...]float32{0, 0, -math.MaxFloat32}[i]); r.fail(err) {
			return nil
		}
	}
	boxes := r.in[0]
	if r.integer("center_point_box", 0) != 0 {
		centres, halves := r.slice(boxes, 2, 0, 2), r.op("Mul", r.slice(boxes, 2, 2, 4), 0.5)
		boxes = r.concat(2, r.op("Sub", centres, halves), r.op("Add", centres, halves))
	}
	attrs := graph.Attrs{Dims: []int{wire.Narrow(float64(limits[0]))}, Alpha: limits[1], Beta: max(limits[2], -math.MaxFloat32)}
	kept := r.node(graph.NMS, attrs, boxes, r.in[1])
	if r.err != nil {
		return nil
	}
	samples, rows := kept.shape[0], kept.shape[1]
	numbers := r.op("Range", sized(wire.I64, size.Shape{zero}), sized(wire.I64, size.Shape{samples}), sized(wire.I64, size.Shape{one}))
	numbers = r.op("Expand", r.op("Unsqueeze", numbers, []int{1, 2}), size.Shape{samples, rows, one})
	return r.reshape(r.concat(2, numbers, kept), size.Shape{size.Shape{samples, rows}.Product(), size.Of(3)})
}
