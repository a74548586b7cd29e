package analyze

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/kernels/geometry"
	"github.com/qatkit/qatkit/prepare/lowering"
	"github.com/qatkit/qatkit/quant"
)

// ReviewOptions configures Review.
type ReviewOptions struct {
	CompareOptions
	// Promote lets it keep the most sensitive layers of an 8-bit model in float, if an output is less than 5 dB above
	// Close and that gains 4 dB and reaches 6. Those layers may have 5% of the multiplications; 25% if the output was
	// Degraded, and any share if it had Collapsed.
	Promote bool
	// Trial, unless nil, is called before each trial of that search, which usually ends well before its total.
	Trial func(done, total int)
}

const (
	// A review holds up to reviewSamples with their float outputs, in about reviewBytes.
	reviewSamples, reviewBytes = 64, 128 << 20
	// A trial of some layers takes the first batches of them, until it has trialSamples.
	trialSamples = 8
	// Layers are promoted if an output is less than wantedMargin above close, if that gains leastGain,
	// and if they have at most maxShare of the multiplications or the output is not even close.
	wantedMargin, leastGain  Decibels = 5, 4
	maxShare, maxShareInNeed          = 0.05, 0.25
	// A model that stays below usableMargin has another fault, which promotion would only hide.
	usableMargin = 2*collapsedSNR - closeSNR
	// A run of layers is searched if its rounding alone makes suspectShare of the noise, and as many
	// as maxTrials are tried.
	suspectShare, maxTrials = 0.2, 80
)

// Review compares a calibrated model with its own float form, on the first samples of a set. It gives the
// model, which is a copy if layers were promoted, and the verdict on that.
func Review(ctx context.Context, g *graph.Graph, set data.Set, options ReviewOptions) (*graph.Graph, *Verdict, error) {
	r := reviewer{options: options}
	if err := r.load(ctx, g, set); err != nil {
		return nil, nil, err
	}
	c, err := r.compare(ctx, g, math.MaxInt)
	if err != nil {
		return nil, nil, err
	}
	var promotion Verdict
	wide := !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool {
		return n.Observer != nil && (n.Observer.Bits < quant.MaxBits || n.Observer.Budgeted)
	})
	if before := c.margin(); options.Promote && wide && before < wantedMargin {
		promoted, err := r.promote(ctx, g, &promotion)
		if err != nil {
			return nil, nil, err
		}
		after, err := r.compare(ctx, promoted, math.MaxInt)
		if err != nil {
			return nil, nil, err
		}
		if after.margin() >= max(before+leastGain, usableMargin) && (promotion.Share <= maxShare || before < 0 && promotion.Share <= maxShareInNeed || before < collapsedSNR-closeSNR) {
			g, c = promoted, after
		} else {
			promotion = Verdict{}
		}
	}
	v := c.result(r.samples).Verdict
	if !v.Good() {
		err = r.locate(ctx, c.other, v)
	}
	v.Promoted, v.Share = promotion.Promoted, promotion.Share
	return g, v, err
}

type reviewer struct {
	options                ReviewOptions
	float                  *subject
	kept                   []batch
	samples, batch, trials int
}

func (r *reviewer) load(ctx context.Context, g *graph.Graph, set data.Set) error {
	float, err := convert.View(g, convert.Options{Unquantized: true})
	if err != nil {
		return err
	}
	if r.float, err = newSubject("the float model", float, float, r.options.Threads); err != nil {
		return err
	}
	set, size, err := eval.Match(set, g, r.options.Batch)
	if err != nil {
		return err
	}
	bytes := 0
	r.batch = min(size, set.Len())
	keep := func(arrays []data.Array) []data.Array {
		for _, a := range arrays {
			bytes += 4 * len(a.Floats)
		}
		return eval.CloneArrays(arrays)
	}
	for b, err := range eval.Batches(set, eval.Indices(min(set.Len(), max(reviewSamples/size, 1)*size)), size) {
		if err != nil {
			return err
		}
		outputs, err := r.float.run(ctx, b.Inputs, nil, nil)
		if err != nil {
			return err
		}
		r.kept = append(r.kept, batch{data.Batch{Inputs: keep(b.Inputs), Targets: keep(b.Targets)}, keep(outputs)})
		if r.samples += b.Len(); r.options.Progress != nil {
			r.options.Progress(r.samples)
		}
		if bytes > reviewBytes {
			break
		}
	}
	return nil
}

// batches gives the first ones, which hold at least that many samples if there are enough.
func (r *reviewer) batches(samples int) []batch {
	return r.kept[:min((samples-1)/r.batch+1, len(r.kept))]
}

// compare looks only at the outputs.
func (r *reviewer) compare(ctx context.Context, g *graph.Graph, samples int) (*comparer, error) {
	s, err := newSubject("the quantized model", g, r.float.Graph, r.options.Threads)
	if err != nil {
		return nil, err
	}
	c := newComparer(r.float, s)
	for _, batch := range r.batches(samples) {
		got, err := s.run(ctx, batch.Inputs, nil, nil)
		if err = cmp.Or(err, r.float.padding.Find(ctx, batch.Inputs)); err == nil {
			err = c.addOutputs(&batch.Batch, batch.want, got)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// locate looks at every layer on a few samples, to say where the harm to each output begins.
func (r *reviewer) locate(ctx context.Context, s *subject, v *Verdict) error {
	c := newComparer(r.float, s)
	for _, batch := range r.batches(trialSamples) {
		if err := c.add(ctx, &batch.Batch); err != nil {
			return err
		}
	}
	c.result(0)
	for i := range v.Outputs {
		c.blame(&v.Outputs[i], i)
	}
	return nil
}

// margin gives how far the worst output is above the least that is close.
func (c *comparer) margin() Decibels {
	least := Decibels(math.MaxFloat32)
	for i := range c.evidence {
		least = min(least, c.evidence[i].judge(&OutputVerdict{}))
	}
	return least
}

// promote gives g with the layers in float whose rounding does harm by itself. It finds them by bisection.
func (r *reviewer) promote(ctx context.Context, g *graph.Graph, v *Verdict) (*graph.Graph, error) {
	readers, err := lowering.Readers(g)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, n := range readers {
		names = append(names, n.Name)
	}
	// marginWith rounds only the operands of a run of readers.
	marginWith := func(from, to int) (Decibels, error) {
		if r.trials++; r.options.Trial != nil {
			r.options.Trial(r.trials-1, maxTrials+1)
		}
		trial, err := lowering.Unround(g, slices.Concat(names[:from], names[to:]))
		if err != nil {
			return 0, err
		}
		c, err := r.compare(ctx, trial, trialSamples)
		if err != nil {
			return 0, err
		}
		return c.margin(), nil
	}
	whole, err := marginWith(0, len(names))
	suspect := max(whole-Decibels(10*math.Log10(suspectShare)), 0)
	for runs := [][2]int{{0, len(names)}}; len(runs) > 0 && len(names) > 0 && r.trials < maxTrials && err == nil; runs = runs[1:] {
		from, to := runs[0][0], runs[0][1]
		if to-from == 1 {
			v.Promoted = append(v.Promoted, names[from])
			continue
		}
		for _, half := range [][2]int{{from, (from + to) / 2}, {(from + to) / 2, to}} {
			var margin Decibels
			if margin, err = marginWith(half[0], half[1]); err != nil {
				break
			} else if margin < suspect {
				runs = append(runs, half)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if v.Share, err = shareOf(g, v.Promoted); err != nil {
		return nil, err
	}
	return lowering.Unround(g, v.Promoted)
}

// shareOf gives the part of a model's multiplications that some layers take.
func shareOf(g *graph.Graph, names []string) (float64, error) {
	shapes, err := g.Shapes(nil)
	var some, all float64
	for _, n := range g.Nodes {
		if err == nil && n.Op.Weighted() {
			macs := float64(geometry.MACs(n, shapes))
			if all += macs; slices.Contains(names, n.Name) {
				some += macs
			}
		}
	}
	return some / max(all, 1), err
}
