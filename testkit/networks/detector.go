package networks

import "github.com/qatkit/qatkit/nn"

// Detector is a small network with the output of YOLOX.
type Detector struct {
	Stem, Head nn.Module
	classes    int
}

// NewDetector returns one for colour images whose sides are multiples of 32.
func NewDetector(classes int) *Detector {
	return &Detector{
		nn.Sequential(nn.Conv2d(3, 16, 4, nn.Stride(4)), nn.ReLU(), nn.Conv2d(16, 16, 2, nn.Stride(2)), nn.ReLU()), nn.Conv2d(16, 5+classes, 1), classes,
	}
}

// Forward returns a row for each cell at the strides 8, 16 and 32.
func (d *Detector) Forward(x *nn.Value) *nn.Value {
	fine := x.Apply(d.Stem, d.Head)
	levels := []*nn.Value{fine, fine.Apply(nn.MaxPool2d(2)), fine.Apply(nn.MaxPool2d(4))}
	for i, y := range levels {
		levels[i] = nn.Concat(1, y.Slice(1, 0, 4), y.Slice(1, 4, 5+d.classes).Apply(nn.Sigmoid())).Reshape(0, 0, -1)
	}
	return nn.Concat(2, levels...).Transpose(0, 2, 1)
}
