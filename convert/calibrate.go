package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/engine"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/prepare/ranges"
)

// Input is a batch of one model input, channels-first.
type Input struct {
	// Name may be empty if the model has only one input.
	Name   string
	Shape  []int
	Floats []float32
}

// Batches yields the inputs of one batch after another, or an error. It may reuse their memory.
type Batches = iter.Seq2[[]Input, error]

// Calibration holds the options of [Calibrate].
type Calibration struct {
	// CorrectBias subtracts from each quantized layer the mean error that rounding its weights causes. It matters below 8 bits, and
	// for per-tensor weights. The correction is kept in the weight observer, so the float weights do not change.
	CorrectBias bool
	Rounding    Rounding
	// Threads defaults to one per CPU.
	Threads int
	// Progress, if not nil, is called after each batch with the number of samples seen.
	Progress func(samples int)
	// Stage, if not nil, is called as each later stage of the work begins and advances.
	Stage func(name string, done, total int)

	// again is set for a second look at the samples that are held.
	again bool
}

func (c Calibration) stage(name string, done, total int) {
	if c.Stage != nil {
		c.Stage(name, done, total)
	}
}

// Calibrate returns a copy of a prepared graph with its scales set by post-training calibration: it runs the float model on the
// batches, shows each observer its tensor, and rounds the weights. Observers start afresh unless they are frozen.
//
// A few hundred typical samples, preprocessed as in production, are usually enough. It reads the batches once, keeps a bounded
// number in memory, and stops when ctx is cancelled. The copy records the range of its inputs.
func Calibrate(ctx context.Context, g *graph.Graph, batches Batches, options Calibration) (*graph.Graph, error) {
	g, err := graph.Apply(g, graph.Pass{Name: "reset observers", Run: resetObservers})
	if err != nil {
		return nil, err
	}
	c, err := observe(ctx, g, batches, options)
	if err != nil {
		return nil, err
	}
	if c.equalizes() {
		if c, err = c.equalize(ctx, options); err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(c.twins, func(n *graph.Node, _ *twin) bool { return n.Observer.Split == "" })
	if err := splitObservers(g, c.twins); err != nil {
		return nil, err
	}
	c.ranges.Store(g)
	if err := c.roundWeights(ctx, options); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return g, g.Verify()
}

// observe shows the batches to the observers.
func observe(ctx context.Context, g *graph.Graph, batches Batches, options Calibration) (*calibrator, error) {
	c, err := newCalibrator(g, options)
	if err != nil {
		return nil, err
	}
	samples := 0
	for batch, err := range batches {
		if err == nil {
			err = c.run(ctx, batch)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, fmt.Errorf("calibration, after %d samples: %w", samples, err)
		}
		samples += c.samplesIn(batch)
		if options.Progress != nil {
			options.Progress(samples)
		}
	}
	if samples == 0 {
		return nil, errors.New("calibration needs at least one sample")
	}
	for _, o := range c.observers {
		o.SetScales()
	}
	return c, nil
}

func isEqualized(n *graph.Node) bool {
	return n.Observer != nil && n.Observer.Equalized && !n.Observer.Frozen
}

func (c *calibrator) equalizes() bool { return slices.ContainsFunc(c.graph.Nodes, isEqualized) }

// equalize evens out the channels, and then observes them again on the samples that are held.
func (c *calibrator) equalize(ctx context.Context, options Calibration) (*calibrator, error) {
	shapes, err := c.graph.Shapes(nil)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(spellShuffles(c.graph, shapes), equalize(c.graph, c.twins), resetObservers(c.graph)); err != nil {
		return nil, err
	}
	options.Progress, options.again = func(samples int) { options.stage("equalize", samples, c.held.samples) }, true
	again, err := observe(ctx, c.graph, c.held.replay(c.graph), options)
	if err == nil {
		again.ranges, again.held = c.ranges, c.held
	}
	return again, err
}

func (c *calibrator) samplesIn(batch []Input) int {
	if len(batch) == 0 || len(batch[0].Shape) == 0 {
		return 1
	}
	if in := c.graph.Find(batch[0].Name); in != nil && in.Op == graph.Input && in.Axis < len(batch[0].Shape) {
		return batch[0].Shape[in.Axis]
	}
	return batch[0].Shape[0]
}

func resetObservers(g *graph.Graph) error {
	if g.Stage != graph.Prepared {
		return fmt.Errorf("only a prepared model can be calibrated, and this one is %s; prepare the float model first", g.Stage)
	}
	handles, err := observers.Attach(g)
	if err != nil {
		return err
	}
	live := len(handles) == 0
	for n, o := range handles {
		if live = live || !n.Observer.Frozen; !n.Observer.Weight {
			o.Reset()
		}
	}
	if !live {
		return errors.New("training has frozen every observer, so calibration would change nothing; convert the model as it is")
	}
	return nil
}

// A watch is something that wants to see a value of the prepared graph.
type watch struct {
	value *graph.Node
	see   func(values []float32, shape ...int) error
}

// calibrator runs the float form of a prepared graph and shows its values to those who watch them.
type calibrator struct {
	graph     *graph.Graph
	inputs    []*graph.Node
	engine    *engine.Engine
	watches   map[string][]watch                      // by the name of the value in the float form
	observers map[*graph.Observer]*observers.Observer // one handle for each, however many nodes share it
	means     map[*graph.Node]*channelMeans
	twins     map[*graph.Node]*twin
	// held is nil unless the weights are to be refitted.
	held    *heldSamples
	states  map[*graph.Node]bool
	ranges  ranges.Meter
	started bool
}

func newCalibrator(g *graph.Graph, options Calibration) (*calibrator, error) {
	c := &calibrator{graph: g, inputs: g.Inputs(), watches: map[string][]watch{}, means: map[*graph.Node]*channelMeans{}, twins: map[*graph.Node]*twin{}}
	c.states, c.ranges, c.observers = lowering.States(g), ranges.NewMeter(g), map[*graph.Observer]*observers.Observer{}
	handles, err := observers.Attach(g)
	if err != nil {
		return nil, err
	}
	if refits, err := options.Rounding.refits(g); err != nil {
		return nil, err
	} else if (refits || c.equalizes()) && !options.again {
		c.held = &heldSamples{}
	}
	var watches []watch
	tied := lowering.Tied(g)
	for _, n := range g.Nodes {
		if n.Op == graph.Observe && !n.Observer.Weight {
			watches, c.observers[n.Observer] = append(watches, watch{n.Inputs[0], handles[n].Record}), handles[n]
		}
		if n.Op == graph.Observe && n.Observer.Split != "" && !n.Observer.Frozen || isEqualized(n) && !options.again {
			if c.twins[n], err = newTwin(n.Observer); err != nil {
				return nil, n.Wrap(err)
			}
			watches = append(watches, watch{n.Inputs[0], c.twins[n].see})
		}
		if weights, observe := lowering.Weights(n); weights != nil && len(tied[observe]) == 1 && n.Op.Weighted() && options.CorrectBias && g.Meta[correctedKey] == "" {
			c.means[n] = &channelMeans{}
			watches = append(watches, watch{n.Inputs[graph.SlotX], c.means[n].add})
		}
	}
	float, values, err := floatForm(g, watches)
	if err != nil {
		return nil, err
	}
	for i, w := range watches {
		if v := values[i]; v.Op != graph.Param {
			c.watches[v.Name] = append(c.watches[v.Name], w)
		} else if err := w.see(v.Value.Floats, v.Value.Shape...); err != nil {
			return nil, w.value.Wrap(err)
		}
	}
	c.engine, err = engine.Fastest(float, engine.Options{Threads: options.Threads})
	return c, err
}

// floatForm converts g without its observers, and gives the node that each watched value became.
// They go through conversion as outputs, which keeps them from being fused away.
func floatForm(g *graph.Graph, watches []watch) (*graph.Graph, []*graph.Node, error) {
	marked := *g
	marked.Outputs = slices.Clone(g.Outputs)
	names := naming.Set{}
	for _, out := range g.Outputs {
		names.Claim(out.Name)
	}
	for i, w := range watches {
		marked.Outputs = append(marked.Outputs, graph.Output{Name: names.Claim(strconv.Itoa(i)), Node: w.value})
	}
	float, err := View(&marked, Options{Unquantized: true})
	if err != nil {
		return nil, nil, err
	}
	var values []*graph.Node
	for _, out := range float.Outputs[len(g.Outputs):] {
		values = append(values, out.Node)
	}
	float.Outputs = float.Outputs[:len(g.Outputs)]
	return float, values, nil
}

func (c *calibrator) run(ctx context.Context, batch []Input) error {
	inputs, shapes := make([]engine.Tensor, len(c.inputs)), make([][]int, len(c.inputs))
	for i, n := range c.inputs {
		at := slices.IndexFunc(batch, func(in Input) bool {
			return in.Name == n.Name || in.Name == "" && len(batch) == 1 && len(c.inputs) == 1
		})
		if at < 0 {
			return fmt.Errorf("the batch has no input %q", n.Name)
		}
		inputs[i], shapes[i] = c.engine.Inputs()[i].Encode(batch[at].Shape, batch[at].Floats), batch[at].Shape
		c.ranges.Add(n.Name, batch[at].Shape, batch[at].Floats)
	}
	if err := c.engine.Tap(ctx, inputs, c.show); err != nil {
		return err
	}
	if !c.started {
		geometry.Remember(c.graph, shapes)
		c.started = true
	}
	warm, err := c.warmedUp(ctx, inputs)
	if err = cmp.Or(err, c.held.add(c.graph, c.engine.Inputs(), inputs)); warm == nil || err != nil {
		return err
	}
	if err := c.held.add(c.graph, c.engine.Inputs(), warm); err != nil {
		return err
	}
	return c.engine.Tap(ctx, warm, c.show)
}

func (c *calibrator) show(node string, value engine.Tensor) error {
	for _, w := range c.watches[node] {
		if err := w.see(value.Floats, value.Shape...); err != nil {
			return w.value.Wrap(err)
		}
	}
	return nil
}
