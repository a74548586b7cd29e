package importer

import (
	"math"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

// spellNMS gives as many rows as could be selected, since no shape may depend on values.
func spellNMS(c *call) *value {
	most, iou, score := c.number(2, "number of boxes to keep", 0), c.number(3, "IoU threshold", 0), c.number(4, "score threshold", -math.MaxFloat32)
	boxes := c.in[0]
	if c.integer("center_point_box", 0) != 0 {
		centres, halves := c.slice(boxes, 2, 0, 2), c.op("Mul", c.slice(boxes, 2, 2, 4), 0.5)
		boxes = c.concat(2, c.op("Sub", centres, halves), c.op("Add", centres, halves))
	}
	attrs := graph.Attrs{Dims: []int{wire.Narrow(float64(most))}, Alpha: iou, Beta: max(score, -math.MaxFloat32)}
	kept := c.node(graph.NMS, attrs, boxes, c.in[1])
	samples, rows := kept.shape[0], kept.shape[1]
	numbers := c.op("Expand", c.op("Unsqueeze", c.arange(zero, samples), []int{1, 2}), size.Shape{samples, rows, one})
	return c.reshape(c.concat(2, numbers, kept), size.Shape{size.Shape{samples, rows}.Product(), size.Of(3)})
}
