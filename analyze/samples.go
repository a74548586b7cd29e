package analyze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/qatkit/qatkit/convert"
	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
)

// keptElements bounds the batches that stay in memory, at 512 MB or an eighth of the room. Those beyond it are read,
// and run through the float model, each time that they are needed.
const keptElements = 128 << 20

// samples scores models on a fixed pick of a set.
type samples struct {
	set       data.Set
	reference *subject
	threads   int
	// byValues measures the error of class scores as that of any other output.
	byValues bool
	// batches lists indices into set, total in all. The first are the samples of few.
	batches [][]int
	total   int
	few     data.Set
	kept    map[int]*batch
	room    int
}

// batch holds samples, and the float model's outputs for them.
type batch struct {
	data.Batch
	want []data.Array
}

func newSamples(float *graph.Graph, set data.Set, few, threads int) (s *samples, err error) {
	if set == nil || set.Len() == 0 {
		return nil, errors.New("the data has no samples")
	}
	s = &samples{threads: threads, kept: map[int]*batch{}, room: int(min(keptElements, memory.Find(0).Bytes/8/4))}
	if s.reference, err = newSubject("the float model", float, float, threads); err != nil {
		return nil, err
	}
	var size int
	if s.set, size, err = eval.Match(set, s.reference.Graph, 0); err != nil {
		return nil, err
	}
	few = min(few, set.Len())
	s.total = min(few*scoreFactor, set.Len())
	// At random, since the first samples of a sorted set would all be of one class.
	picks := rand.New(rand.NewPCG(1, 1)).Perm(set.Len())[:s.total]
	s.batches = slices.Collect(slices.Chunk(picks[:few], size))
	s.batches = slices.AppendSeq(s.batches, slices.Chunk(picks[few:], size))
	s.few, err = data.Subset(s.set, picks[:few])
	return s, err
}

func (s *samples) batch(ctx context.Context, i int) (b *batch, err error) {
	if b = s.kept[i]; b != nil {
		return b, nil
	}
	b = new(batch)
	if err := b.Gather(s.set, s.batches[i]); err != nil {
		return nil, err
	}
	if b.want, err = s.reference.run(ctx, b.Inputs, nil, nil); err != nil {
		return nil, err
	}
	elements := 0
	for _, a := range slices.Concat(b.Inputs, b.Targets, b.want) {
		elements += len(a.Floats)
	}
	for j, output := range b.want {
		if slices.ContainsFunc(output.Floats, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }) {
			return nil, fmt.Errorf("the float model's output %q is not finite; check its weights and the data", s.reference.Graph.Outputs[j].Name)
		}
	}
	b.want = eval.CloneArrays(b.want)
	if elements <= s.room {
		s.kept[i], s.room = b, s.room-elements
	}
	return b, nil
}

// score runs a model on all the batches.
func (s *samples) score(ctx context.Context, g *graph.Graph, progress func(done, total int)) (Point, error) {
	model, err := newSubject("the quantized model", g, s.reference.Graph, s.threads)
	if err != nil {
		return Point{}, err
	}
	t, boxes := newTally(s.reference.Graph), &eval.Scorer{}
	for i := range s.batches {
		progress(i, len(s.batches))
		b, err := s.batch(ctx, i)
		if err != nil {
			return Point{}, err
		}
		got, err := model.run(ctx, b.Inputs, nil, nil)
		if err != nil {
			return Point{}, err
		}
		if err := cmp.Or(s.reference.padding.Find(ctx, b.Inputs), t.add(b, got, s.reference.padding), s.addBoxes(boxes, b, got)); err != nil {
			return Point{}, err
		}
	}
	size, err := convert.Size(model.Graph)
	if err != nil {
		return Point{}, err
	}
	p, err := t.point(size, s.byValues)
	if mean, objects := boxes.MAP(); objects > 0 {
		p.MAP = &mean
	}
	return p, err
}

func (s *samples) addBoxes(scorer *eval.Scorer, b *batch, got []data.Array) error {
	if s.reference.layout == nil || b.Boxes.Shape == nil {
		return nil
	}
	scenes, err := eval.Scenes(s.reference.layout.Detector, got, b.Boxes)
	for _, scene := range scenes {
		scorer.AddScene(scene)
	}
	return err
}
