// Package infer runs converted models: in int8, in float, or in both.
//
// It needs only the standard library and golang.org/x/sys, and no cgo. Integer layers give the same
// bits on every CPU, at every batch size and thread count.
//
//	m, err := infer.Load("int8.safetensors")
//	y, err := m.Run(infer.Tensor{Shape: []int{1, 1, 28, 28}, Floats: pixels})
package infer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile"
	"github.com/qatkit/qatkit/quant"
)

// Model is a model ready to run. Any number of goroutines may use it at once, with different shapes.
// It uses no CPU between runs and needs no closing.
type Model struct {
	engine     *engine.Engine
	classifier classifier
	fixed      []graph.Fixed
	stored     graph.Stored
	meta       map[string]string
	frontEnds
}

// Option changes how a model runs.
type Option func(*settings)

type settings struct {
	engine.Options
	isa string
}

// Threads sets how many threads one run may use. The default, as for 0, is one per processor.
func Threads(count int) Option { return func(s *settings) { s.Threads = count } }

// ISA picks the kernels by name: generic, avx2, avxvnni, avx512vnni, amx, neon, dotprod or i8mm. A set
// that the CPU lacks is an error. The default is the one that QAT_ISA names, or else the fastest.
func ISA(name string) Option { return func(s *settings) { s.isa = name } }

// MemoryLimit bounds the working memory of one run, and each of its outputs. An input that needs
// more is refused before anything is allocated. The default is 4 GiB, or 1 GiB in a 32-bit program.
func MemoryLimit(bytes int) Option { return func(s *settings) { s.MemoryLimit = bytes } }

// Load reads a converted model from a file.
func Load(path string, options ...Option) (*Model, error) {
	g, err := modelfile.Load(path)
	if err != nil {
		return nil, err
	}
	m, err := New(g, options...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// FromBytes is Load for the bytes of a file, such as an embedded one.
func FromBytes(content []byte, options ...Option) (*Model, error) {
	g, err := modelfile.Decode(content)
	if err != nil {
		return nil, err
	}
	return New(g, options...)
}

// New makes a model from a converted graph. Later changes to the graph do not reach it.
func New(g *graph.Graph, options ...Option) (*Model, error) {
	var s settings
	for _, option := range options {
		option(&s)
	}
	var err error
	if s.isa == "" {
		s.ISA, err = kernels.DefaultISA()
	} else {
		s.ISA, err = kernels.ParseISA(s.isa)
	}
	if err != nil {
		return nil, err
	}
	s.Squeezes = true
	e, err := engine.New(g, s.Options)
	if err != nil {
		return nil, err
	}
	return &Model{engine: e, classifier: classifierOf(g), fixed: g.Fixed(), stored: g.Stored(), meta: maps.Clone(g.Meta), frontEnds: frontEndsOf(g)}, nil
}

// Meta returns the model's metadata: its settings and class names as JSON, and whatever else was put in its graph or its ONNX file.
func (m *Model) Meta() map[string]string { return maps.Clone(m.meta) }

// ISA names the kernels that the model runs on.
func (m *Model) ISA() string { return m.engine.Options().ISA.String() }

// Threads returns the number of threads that one run may use.
func (m *Model) Threads() int { return m.engine.Options().Threads }

// Port describes an input or an output of a model.
type Port struct {
	Name string
	// Shape is the one that the model was made with, or nil if it has none. Other batch sizes work
	// too, and other spatial sizes where the layers allow.
	Shape []int
	// Type is graph.F32, or graph.U8 or graph.I8 for a quantized port.
	Type graph.DType
	// Codes holds the scale and zero point of a quantized port, and is nil otherwise. They describe uint8 values;
	// subtract 128 for int8.
	Codes *quant.Params
	// Whole is the element type of an integer or boolean port, such as graph.I64 for tokens, and is otherwise empty.
	// Such a port uses Tensor.Int64s.
	Whole graph.DType
}

// Inputs describes what the model takes.
func (m *Model) Inputs() []Port { return describe(m.engine.Inputs()) }

// Outputs describes what the model gives.
func (m *Model) Outputs() []Port { return describe(m.engine.Outputs()) }

func describe(ports []engine.Port) []Port {
	described := make([]Port, len(ports))
	for i, p := range ports {
		if p.Shape = slices.Clone(p.Shape); p.Codes != nil {
			p.Codes = new(*p.Codes)
		}
		if described[i] = (Port{Name: p.Name, Shape: p.Shape, Type: p.Type, Codes: p.Codes}); p.IsInteger() {
			described[i].Type, described[i].Whole = graph.F32, p.Type
		}
	}
	return described
}
