package qat

import (
	"cmp"
	"fmt"

	"github.com/qatkit/qatkit/analyze/calibration"
	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/prepare"
)

// Prepare fuses the layers of a float model and inserts observers, like PyTorch's prepare_qat. It gives a copy that is
// ready for Train or Calibrate. By default, weights and activations get 8 bits.
func Prepare(model any, options ...Option) (*Model, error) {
	g, s, err := begin(prepareCall, model, options)
	if err != nil {
		return nil, err
	}
	s.config.Weights.Bits = cmp.Or(s.weightBits, s.config.Weights.Bits)
	s.config.Activations.Bits = cmp.Or(s.activationBits, s.config.Activations.Bits)
	s.config.MaxSize, s.config.Target = cmp.Or(s.maxSize, s.config.MaxSize), cmp.Or(s.target, s.config.Target)
	return wrap(prepare.Graph(g, s.config))
}

// Convert gives a copy of a model for package infer, with batch norms folded. A prepared model, which must have been
// trained or calibrated, becomes an integer one. A float model stays float.
//
// A model that collapsed in calibration and has not recovered in training is an analyze.ErrCollapsed, unless Force is
// given.
func Convert(model any, options ...Option) (*Model, error) {
	g, s, err := begin(convertCall, model, options)
	if err != nil {
		return nil, err
	}
	if m, is := model.(*Model); is && m.unfinished != "" {
		s.tell("warning: " + m.unfinished)
	}
	if err := calibration.Collapsed(g); err != nil && !s.force && !s.conversion.Unquantized {
		return nil, fmt.Errorf("%w. To have it all the same, give --force, or Force in Go", err)
	}
	budget := prepare.MaxSize(g)
	if g, err = convert.Graph(g, s.conversion); err != nil {
		return nil, err
	}
	if calibration.Mark(g, nil); budget > 0 && !s.conversion.Unquantized {
		err = checkSize(g, budget)
	}
	return wrap(g, err)
}

func checkSize(converted *graph.Graph, budget int64) error {
	content, err := modelfile.Encode(converted)
	if err == nil && int64(len(content)) > budget {
		return fmt.Errorf("its file would have %d bytes, over its budget of %d, since it has changed after calibration; "+
			"give all settings when it is prepared, let its run end, or end a loop of your own with Trainer.Freeze", len(content), budget)
	}
	return err
}
