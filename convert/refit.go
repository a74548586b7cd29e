package convert

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/convert/internal/gptq"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// A learned scale is tried at factors from leastStretch to mostStretch. The fewer weights a channel has, the more a lucky
// scale gains and the less it costs to look for, so it gets stretchWork tries over their number, within bounds.
const (
	leastStretch, mostStretch                = 0.7, 2.0
	stretchWork, fewStretches, manyStretches = 1152, 15, 128
)

func stretchesFor(fanIn int) []float32 {
	count, stretches := min(max(stretchWork/fanIn, fewStretches), manyStretches), []float32{1}
	for i := range count {
		stretches = append(stretches, float32(leastStretch*math.Pow(mostStretch/leastStretch, float64(i)/float64(count-1))))
	}
	return stretches
}

// The collector would let used patches pile up to as much as the samples take, so it is run after collectEvery bytes of them.
const collectEvery = 64 << 20

// refitter rounds the layers of a model one after another, each on what those before it give.
type refitter struct {
	Calibration
	graph  *graph.Graph
	layers []*layer
	held   heldSamples
	isa    kernels.ISA
	// observers has a handle for each of those of activations.
	observers map[*graph.Observer]*observers.Observer
}

func (r *refitter) run(ctx context.Context) (err error) {
	defer panics.Refused(&err)
	if r.isa, err = kernels.DefaultISA(); err != nil {
		return err
	}
	if size := prepare.MaxSize(r.graph); size > 0 {
		return r.fit(ctx, size)
	} else if r.held.batches == nil {
		return nil
	}
	if err := r.measureSensitivity(ctx); err != nil {
		return err
	}
	return r.sweep(ctx, func(_ int, round func() error) error { return round() })
}

func (r *refitter) newModel(g *graph.Graph) (*autograd.Model, error) {
	return autograd.New(g, autograd.Options{ISA: r.isa, Threads: max(r.Threads, 0)})
}

// floatTwin gives the graph without its observers, and with all that is random or live standing still. It shares the tensors.
func (r *refitter) floatTwin() (*graph.Graph, map[*graph.Node]*graph.Node) {
	twin, twins := &graph.Graph{Stage: graph.Float}, map[*graph.Node]*graph.Node{}
	for _, n := range r.graph.Nodes {
		if n.Op == graph.Observe || n.Op == graph.Dropout {
			twins[n] = twins[n.Inputs[0]]
			continue
		}
		own := twin.Add(new(*n))
		own.Trainable, own.Bits, own.Frozen, own.Inputs, twins[n] = false, 0, n.KeepsStatistics(), slices.Clone(n.Inputs), own
		for slot, in := range n.Inputs {
			own.Inputs[slot] = twins[in]
		}
		lowering.AsTake(own)
	}
	for _, out := range r.graph.Outputs {
		out.Node = twins[out.Node]
		twin.Outputs = append(twin.Outputs, out)
	}
	return twin, twins
}

// sweep takes the batches through the float and the quantized model. At each layer it has visit round the weights, once.
func (r *refitter) sweep(ctx context.Context, visit func(layer int, round func() error) error) error {
	garbage := 0
	collect := func(bytes int64) {
		if garbage += int(min(bytes, collectEvery)); garbage >= collectEvery {
			runtime.GC()
			garbage = 0
		}
	}
	collect(r.held.bytes)
	defer collect(r.held.bytes) // or what follows would take as much memory again
	float, twins := r.floatTwin()
	s := sweeper{refitter: r, twins: twins}
	for i, g := range []*graph.Graph{float, r.graph} {
		m, err := r.newModel(g)
		if err != nil {
			return err
		}
		if s.sweeps[i], err = m.Sweep(r.held.batches); err != nil {
			return err
		}
		s.team = m.Team()
	}
	for i, l := range r.layers {
		r.stage("refit", i, len(r.layers))
		if l.isTable() {
			if err := visit(i, ctx.Err); err != nil {
				return err
			}
			continue
		}
		patches, err := s.gather(ctx, l)
		if err == nil {
			err = visit(i, func() error { return l.refit(ctx, patches) })
		}
		if err != nil {
			return err
		}
		collect(int64(patches.Bytes()))
	}
	return nil
}

// sweeper holds the float model and then the quantized one, and what the current layer reads in each.
type sweeper struct {
	*refitter
	twins  map[*graph.Node]*graph.Node
	sweeps [2]*autograd.Sweep
	inputs [2][]float32
	team   *kernels.Team
}

func (s *sweeper) gather(ctx context.Context, l *layer) (*gptq.Layer, error) {
	conv := kernels.ConvOf(l.Node, l.weights.Shape)
	picker := newPicker(l.importance, gptq.Patches(conv))
	patches, err := gptq.New(conv, l.weights.Floats, l.inputs.Shares, picker.count, s.isa, s.team)
	for batch := 0; batch < len(s.held.batches) && err == nil; batch++ {
		var shape []int
		for i, n := range []*graph.Node{s.twins[l.Node], l.Node} {
			if s.inputs[i], shape, err = s.sweeps[i].Input(s.inputs[i][:0], batch, n); err != nil {
				return nil, err
			}
		}
		positions, weights := picker.pick(batch)
		err = cmp.Or(ctx.Err(), patches.Add(s.inputs[0], s.inputs[1], shape[2:], positions, weights))
	}
	if err != nil {
		return nil, l.Wrap(err)
	}
	return patches, nil
}

// refit gives the observer the Compensation and the Shifts with which the weights round as package gptq chooses. Each lands
// in the middle of its code, so that the small steps of fine-tuning do not undo the choice.
func (l *layer) refit(ctx context.Context, patches *gptq.Layer) error {
	f, err := l.folding()
	if err != nil {
		return l.Wrap(err)
	}
	o, stretches := l.observer, stretchesFor(l.fanIn())
	result, err := patches.Round(ctx, gptq.Grid{Steps: f.Steps, Lowest: f.Lowest, Limit: f.Limit, Stretches: func(c int) []float32 {
		if o.Kind == observers.Learned && o.PerChannel && max(f.Steps[c], -f.Steps[c]) == o.Scales[c] && o.Scales[c] > 2*quant.MinScale {
			return stretches
		}
		return stretches[:1]
	}}, l.means != nil)
	if err != nil {
		return l.Wrap(err)
	}
	for i, share := range l.inputs.Factors(l.weights.Shape) {
		result.Weights[i] = result.Weights[i]/share - l.weights.Floats[i]
	}
	for c, gain := range f.Gains {
		if result.Shifts[c] *= gain; o.PerChannel {
			o.Scales[c] *= result.Stretches[c]
		}
	}
	if o.Compensation, o.Shifts = result.Weights, nil; l.means != nil {
		o.Shifts = result.Shifts
	}
	return nil
}
