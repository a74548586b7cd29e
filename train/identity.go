package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/data"
	"github.com/qatkit/qatkit/eval"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/internal/panics"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/preprocess"
)

// fingerprintValues bounds how much of each field of a set is read to recognize it.
const fingerprintValues = 1 << 24

// origin holds checksums of what a run began with.
type origin struct {
	Layers     uint32 `json:"layers"`
	Weights    uint32 `json:"weights"`
	Teacher    uint32 `json:"teacher"`
	Data       uint32 `json:"data"`
	Validation uint32 `json:"validation"`
}

func (r *run) fingerprint(ctx context.Context) (o *origin, err error) {
	o = &origin{}
	o.Layers, o.Weights = checksums(r.Graph())
	if teacher := r.options.Distillation.Teacher; teacher != nil {
		_, o.Teacher = checksums(teacher)
	}
	if o.Data, err = checksum(ctx, r.feed.set, r.feed.share()); err != nil {
		return o, fmt.Errorf("the training data: %w", err)
	}
	if o.Validation, err = checksum(ctx, r.Validation, r.feed.share()); err != nil {
		return o, fmt.Errorf("the validation data: %w", err)
	}
	return o, nil
}

func checksums(g *graph.Graph) (layers, weights uint32) {
	for _, n := range g.Nodes {
		layers = crc32.Update(layers, crc32.IEEETable, []byte(describe(n)))
		if n.Value != nil {
			weights = crc32.Update(weights, crc32.IEEETable, rawbytes.View[byte](n.Value.Floats))
			weights = crc32.Update(weights, crc32.IEEETable, rawbytes.View[byte](n.Value.Int8s))
		}
	}
	return layers, weights
}

// checksum reads samples from all over a set: all of a small one, and all the labels of a large one.
func checksum(ctx context.Context, set data.Set, batch int) (sum uint32, err error) {
	if set == nil {
		return 0, nil
	}
	defer panics.Catch(&err)
	for i, field := range set.Fields() {
		size := graph.Elements(field.Shape)
		var values []float32
		if err := memory.Resize("a batch", &values, batch*size); err != nil {
			return 0, err
		}
		for indices := range slices.Chunk(eval.Spread(max(fingerprintValues/max(size, 1), 2), set.Len()), batch) {
			if err := cmp.Or(set.Read(values[:len(indices)*size], i, indices), ctx.Err()); err != nil {
				return 0, err
			}
			sum = crc32.Update(sum, crc32.IEEETable, rawbytes.View[byte](values[:len(indices)*size]))
		}
	}
	return sum, nil
}

// checkOrigin names what differs from when a checkpoint's run began. The model may also be the checkpoint's own.
// A run of release 0a8e827 has no origin, and is known by its parameters' names and shapes and their widths.
func (r *run) checkOrigin(record *record, saved *graph.Graph, respelled bool) error {
	if before, now := preprocessing(saved), preprocessing(r.graph); preprocess.Stored(saved) && before != now {
		return changed("the preprocessing of images", before, now)
	}
	before, now, was := parameters(saved), parameters(r.graph), record.Origin
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(now)), slices.Sorted(maps.Keys(before))) {
		promoted := before[name] == "" && record.Recipe != nil && record.Recipe.Verdict != nil // and so left without an observer
		if before[name] != now[name] && !slices.Contains(record.Held, name) && !promoted && !respelled {
			return fmt.Errorf("it holds another model, which differs at node %q", name)
		}
	}
	if was == nil {
		return nil
	}
	var other, remedy string
	is := r.Origin
	switch layers, weights := checksums(saved); {
	case is.Layers != was.Layers && is.Layers != layers:
		return errors.New("it holds another model, whose layers or widths differ")
	case is.Weights != was.Weights && is.Weights != weights:
		other = "other weights"
	case is.Teacher != was.Teacher:
		other = "another teacher"
	case is.Data != was.Data:
		other, remedy = "other training data", "; "+newDataRemedy
	case is.Validation != was.Validation:
		other, remedy = "other validation data", "; "+newDataRemedy
	default:
		return nil
	}
	return fmt.Errorf("its run began with %s; give the same again, or start a new run%s", other, remedy)
}

func changed(what, before, now string) error {
	return fmt.Errorf("%s was %s and is now %s; set it back, or start a new run from this file", what, before, now)
}

func preprocessing(g *graph.Graph) string {
	if settings, err := preprocess.ForModel(g); err == nil && preprocess.Stored(g) {
		return fmt.Sprintf("%+v", settings)
	}
	return "not set"
}

// parameters describes those of a model, and the observers of its weights, by name.
func parameters(g *graph.Graph) map[string]string {
	found := map[string]string{}
	for _, n := range g.Nodes {
		if n.Op == graph.Param && n.Trainable || n.Observer != nil && n.Observer.Weight {
			found[n.Name] = fixedPart(n)
		}
	}
	return found
}
