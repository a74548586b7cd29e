package qat

import (
	"fmt"

	"gorgonia.org/gorgonia"
)

// Gorgonia is a network written with gorgonia's Conv2d, BatchNorm, MaxPool2D, Rectify, Dropout, Reshape, Mul and Add, with or
// without broadcasting. Prepare, Trace, Convert and Evaluate take it as a model, with a copy of the weights that its nodes hold.
// The batch is the first axis of Input.
type Gorgonia struct{ Input, Output *gorgonia.Node }

// checkInPlace refuses a model that a call could only change a copy of.
func checkInPlace(call string, model any) error {
	switch model.(type) {
	case Gorgonia, *Gorgonia:
		if call == trainCall || call == calibrateCall {
			return fmt.Errorf("qat.%s changes a model in place, and cannot change gorgonia's; give it the result of qat.Prepare or qat.Trace", call)
		}
	}
	return nil
}
