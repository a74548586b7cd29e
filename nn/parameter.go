package nn

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"sync/atomic"

	"gorgonia.org/tensor"

	"github.com/qatkit/qatkit/graph"
)

// Parameter is a float32 tensor that belongs to a model. Layers that hold the same one share it.
type Parameter struct {
	value     *graph.Tensor
	trainable bool
	// initialize sets the value from a source of randomness. It is nil if the user gave the value.
	initialize func(values []float32, random *rand.Rand)
	err        error
	memory     *memory
}

// NewParameter gives a trainable parameter that starts as a copy of t. Keep it in a field of the module, and use its
// Value in Forward.
func NewParameter(t *tensor.Dense) *Parameter {
	value, err := fromDense(t)
	return &Parameter{value: value, trainable: true, err: err}
}

// drawn counts the parameters that constructors have made, so that each starts from its own stream.
var drawn atomic.Uint64

func newParameter(initialize func([]float32, *rand.Rand), shape ...int) *Parameter {
	p := &Parameter{value: graph.Floats(make([]float32, graph.Elements(shape)), shape...), trainable: true, initialize: initialize}
	initialize(p.value.Floats, stream(0, fmt.Sprint(drawn.Add(1))))
	return p
}

func stream(seed uint64, name string) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // a hash takes every write
	return rand.New(rand.NewPCG(seed, hash.Sum64()))
}

// uniform draws from ±1/√fanIn, which is what PyTorch's kaiming_uniform_(a=√5) comes to.
func uniform(fanIn int) func([]float32, *rand.Rand) {
	bound := float32(1 / math.Sqrt(float64(fanIn)))
	return func(values []float32, random *rand.Rand) {
		for i := range values {
			values[i] = bound * (2*random.Float32() - 1)
		}
	}
}

// normal sums twelve uniform draws, which unlike NormFloat64 gives the same bits on every platform.
func normal(values []float32, random *rand.Rand) {
	for i := range values {
		values[i] = -6
		for range 12 {
			values[i] += random.Float32()
		}
	}
}

func filled(value float32) func([]float32, *rand.Rand) {
	return func(values []float32, _ *rand.Rand) {
		for i := range values {
			values[i] = value
		}
	}
}

func (p *Parameter) check() error {
	if p == nil || p.value == nil && p.err == nil {
		return errors.New("a parameter is nil or empty; build it with nn.NewParameter")
	}
	return p.err
}

// Tensor gives a view of p: writing to it changes the model. It is nil if p could not be built.
func (p *Parameter) Tensor() *tensor.Dense {
	if p.check() != nil {
		return nil
	}
	return toDense(p.value.Floats, p.value.Shape)
}

// Value gives p as an operand for a Forward method.
func (p *Parameter) Value() *Value {
	if err := p.check(); err != nil {
		return &Value{err: err}
	}
	v := storedValue("parameter", p.value)
	v.param, v.node.Trainable = p, p.trainable
	return v
}

func storedValue(name string, t *graph.Tensor) *Value {
	return &Value{node: graph.Node{Name: name, Op: graph.Param, Value: t}, shape: t.Shape, data: t.Floats}
}

// Constant gives a copy of t as an operand that is not trained.
func Constant(t *tensor.Dense) *Value {
	value, err := fromDense(t)
	if err != nil {
		return &Value{err: fmt.Errorf("nn.Constant: %w", err)}
	}
	return storedValue("constant", value)
}

// Scalar gives a constant that broadcasts to any shape.
func Scalar(x float32) *Value { return storedValue("constant", graph.Floats([]float32{x}, 1)) }

// Parameters gives every parameter and running statistic of a model by its path, such as "conv1.weight",
// "bn1.running_mean", or "4.bn.weight" in a fused layer. The tensors share the model's storage, so writing to one
// changes the model. A tied parameter is listed once.
func Parameters(model any) (map[string]*tensor.Dense, error) {
	p, err := partsOf(model)
	if err != nil {
		return nil, err
	}
	views := make(map[string]*tensor.Dense, len(p.parameters))
	for path, parameter := range p.parameters {
		views[path] = parameter.Tensor()
	}
	return views, nil
}

// Initialize resets every layer of a model, and draws each parameter from the seed and its path alone, the same on
// every platform. Without it, initial weights depend on the order in which the program built its layers. Parameters
// from NewParameter are left as they are.
func Initialize(model any, seed uint64) error {
	p, err := partsOf(model)
	if err != nil {
		return err
	}
	for path, parameter := range p.parameters {
		if parameter.initialize != nil {
			parameter.initialize(parameter.value.Floats, stream(seed, path))
		}
	}
	return nil
}

// Freeze keeps training from changing a module or a parameter in the graphs traced afterwards, and makes its batch
// norms use their running statistics. A graph or a loaded model is frozen whole, in place.
func Freeze(part any) error {
	if g, ok := graphIn(part); ok {
		for _, n := range g.Nodes {
			n.Trainable, n.Frozen = false, n.KeepsStatistics()
		}
		return nil
	}
	p, err := partsOf(part)
	if err != nil {
		return err
	}
	for _, parameter := range p.parameters {
		parameter.trainable = false
	}
	for _, l := range p.layers {
		l.node.Frozen = l.node.Op == graph.BatchNorm
	}
	return nil
}
