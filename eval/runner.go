package eval

import (
	"context"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Runner runs a model of any stage on the inference engine. It is not safe for concurrent use.
type Runner struct {
	// Graph is the converted model.
	Graph           *graph.Graph
	engine          *engine.Engine
	nodes           map[string]*graph.Node
	inputs, results []engine.Tensor
	outputs         []data.Array
}

// Converted gives g, or a converted copy if it is not converted yet.
func Converted(g *graph.Graph) (*graph.Graph, error) {
	if g.Stage == graph.Converted {
		return g, nil
	}
	return convert.View(g, convert.Options{})
}

// New packs a model for that many threads, or one per processor.
func New(g *graph.Graph, threads int) (*Runner, error) {
	g, err := Converted(g)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		Graph: g, nodes: map[string]*graph.Node{}, inputs: make([]engine.Tensor, len(g.Inputs())),
		results: make([]engine.Tensor, len(g.Outputs)), outputs: make([]data.Array, len(g.Outputs)),
	}
	for _, n := range g.Nodes {
		r.nodes[n.Name] = n
	}
	r.engine, err = engine.Fastest(g, engine.Options{Threads: threads})
	return r, err
}

// Float is New for the float form of a float or prepared model.
func Float(g *graph.Graph, threads int) (*Runner, error) {
	float, err := convert.View(g, convert.Options{Unquantized: true})
	if err != nil {
		return nil, err
	}
	return New(float, threads)
}

// FloatUpTo is Float for the part of g that computes one value, whose node need not be in g. It takes all of g's inputs.
func FloatUpTo(g *graph.Graph, last *graph.Node, threads int) (*Runner, error) {
	part := &graph.Graph{Stage: g.Stage, Nodes: append(g.Inputs(), last), Outputs: []graph.Output{{Name: last.Name, Node: last}}}
	lowering.Sort(part)
	return Float(part, threads)
}

// Names gives the names of a model's inputs and outputs.
func Names(g *graph.Graph) (inputs, outputs []string) {
	for _, in := range g.Inputs() {
		inputs = append(inputs, in.Name)
	}
	for _, out := range g.Outputs {
		outputs = append(outputs, out.Name)
	}
	return inputs, outputs
}

func (r *Runner) encode(inputs []data.Array) (err error) {
	for i, port := range r.engine.Inputs() {
		if r.inputs[i], err = Encode(port, inputs[i]); err != nil {
			return err
		}
	}
	return nil
}

// decode reuses the memory of dst.
func decode(dst *data.Array, name string, n *graph.Node, t *engine.Tensor) error {
	if err := memory.Resize("a copy of a value", &dst.Floats, graph.Elements(t.Shape)); err != nil {
		return n.Wrap(err)
	}
	*dst = data.Array{Name: name, Shape: append(dst.Shape[:0], t.Shape...), Floats: t.AppendValues(dst.Floats[:0], n.Codes)}
	return nil
}

// Run takes the inputs in order. Its result is valid until the next call.
func (r *Runner) Run(ctx context.Context, inputs []data.Array) ([]data.Array, error) {
	if err := r.encode(inputs); err != nil {
		return nil, err
	}
	if err := r.engine.Run(ctx, r.results, r.inputs); err != nil {
		return nil, err
	}
	for i, out := range r.Graph.Outputs {
		if err := decode(&r.outputs[i], out.Name, out.Node, &r.results[i]); err != nil {
			return nil, err
		}
	}
	return r.outputs, nil
}

// Tap is Run with a forward hook. It copies each node's value to the array that place gives, if any, and then calls
// placed.
func (r *Runner) Tap(ctx context.Context, inputs []data.Array, place func(*graph.Node) *data.Array, placed func(*graph.Node)) ([]data.Array, error) {
	if err := r.encode(inputs); err != nil {
		return nil, err
	}
	return r.outputs, r.engine.Tap(ctx, r.inputs, func(name string, value engine.Tensor) error {
		n := r.nodes[name]
		for i, out := range r.Graph.Outputs {
			if out.Node == n {
				if err := decode(&r.outputs[i], out.Name, n, &value); err != nil {
					return err
				}
			}
		}
		if dst := place(n); dst != nil {
			if err := decode(dst, name, n, &value); err != nil {
				return err
			}
			placed(n)
		}
		return nil
	})
}
