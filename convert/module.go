package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// Module is one quantized layer that runs alone, with its batch norm folded in. It gives the same
// bits as it does inside the converted model, and is safe for concurrent use.
//
// Its constructors take a converted graph, or a prepared one that has been trained or calibrated, and
// the name of the layer, which may be empty if there is only one.
type Module struct {
	layer *graph.Node
	input quant.Params
	// codes is nil if the layer takes or gives a scale for each channel.
	floats, codes *engine.Engine
	// pad is the padding that runs ahead of the layer, if any.
	pad *graph.Padding
}

// ConvReLU1d returns the quantized form of a fused layer for inputs of shape (N, C, L).
func ConvReLU1d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 1, true) }

// ConvReLU2d returns the quantized form of a fused layer for inputs of shape (N, C, H, W).
func ConvReLU2d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 2, true) }

// ConvReLU3d returns the quantized form of a fused layer for inputs of shape (N, C, D, H, W).
func ConvReLU3d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 3, true) }

// LinearReLU returns the quantized form of a fused layer for inputs of shape (N, C).
func LinearReLU(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 0, true) }

// Conv1d returns the quantized form of a layer with no ReLU, for inputs of shape (N, C, L).
func Conv1d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 1, false) }

// Conv2d returns the quantized form of a layer with no ReLU, for inputs of shape (N, C, H, W).
func Conv2d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 2, false) }

// Conv3d returns the quantized form of a layer with no ReLU, for inputs of shape (N, C, D, H, W).
func Conv3d(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 3, false) }

// Linear returns the quantized form of a layer with no ReLU, for inputs of shape (N, C).
func Linear(g *graph.Graph, name string) (*Module, error) { return newModule(g, name, 0, false) }

func moduleType(rank int, clips bool) string {
	activation := map[bool]string{true: "ReLU"}[clips]
	if rank == 0 {
		return "Linear" + activation
	}
	return fmt.Sprintf("Conv%s%dd", activation, rank)
}

func newModule(g *graph.Graph, name string, rank int, clips bool) (*Module, error) {
	if err := g.Verify(); err != nil {
		return nil, err
	}
	n, err := findLayer(g, name)
	if err != nil {
		return nil, err
	}
	has := 0
	if n.Window != nil {
		has = len(n.Window.Size)
	}
	// A converted layer has only its range to show a ReLU, and may have that range without one.
	rectifies := n.Clip != nil || clips && strings.Contains(n.Module(), "ReLU")
	if is, want := moduleType(has, rectifies), moduleType(rank, clips); is != want {
		return nil, n.Wrap(fmt.Errorf("it is a %s, not a %s", is, want))
	}
	if g, err = Graph(g, Options{}); err != nil {
		return nil, err
	}
	if n, err = findLayer(g, n.Name); err != nil {
		return nil, err
	}
	chain := alone(n)
	m := &Module{layer: chain[len(chain)-1], pad: n.Inputs[graph.SlotX].Pad}
	m.input = oneScale(chain[0].Type())
	if !chain[0].Type().IsPerChannel() && !m.layer.Type().IsPerChannel() {
		if m.codes, err = compile(chain); err != nil {
			return nil, err
		}
	}
	// The engine has copied the chain, whose input can now become the quantizer of a float one.
	x := &graph.Node{Name: "x", Op: graph.Input}
	chain[0].Name, chain[0].Op, chain[0].Inputs = "x.codes", graph.Quantize, []*graph.Node{x}
	if chain = slices.Insert(chain, 0, x); m.layer.Type().IsCodes() {
		chain = append(chain, dequantize(m.layer))
	}
	m.floats, err = compile(chain)
	return m, err
}

func findLayer(g *graph.Graph, name string) (*graph.Node, error) {
	var layers []*graph.Node
	var names []string
	for _, n := range g.Nodes {
		if n.Op.Weighted() && lowering.Quantized(n) {
			layers, names = append(layers, n), append(names, n.Name)
		}
	}
	switch at := slices.Index(names, name); {
	case at >= 0:
		return layers[at], nil
	case len(layers) == 0:
		return nil, errors.New("the model has no quantized layer; give a prepared or a converted one")
	case name == "" && len(layers) == 1:
		return layers[0], nil
	default:
		return nil, fmt.Errorf("%q is not one of the quantized layers %q", name, names)
	}
}

// alone gives the nodes of an integer layer, in order, from an input of codes. The padding of a layer
// that does not pad with zeros is a node of its own, named below the layer.
func alone(n *graph.Node) []*graph.Node {
	chain := append(slices.DeleteFunc(slices.Clone(n.Inputs[1:]), func(in *graph.Node) bool { return in == nil }), n)
	first := n
	if pad := n.Inputs[graph.SlotX]; pad.Op == graph.Pad && strings.HasPrefix(pad.Name, unnumbered(n.Name)+".") {
		first, chain = pad, slices.Insert(chain, 0, pad)
	}
	first.Inputs[graph.SlotX] = &graph.Node{Name: "x", Op: graph.Input, Codes: first.Inputs[graph.SlotX].Codes, Channels: first.Inputs[graph.SlotX].Channels}
	return slices.Insert(chain, 0, first.Inputs[graph.SlotX])
}

func compile(chain []*graph.Node) (*engine.Engine, error) {
	names := naming.Set{}
	for _, n := range chain {
		n.Name = names.Claim(n.Name)
	}
	g := &graph.Graph{Stage: graph.Converted, Nodes: chain, Outputs: []graph.Output{{Name: "y", Node: chain[len(chain)-1]}}}
	return engine.Fastest(g, engine.Options{})
}

// Input returns the scale and zero point of the quantized values that RunCodes takes.
func (m *Module) Input() quant.Params { return m.input }

// Output returns the scale and zero point of the values that RunCodes returns. A layer with a float output has none.
func (m *Module) Output() (codes quant.Params, has bool) {
	if m.layer.Type().IsFloat() {
		return quant.Params{}, false
	}
	return oneScale(m.layer.Type()), true
}

// oneScale gives codes that cover every channel of a type.
func oneScale(t graph.Type) quant.Params {
	if !t.IsPerChannel() {
		return *t.Codes
	}
	var lo, hi float32
	for _, p := range t.Channels {
		lo, hi = min(lo, p.Dequantize(p.Lo)), max(hi, p.Dequantize(p.Hi))
	}
	return quant.ForRange(lo, hi, quant.MaxBits)
}

// Weight returns a copy of the folded int8 weights, with their scales.
func (m *Module) Weight() *graph.Tensor { return m.layer.Inputs[graph.SlotWeight].Value.Clone() }

// Bias returns a copy of the folded bias, whose scale is that of the input times that of the weights.
func (m *Module) Bias() []int32 {
	if bias := m.layer.Input(graph.SlotBias); bias != nil {
		return slices.Clone(bias.Value.Int32s)
	}
	return make([]int32, m.layer.Inputs[graph.SlotWeight].Value.Shape[0])
}

// String names the module, as "QuantizedConvReLU2d".
func (m *Module) String() string { return m.layer.Module() }

// Run quantizes x, which is channels-first, applies the layer, and gives the result as floats.
func (m *Module) Run(x []float32, shape ...int) (y []float32, yShape []int, err error) {
	result := make([]engine.Tensor, 1)
	if err := m.floats.Run(context.Background(), result, []engine.Tensor{{Shape: shape, Floats: x}}); err != nil {
		return nil, nil, m.explain(err, shape)
	}
	return result[0].Floats, result[0].Shape, nil
}

// RunCodes is Run on quantized uint8 values. If the layer has per-channel activation scales, they are requantized.
func (m *Module) RunCodes(x []uint8, shape ...int) (y []uint8, yShape []int, err error) {
	if m.layer.Type().IsFloat() {
		return nil, nil, m.layer.Wrap(errors.New("it gives floats, to an output or an activation; call Run"))
	}
	if m.codes == nil {
		return m.runThroughFloats(x, shape)
	}
	result := make([]engine.Tensor, 1)
	if err := m.codes.Run(context.Background(), result, []engine.Tensor{{Shape: shape, Uint8s: x}}); err != nil {
		return nil, nil, m.explain(err, shape)
	}
	return result[0].Uint8s, result[0].Shape, nil
}

// explain tries the input of a failed run on the layer with as much zero padding, so that a wrong shape is reported as
// the caller gave it.
func (m *Module) explain(err error, shape []int) error {
	if m.pad == nil || m.layer.Window == nil || len(m.pad.Before) != len(m.layer.Window.Size) || graph.CheckShape(shape) != nil {
		return err
	}
	trial, window, shapes := *m.layer, *m.layer.Window, [][]int{shape}
	window.Before, window.After, trial.Window = m.pad.Before, m.pad.After, &window
	for _, in := range trial.Inputs[1:] {
		if in != nil {
			shapes = append(shapes, in.Value.Shape)
		}
	}
	if _, misfit := trial.Shape(shapes...); misfit != nil {
		return trial.Wrap(misfit)
	}
	return err
}

func (m *Module) runThroughFloats(x []uint8, shape []int) (y []uint8, yShape []int, err error) {
	in, out, reals := m.Input(), oneScale(m.layer.Type()), make([]float32, len(x))
	for i, code := range x {
		reals[i] = in.Dequantize(code)
	}
	reals, yShape, err = m.Run(reals, shape...)
	for _, v := range reals {
		y = append(y, out.Quantize(v))
	}
	return y, yShape, err
}
