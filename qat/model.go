package qat

import (
	"errors"
	"fmt"
	"os"

	"gorgonia.org/gorgonia"

	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/hub"
	"github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/qat/internal/stock"
	"github.com/qatkit/qatkit/train"
)

// Model is a float, prepared or converted network. Several goroutines may use one at once, unless it
// is being trained or calibrated.
type Model struct {
	graph *graph.Graph
	// unfinished says so if it was loaded from a run that had not ended.
	unfinished string
}

// Trace gives the float model of a module, and shares its parameters. Other calls trace a module themselves, so use Trace
// to name inputs and outputs, to give them a shape, or to save the model.
func Trace(module any, options ...nn.TraceOption) (*Model, error) {
	switch module.(type) {
	case Gorgonia, *Gorgonia:
		if len(options) > 0 {
			return nil, errors.New("a network of gorgonia has its names and shapes in its nodes, so it takes no options")
		}
		return wrap(graphOf(module))
	}
	return wrap(nn.Trace(module, options...))
}

// Load reads an ONNX file, a checkpoint or a converted model, which it tells apart by content, or a folder from a
// model hub. The options apply to an ONNX file.
func Load(path string, options ...onnx.Option) (*Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return wrap(hub.Load(path, options...))
	}
	ours, err := modelfile.Sniff(path)
	switch {
	case err != nil:
		return nil, err
	case !ours:
		return wrap(onnx.Load(path, options...))
	}
	f, err := modelfile.LoadFile(path)
	if err != nil {
		return nil, err
	}
	m := &Model{graph: f.Graph}
	if last, is := train.Unfinished(f); is {
		m.unfinished = fmt.Sprintf("%s is an unfinished run, which stopped after step %d of %d; train with --resume, or Resume in Go, goes on with it", path, last.Step, last.Steps)
	}
	return m, nil
}

// Graph gives the model's own graph, not a copy.
func (m *Model) Graph() *graph.Graph { return m.graph }

// String prints the model, one node to a line.
func (m *Model) String() string { return m.graph.String() }

// Save writes the model as a safetensors file. If it fails, an earlier file at path stays whole.
func (m *Model) Save(path string) error { return modelfile.Save(path, m.graph) }

// Export writes the model as an ONNX file, with quantized layers in QDQ form. A prepared model is
// written as Convert would give it.
func (m *Model) Export(path string) (err error) {
	if m.graph.Stage == graph.Prepared {
		if m, err = Convert(m); err != nil {
			return err
		}
	}
	return onnx.Save(path, m.graph)
}

// Compile packs the model's current weights for repeated inference. The result is what infer.Load would give for the
// converted model's file.
func (m *Model) Compile(options ...infer.Option) (*infer.Model, error) {
	g, err := eval.Converted(m.graph)
	if err != nil {
		return nil, err
	}
	return infer.New(g, options...)
}

func wrap(g *graph.Graph, err error) (*Model, error) {
	if err != nil {
		return nil, err
	}
	return &Model{graph: g}, nil
}

// graphOf gives the graph that a model is or holds, or that of a module. Training it trains the model.
func graphOf(model any) (*graph.Graph, error) {
	switch m := model.(type) {
	case *Model:
		if m != nil && m.graph != nil {
			return m.graph, nil
		}
	case *graph.Graph:
		if m != nil {
			return m, nil
		}
	case Gorgonia:
		return stock.Import(m.Input, m.Output)
	case *Gorgonia:
		if m != nil {
			return graphOf(*m)
		}
	case *gorgonia.Node, *gorgonia.ExprGraph:
		return nil, errors.New("give a network of gorgonia as qat.Gorgonia{Input: x, Output: y}")
	case string:
		return nil, fmt.Errorf("the model is the string %q; read a file with qat.Load", m)
	case nil:
	default:
		return nn.Trace(model)
	}
	return nil, errors.New("the model is nil")
}
