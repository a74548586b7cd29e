package train

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"

	"github.com/qatkit/qatkit/autograd"
	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
	"github.com/qatkit/qatkit/kernels"
	"github.com/qatkit/qatkit/modelfile"
)

// join has the batches that are trained on shared among some ranks, or with nil among none.
func (t *Trainer) join(group *ranks.Group) {
	if group != t.group {
		t.group, t.model.Ranks, t.programs, t.trained = group, group, nil, nil
	}
}

// interrupted is ctx.Err() for all ranks at once, so that they stop at the same step whichever had the signal.
func interrupted(ctx context.Context, group *ranks.Group) error {
	err, stop := ctx.Err(), 0.0
	if err != nil {
		stop = 1
	}
	if group.Total(stop) > 0 {
		err = cmp.Or(err, context.Canceled)
	}
	return cmp.Or(group.Err(), err)
}

// gatherAll is all_gather_object: it gives every rank's value, in rank order.
func gatherAll[T any](group *ranks.Group, own T) (all []T, err error) {
	if group == nil {
		return []T{own}, nil
	}
	var message bytes.Buffer
	if err := gob.NewEncoder(&message).Encode(own); err != nil {
		return nil, err
	}
	ranks.Gather(group, message.Bytes(), func(message []byte) {
		var theirs T
		if failed := gob.NewDecoder(bytes.NewReader(message)).Decode(&theirs); failed != nil {
			err = fmt.Errorf("rank %d seems to have another version of qatkit; give every rank the same: %w", len(all), failed)
		}
		all = append(all, theirs)
	})
	return all, cmp.Or(group.Err(), err)
}

// shareCheckpoint gives the other ranks the file that rank 0 has loaded, if it has one.
func (r *run) shareCheckpoint(f *modelfile.File) (_ *modelfile.File, err error) {
	var content []byte
	if r.group != nil && f != nil {
		if content, err = os.ReadFile(r.file); err != nil {
			return nil, err
		}
	}
	if content = r.group.Broadcast(content); f != nil || len(content) == 0 || r.group.Err() != nil {
		return f, r.group.Err()
	}
	return modelfile.DecodeFile(content)
}

// A fact is something in which ranks must not differ. Its value is shown unless it is a checksum.
type fact struct {
	Name, Value string
	Checksum    bool
}

func checksumOf(name string, sum uint32) fact { return fact{name, fmt.Sprint(sum), true} }

// checkRanks names the first thing that the ranks were not all given alike.
func (r *run) checkRanks() error {
	if r.group == nil {
		return nil
	}
	facts := []fact{
		checksumOf("a model with other layers", r.Origin.Layers), checksumOf("a model with other weights", r.Origin.Weights),
		checksumOf("a model with other scales or frozen layers", stateChecksum(r.graph)), checksumOf("another teacher", r.Origin.Teacher),
		{Name: "the preprocessing of images", Value: preprocessing(r.graph)},
	}
	open := *r
	open.follow(Recipe{})
	settings := open.settings()
	settings["resuming"], settings["new data"], settings[settingBest] = fmt.Sprint(r.Resume), fmt.Sprint(r.NewData), cmp.Or(settings[settingBest], "the default")
	settings[settingFrozen] = cmp.Or(settings[settingFrozen], "the default")
	settings["choosing the schedule and the freezing"] = fmt.Sprint(r.Schedule == nil, r.Freezing == nil)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		facts = append(facts, fact{Name: "the setting of " + name, Value: settings[name]})
	}
	return compareRanks(r.group, "give every rank the same", append(facts,
		checksumOf("other training data", r.Origin.Data), checksumOf("other validation data", r.Origin.Validation),
		fact{Name: "the instruction set, which QAT_ISA chooses,", Value: r.isa.String()})...)
}

// checkReplicas guards what all ranks are about to take for one result.
func (r *run) checkReplicas() error {
	if r.group == nil {
		return nil
	}
	_, weights := checksums(r.graph)
	return compareRanks(r.group, "that is a fault of a machine or of qatkit, so go on from the last checkpoint",
		checksumOf("ended with other weights", weights), checksumOf("ended with other scales", stateChecksum(r.graph)))
}

func compareRanks(group *ranks.Group, remedy string, own ...fact) error {
	all, err := gatherAll(group, own)
	if err != nil {
		return err
	}
	for rank, facts := range all {
		for i, first := range all[0] {
			switch {
			case len(facts) != len(all[0]) || facts[i].Name != first.Name:
				return fmt.Errorf("rank %d has another version of qatkit than rank 0; %s", rank, remedy)
			case facts[i] == first:
			case first.Checksum:
				return fmt.Errorf("rank %d has %s than rank 0; %s", rank, first.Name, remedy)
			default:
				return fmt.Errorf("%s is %s on rank 0 and %s on rank %d; %s", first.Name, first.Value, facts[i].Value, rank, remedy)
			}
		}
	}
	return nil
}

// stateChecksum covers what training changes in a model beside its weights.
func stateChecksum(g *graph.Graph) uint32 {
	sum := crc32.NewIEEE()
	for _, n := range g.Nodes {
		_, _ = fmt.Fprint(sum, n.Frozen)
		if o := n.Observer; o != nil {
			_, _ = fmt.Fprint(sum, o.Frozen, o.Split, o.Scales, o.Zero, o.State, o.Shifts)
			_, _ = sum.Write(o.Zeros)
			_, _ = sum.Write(rawbytes.View[byte](o.Compensation))
		}
	}
	return sum.Sum32()
}

// gradientSums hands each parameter's gradient to the ranks as soon as its last unit has run backward.
type gradientSums struct {
	group *ranks.Group
	// left counts the units that have yet to add to each.
	left map[*autograd.Param]int
}

func (s *gradientSums) begin(group *ranks.Group, units []*autograd.Unit, team *kernels.Team) {
	if s.group = group; group == nil {
		return
	}
	s.left = map[*autograd.Param]int{}
	floats := 0
	for _, u := range units {
		for _, p := range u.Params {
			s.left[p], floats = s.left[p]+1, floats+len(p.Values)
		}
	}
	group.BeginSums(floats, team)
}

func (s *gradientSums) after(u *autograd.Unit) {
	if s.group == nil {
		return
	}
	for _, p := range u.Params {
		if s.left[p]--; s.left[p] == 0 {
			s.group.Queue(p.Gradient())
		}
	}
	s.group.Queue()
}
