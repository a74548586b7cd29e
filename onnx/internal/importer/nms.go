package importer

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// spellNMS gives as many rows as could be selected, since no shape may depend on values.
func spellNMS(c *call) *value {
	var limits [3]float32
	for i, what := range []string{"number of boxes to keep", "IoU threshold", "score threshold"} {
		limits[i] = c.number(2+i, what, [...]float32{0, 0, -math.MaxFloat32}[i])
	}
	boxes := c.in[0]
	if c.integer("center_point_box", 0) != 0 {
		centres, halves := c.slice(boxes, 2, 0, 2), c.op("Mul", c.slice(boxes, 2, 2, 4), 0.5)
		boxes = c.concat(2, c.op("Sub", centres, halves), c.op("Add", centres, halves))
	}
	attrs := graph.Attrs{Dims: []int{wire.Narrow(float64(limits[0]))}, Alpha: limits[1], Beta: max(limits[2], -math.MaxFloat32)}
	kept := c.node(graph.NMS, attrs, boxes, c.in[1])
	samples, rows := kept.shape[0], kept.shape[1]
	numbers := c.op("Range", sized(wire.I64, size.Shape{zero}), sized(wire.I64, size.Shape{samples}), sized(wire.I64, size.Shape{one}))
	numbers = c.op("Expand", c.op("Unsqueeze", numbers, []int{1, 2}), size.Shape{samples, rows, one})
	return c.reshape(c.concat(2, numbers, kept), size.Shape{size.Shape{samples, rows}.Product(), size.Of(3)})
}
