package graph

import (
	"errors"
	"fmt"

	"github.com/qatkit/qatkit/graph/size"
)

func checkNMS(n *Node) error {
	if len(n.Dims) != 1 || n.Dims[0] < 1 || !(n.Alpha >= 0 && n.Alpha <= 1) {
		return fmt.Errorf("it needs a positive number of boxes to keep and an IoU from 0 to 1, not %v and %v", n.Dims, n.Alpha)
	}
	if n.Inputs[0].Type().IsInteger() || n.Inputs[1].Type().IsInteger() {
		return errors.New("its boxes and scores must be floats")
	}
	return nil
}

func nmsShape(c shapeCall) (size.Shape, error) {
	boxes, scores := c.in[0], c.in[1]
	if len(boxes) != 3 || len(scores) != 3 || boxes[2].Int() != 4 || boxes[0].Int() != scores[0].Int() || boxes[1].Int() != scores[2].Int() {
		return nil, fmt.Errorf("the shapes %v and %v are not (batch, boxes, 4) and (batch, classes, boxes)", boxes, scores)
	}
	return size.Shape{scores[0], size.Shape{scores[1], size.Min(size.Of(c.Dims[0]), scores[2])}.Product(), size.Of(2)}, nil
}
