// Package engine runs converted graphs.
//
// New packs the weights once. The first run with some input shapes makes a plan: a flat list of
// steps over one arena, in which each value keeps the layout that it was born with until a kernel
// needs another. Later runs with those shapes only walk the list.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/cores"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/kernels"
)

// DefaultMemoryLimit is 4 GiB, or 1 GiB in a 32-bit program.
const DefaultMemoryLimit = min(4<<30, math.MaxInt/2+1)

// Options says how an engine runs.
type Options struct {
	// ISA picks the kernels. Its zero value is the portable set: most callers want Fastest.
	ISA kernels.ISA
	// Threads is how many threads one run may use; one per processor if it is not positive.
	Threads int
	// MemoryLimit bounds the arena of a run, and each output, in bytes; DefaultMemoryLimit if it is not positive.
	MemoryLimit int

	// Exact has float layers give the same bits on every CPU. A model that holds any codes always does.
	Exact bool
	// Squeezes applies graph.Output.Squeeze, and trims the padding rows of a NonMaxSuppression. Scoring needs fixed shapes, and leaves it off.
	Squeezes bool
	// Tests lower these from the constants of the same names, so that small models are divided too.
	groupBytes, taskBytes int64
}

func (o Options) resolved() (Options, error) {
	if o.Threads < 1 {
		o.Threads = cores.Count()
	}
	if o.MemoryLimit < 1 {
		o.MemoryLimit = DefaultMemoryLimit
	}
	o.groupBytes, o.taskBytes = cmp.Or(o.groupBytes, groupBytes), cmp.Or(o.taskBytes, taskBytes)
	if o.Threads > MaxThreads {
		return o, fmt.Errorf("%d threads are more than the limit of %d", o.Threads, MaxThreads)
	}
	return o, o.ISA.Check()
}

// MaxThreads is the most threads that one run may use.
const MaxThreads = 4096

func (o Options) admit(what string, bytes int64) error {
	if bytes <= int64(o.MemoryLimit) {
		return nil
	}
	return fmt.Errorf("%w: %s needs %d bytes, more than the memory limit of %d; give a smaller input or raise the limit",
		memory.ErrMemory, what, bytes, o.MemoryLimit)
}

// Engine is a model ready to run. It is safe for concurrent use.
type Engine struct {
	// trimmed marks the outputs whose number of rows depends on the values.
	trimmed         []bool
	options         Options
	graph           *graph.Graph // a private copy, without the values of packed weights
	units           []*unit
	inputs, outputs []Port
	idle            pool
}

// New checks a converted graph and packs its weights. The engine keeps no reference to g.
func New(g *graph.Graph, options Options) (*Engine, error) {
	options, err := options.resolved()
	if err != nil {
		return nil, err
	}
	if g == nil {
		return nil, errors.New("there is no model")
	}
	if err := checkStage(g.Stage); err != nil {
		return nil, err
	}
	if err := g.Verify(); err != nil {
		return nil, err
	}
	options.Exact = options.Exact || slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Type().IsCodes() })
	e := &Engine{options: options, graph: cloneStructure(g)}
	shapes, _ := e.graph.Shapes(nil) // none if an input has no nominal shape
	if err := e.compile(shapes); err != nil {
		return nil, err
	}
	for _, n := range e.graph.Inputs() {
		e.inputs = append(e.inputs, portOf(n.Name, n, n.Dims, n.Signed))
	}
	for _, out := range e.graph.Outputs {
		e.outputs = append(e.outputs, portOf(out.Name, out.Node, slices.Clone(shapes[out.Node]), out.Signed))
	}
	return e, nil
}

// Fastest is New with the kernels of kernels.DefaultISA.
func Fastest(g *graph.Graph, options Options) (_ *Engine, err error) {
	if options.ISA, err = kernels.DefaultISA(); err != nil {
		return nil, err
	}
	return New(g, options)
}

func checkStage(stage graph.Stage) error {
	switch stage {
	case graph.Prepared:
		return errors.New("the model is a checkpoint: convert it first, with `qatctl convert` or qat.Convert")
	case graph.Float:
		return errors.New("the model is an unconverted float one: convert it first, with `qatctl convert` or qat.Convert")
	default:
		return nil
	}
}

// Options gives the options in force, with defaults filled in.
func (e *Engine) Options() Options { return e.options }

// Inputs describes the inputs, in the order in which Run takes them. The result is read-only.
func (e *Engine) Inputs() []Port { return e.inputs }

// Outputs describes the outputs, in the order in which Run gives them. The result is read-only.
func (e *Engine) Outputs() []Port { return e.outputs }

// Run computes every output. It sets the shape of each, and reuses its slice if that has the room.
// A warm run into such outputs allocates nothing. After an error their content is undefined.
func (e *Engine) Run(ctx context.Context, outputs, inputs []Tensor) error {
	if len(outputs) != len(e.outputs) {
		return fmt.Errorf("the model has %d outputs, not %d", len(e.outputs), len(outputs))
	}
	return e.run(ctx, outputs, inputs, watcher{})
}

// Tap runs the whole batch at once and shows visit the value of every node that is not a Param, in
// order: codes that have one scale, integers, or else floats, channels-first. A value is read-only, and valid until visit returns.
// An error from visit ends the run and is returned as it is.
func (e *Engine) Tap(ctx context.Context, inputs []Tensor, visit func(node string, value Tensor) error) error {
	return e.run(ctx, nil, inputs, watcher{visit: visit})
}

// Arena gives the bytes of working memory that a run needs. An input that is not in shapes has its
// nominal shape.
func (e *Engine) Arena(shapes map[string][]int) (int, error) {
	s, err := e.scheduleFor(shapes)
	if err != nil {
		return 0, err
	}
	return s.arena(), nil
}

func (e *Engine) scheduleFor(shapes map[string][]int) (*schedule, error) {
	inputs := make([][]int, len(e.inputs))
	for name := range shapes {
		if !slices.ContainsFunc(e.inputs, func(p Port) bool { return p.Name == name }) {
			return nil, fmt.Errorf("the model has no input %q", name)
		}
	}
	for i, port := range e.inputs {
		shape, given := shapes[port.Name]
		if !given {
			if shape = port.Shape; shape == nil {
				return nil, fmt.Errorf("input %q: the model has seen no data, so give this input a shape", port.Name)
			}
		}
		inputs[i] = shape
	}
	return e.schedule(inputs, false)
}
