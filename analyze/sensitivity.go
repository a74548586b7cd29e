package analyze

import (
	"context"
	"errors"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// listLayers has prepare say which layers are quantized, and how narrow each may be.
func (s *study) listLayers(context.Context) error {
	if err := s.Config.Validate(); err != nil {
		return err
	}
	narrowest := s.Config
	// Only the widths are read, so the cheapest observer will do.
	narrowest.Weights = prepare.Quantizer{Bits: quant.MinBits, Observer: observers.MinMax, PerChannel: s.Config.Weights.PerChannel}
	g, err := prepare.Graph(s.float, narrowest)
	if err != nil {
		return err
	}
	s.narrowActivations = slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		return n.Observer != nil && !n.Observer.Weight && n.Observer.Bits < quant.MaxBits
	})
	for _, n := range quantizedLayers(g) {
		param, observe := lowering.Weights(n)
		layer := Layer{Name: n.Name, Kind: n.Kind(), Weights: len(param.Value.Floats), LeastBits: observe.Observer.Bits}
		if n.Op == graph.AddMM {
			layer.Kind = string(graph.Linear) + layer.Kind[len(graph.AddMM):]
		}
		for _, bits := range widths {
			size := modelfile.StoredSize(&graph.Tensor{DType: graph.I8, Shape: param.Value.Shape, Bits: bits})
			layer.Trials = append(layer.Trials, Trial{Bits: bits, Bytes: int64(size)})
		}
		s.found.Layers = append(s.found.Layers, layer)
	}
	if len(s.found.Layers) == 0 {
		return errors.New("the model has no convolution or linear layer to quantize")
	}
	return nil
}

func quantizedLayers(prepared *graph.Graph) []*graph.Node {
	return slices.DeleteFunc(slices.Clone(prepared.Nodes), func(n *graph.Node) bool {
		param, _ := lowering.Weights(n)
		return param == nil
	})
}

func widthsOf(prepared *graph.Graph) (bits []int) {
	for _, n := range quantizedLayers(prepared) {
		_, observe := lowering.Weights(n)
		bits = append(bits, observe.Observer.Bits)
	}
	return bits
}

func (s *study) calibrated(ctx context.Context, config prepare.Config) (*graph.Graph, error) {
	g, err := prepare.Graph(s.float, config)
	if err != nil {
		return nil, err
	}
	return convert.Calibrate(ctx, g, eval.Calibration(s.samples.few, eval.Indices(s.samples.few.Len()), len(s.samples.batches[0])), convert.Calibration{CorrectBias: true, Threads: s.Threads})
}

func (s *study) calibrateWidths(ctx context.Context) error {
	s.whole = &mixer{}
	s.probe = s.whole
	mixers, activations := []*mixer{s.whole}, []prepare.Quantizer{{}}
	if s.narrowActivations {
		// Their noise would drown that of one layer's weights.
		s.probe = &mixer{}
		mixers, activations = append(mixers, s.probe), append(activations, prepare.Quantizer{Bits: quant.MaxBits})
	}
	return s.each(ctx, "calibrate", len(mixers)*len(widths), func(step int) error {
		i, bits := step/len(widths), widths[step%len(widths)]
		g, err := s.calibrated(ctx, throughout(s.Config, prepare.Quantizer{Bits: bits}, activations[i]))
		if err == nil {
			mixers[i].learn(bits, g)
		}
		return err
	})
}

// throughout overrides the settings of every layer, those at the edges too.
func throughout(config prepare.Config, weights, activations prepare.Quantizer) prepare.Config {
	config.Layers = append(slices.Clip(config.Layers), prepare.Rule{Name: "*", Weights: weights, Activations: activations})
	return config
}

// uniform gives each layer the least width that it may have, from bits on.
func (s *study) uniform(bits int) []int {
	all := make([]int, len(s.found.Layers))
	for i, layer := range s.found.Layers {
		at, _ := slices.BinarySearch(widths, max(bits, layer.LeastBits))
		all[i] = widths[at]
	}
	return all
}

func (s *study) tryLayers(ctx context.Context) error {
	layers, narrow := s.found.Layers, len(widths)-1
	widest, err := s.samples.score(ctx, s.probe.mix(s.uniform(quant.MaxBits)), s.samples.fewBatches)
	if err != nil {
		return err
	}
	rest := widest.Bytes
	for _, layer := range layers {
		layer.Trials[narrow].Error = widest.Error
		rest -= layer.Trials[narrow].Bytes
	}
	if err := s.Budget.checkSize(rest + weightBytes(layers, s.uniform(quant.MinBits))); err != nil {
		return err
	}
	err = s.each(ctx, "try layers", len(layers)*narrow, func(step int) error {
		i, bits := step/narrow, s.uniform(quant.MaxBits)
		trial := &layers[i].Trials[step%narrow]
		bits[i] = trial.Bits
		p, err := s.samples.score(ctx, s.probe.mix(bits), s.samples.fewBatches)
		trial.Error = p.Error
		return err
	})
	if err == nil {
		s.frontier = frontier(layers, rest)
	}
	return err
}

func weightBytes(layers []Layer, bits []int) (bytes int64) {
	for i, layer := range layers {
		bytes += layer.Trials[slices.Index(widths, bits[i])].Bytes
	}
	return bytes
}
