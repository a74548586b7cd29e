package convert

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/convert/answers"
	"github.com/qatkit/qatkit/detect"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/observers"
	"github.com/qatkit/qatkit/prepare/lowering"
)

// Every batch that is held goes backward equally often, and leastProbes at least go in all. The heads are first watched on
// watchedBatches of them.
const leastProbes, watchedBatches = 32, 16

// sensitivity says how much errors in a layer change the model's answers.
type sensitivity struct {
	// fisher holds, for each output channel, the mean square of the gradients of its weights times their shares.
	fisher []float64
	// importance holds, for each batch and output position, the square of the gradient there, in steps of the weights.
	importance [][]float32
}

// prober sends random errors of the answers back through the float model.
type prober struct {
	*refitter
	model *autograd.Model
	plans []*autograd.Plan
	heads answers.Heads
	// layout, unless it is nil, says where the answers are. The heads are then the outputs themselves.
	layout *detect.Table
	values []answers.Value
	// layerOf and paramOf go by the nodes of the float model.
	layerOf map[*graph.Node]*layer
	paramOf map[*graph.Node]*autograd.Param
	random  *rand.Rand
	// ranges has what is weighed of each equalized observer, and rangeOf finds that by the node of the float model.
	ranges  map[*graph.Observer]*observers.Importance
	rangeOf map[*graph.Node]*observers.Importance
}

func (r *refitter) measureSensitivity(ctx context.Context) error {
	p, err := r.newProber()
	if err != nil {
		return err
	}
	watched, probes := min(len(p.plans), watchedBatches), ((leastProbes-1)/len(p.plans)+1)*len(p.plans)
	for i := range watched + probes {
		r.stage("weigh", i, watched+probes)
		batch := i % len(p.plans)
		switch err = cmp.Or(ctx.Err(), p.forward(batch)); {
		case err == nil && i < watched:
			p.heads.See(p.values)
		case err == nil:
			err = p.backward(batch)
		}
		if err != nil {
			return err
		}
	}
	return p.narrowRanges()
}

func (r *refitter) newProber() (_ *prober, err error) {
	float, twins := r.floatTwin()
	p := &prober{refitter: r, layerOf: map[*graph.Node]*layer{}, paramOf: map[*graph.Node]*autograd.Param{}, random: rand.New(rand.NewPCG(2, 0))}
	for _, n := range r.graph.Nodes {
		if param, _ := lowering.Weights(n); param != nil && n.Op == graph.Embedding {
			twins[n].Inputs[0] = &graph.Node{Name: n.Name + ":weights", Op: graph.Param, Value: param.Value, Attrs: graph.Attrs{Trainable: true}}
		} else if param != nil { // even one that is not refitted, so that gradients reach its result
			giveOwnParams(twins[n], param.Value)
		}
	}
	for _, l := range r.layers {
		p.layerOf[twins[l.Node]], l.fisher, l.importance = l, make([]float64, l.weights.Shape[0]), make([][]float32, len(r.held.batches))
		for _, other := range l.tied {
			p.layerOf[twins[other.Node]], other.sensitivity = other, l.sensitivity
		}
	}
	lowering.Sort(float)
	if p.layout, err = detect.Of(r.graph); err != nil {
		return nil, err
	}
	if p.values = make([]answers.Value, len(float.Outputs)); !answers.Aims(p.layout) {
		p.heads, p.layout = answers.Find(float), nil
		p.values = make([]answers.Value, len(p.heads))
	}
	for _, h := range slices.Backward(p.heads) {
		float.Outputs = slices.Insert(float.Outputs, 0, graph.Output{Name: "the head " + h.Node.Name, Node: h.Node})
	}
	p.watchRanges(float, twins)
	if p.model, err = r.newModel(float); err != nil {
		return nil, err
	}
	for _, param := range p.model.Params() {
		p.paramOf[param.Node] = param
	}
	p.plans, err = p.model.Plans(r.held.batches, autograd.Training)
	return p, err
}

// giveOwnParams has a layer read trainable weights that no other reads, and a bias.
func giveOwnParams(n *graph.Node, values *graph.Tensor) {
	weights := &graph.Node{Name: n.Name + ":weights", Op: graph.Param, Value: values}
	bias := &graph.Node{Name: n.Name + ":bias", Op: graph.Param, Value: graph.Floats(make([]float32, values.Shape[0]), values.Shape[0])}
	if old := n.Input(graph.SlotBias); old != nil {
		bias.Value = old.Value
	}
	if weights.Trainable, bias.Trainable = true, true; n.Op == graph.AddMM {
		weights = &graph.Node{Name: n.Name + ":transpose", Op: graph.Transpose, Inputs: []*graph.Node{weights}, Attrs: graph.Attrs{Dims: []int{1, 0}}}
	}
	n.Inputs = append([]*graph.Node{n.Inputs[graph.SlotX], weights, bias}, n.Inputs[min(graph.SlotGamma, len(n.Inputs)):]...)
}

func (p *prober) forward(batch int) error {
	plan := p.plans[batch]
	if err := plan.Begin(0, p.held.batches[batch].Values...); err != nil {
		return err
	}
	if err := plan.Forward(); err != nil {
		return err
	}
	for i, out := range plan.Outputs[:len(p.values)] {
		p.values[i].Shape = out.Shape
		if err := memory.Resize("an output", &p.values[i].Floats, out.Size()); err != nil {
			return err
		}
		plan.Output(i, p.values[i].Floats)
	}
	return nil
}

// weights gives that of the squared error of each of the values.
func (p *prober) weights() (weights [][]float32, _ error) {
	var count int64
	for _, v := range p.values {
		count += int64(len(v.Floats))
	}
	if err := memory.Check("the gradient of the outputs", 8*count); err != nil {
		return nil, err
	}
	if p.layout != nil {
		return answers.OfOutputs(p.layout.Detector, p.values)
	}
	for i := range p.heads {
		weights = append(weights, p.heads.Weights(p.values, i))
	}
	return weights, nil
}

func (p *prober) backward(batch int) error {
	p.model.ClearGradients()
	weights, err := p.weights()
	if err != nil {
		return err
	}
	for i, errs := range weights {
		for j, weight := range errs {
			errs[j] = float32(math.Sqrt(float64(weight))) * float32(2*int(p.random.Uint32()&1)-1)
		}
		p.plans[batch].AddGradient(i, errs)
	}
	for _, u := range slices.Backward(p.plans[batch].Units) {
		if m := p.rangeOf[u.Node]; m != nil {
			m.Add(u.Out.Floats(), u.Out.Gradient())
		}
		l := p.layerOf[u.Node]
		if l == nil || l.Op == graph.Embedding {
			if u.Backward(); l != nil {
				l.addRows(u.In[0].Gradient())
			}
			continue
		}
		err := l.addImportance(batch, u.Out)
		u.Backward()
		if err = cmp.Or(err, l.addFisher(p.paramOf[lowering.OutputMajor(u.Node)].Gradient(), p.paramOf[u.Node.Inputs[graph.SlotBias]].Gradient())); err != nil {
			return l.Wrap(err)
		}
	}
	return nil
}

func (l *layer) addImportance(batch int, out *autograd.Value) error {
	f, err := l.folding()
	if err != nil {
		return err
	}
	channels, gradient := len(f.Scales), out.Gradient()
	if l.importance[batch] == nil {
		l.importance[batch] = make([]float32, out.Size()/channels)
	}
	for position := range len(gradient) / channels {
		var sum float32
		for c, slope := range gradient[position*channels:][:channels] {
			sum += slope * f.Scales[c] * slope * f.Scales[c]
		}
		l.importance[batch][position] += sum
	}
	return nil
}

// addFisher takes the gradients of the weights, in kernel order, and of the bias. A bias that is corrected takes the
// mean of the inputs off the weights.
func (l *layer) addFisher(weights, bias []float32) (err error) {
	channels, inputs, groups := len(bias), l.weights.Shape[1], max(l.Groups, 1)
	var taps []float64
	if l.means != nil {
		if taps, err = tapShares(l.Node, l.means.spatial); err != nil {
			return err
		}
	}
	sums, inverses := make([]float32, channels), l.inputs.Inverses(inputs*groups)
	for row := range l.fanIn() {
		for group := range groups {
			in, mean := group*inputs+row%inputs, float32(0)
			if l.means != nil {
				mean = float32(l.means.sums[in] / l.means.count * taps[row/inputs])
			}
			for c, end := group*(channels/groups), (group+1)*(channels/groups); c < end; c++ {
				slope := (weights[row*channels+c] - bias[c]*mean) * inverses[in]
				sums[c] += slope * slope
			}
		}
	}
	for c, slope := range bias { // which is rounded too, as a weight whose input is one code
		slope *= l.inputs.Scale(c, channels)
		l.fisher[c] += float64(sums[c]+slope*slope) / float64(l.fanIn())
	}
	return nil
}

// addRows is addFisher for the gradient of a table.
func (l *layer) addRows(gradient []float32) {
	for row := range l.fisher {
		var sum float32
		for _, slope := range gradient[row*l.fanIn():][:l.fanIn()] {
			sum += slope * slope
		}
		l.fisher[row] += float64(sum) / float64(l.fanIn())
	}
}
