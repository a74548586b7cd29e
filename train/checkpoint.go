package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
)

// The names under which a checkpoint holds the trainer's state.
const (
	keyOptimizer  = "optimizer"
	keyRun        = "run"
	prefixMoments = "moments/"
	prefixUnits   = "units/"
	prefixBest    = "best/"
	prefixLatest  = "latest/"
)

// optimizerRecord is what the moments of a checkpoint need beside them.
type optimizerRecord struct {
	Kind  string  `json:"kind"`
	Steps int     `json:"steps"`
	Rate  float64 `json:"rate"`
	// BaseRate is kept because the default depends on the weights, which have moved since.
	BaseRate  float64 `json:"base_rate"`
	ScaleRate float64 `json:"scale_rate,omitempty"`
	Defaults  int     `json:"defaults,omitempty"`
	Own       ownLoop `json:"own_loop,omitzero"`
}

// Save writes a checkpoint: the model, which loads like any other, and the state of the optimizer.
// If it fails, an earlier file at path stays whole.
func (t *Trainer) Save(path string) error {
	f, err := t.checkpoint()
	if err != nil {
		return err
	}
	return f.Save(path)
}

func (t *Trainer) checkpoint() (*modelfile.File, error) {
	if t.pending > 0 {
		return nil, errors.New("gradients are waiting, which a checkpoint does not hold; call Update first")
	}
	f := &modelfile.File{Graph: t.Graph(), Tensors: map[string]*graph.Tensor{}, State: map[string]string{}}
	for name, moments := range t.moments() {
		f.Tensors[name] = graph.Floats(moments, len(moments))
	}
	for i, p := range t.params {
		if units := t.solver.slots[i].units; units != nil {
			f.Tensors[prefixUnits+p.Node.Name] = graph.Floats(units, len(units))
		}
	}
	record := optimizerRecord{t.solver.rule.Kind, t.Steps(), t.solver.Rate, t.baseRate, t.scaleRate, t.defaults, t.own}
	return f, errors.Join(t.checkFinite(), putRecord(f, keyOptimizer, record))
}

// checkFinite keeps a ruined model from replacing a good checkpoint. Only what training changes counts, since a
// constant may be a mask of −∞.
func (t *Trainer) checkFinite() error {
	for _, n := range t.graph.Nodes {
		var changed []*graph.Node
		if n.Op == graph.Param && n.Trainable {
			changed = []*graph.Node{n}
		} else if n.KeepsStatistics() {
			changed = n.Inputs[graph.SlotMean:]
		}
		for _, p := range changed {
			if slices.ContainsFunc(p.Value.Floats, func(x float32) bool { return x-x != 0 }) {
				return fmt.Errorf("after step %d: %w", t.Steps(), p.Wrap(ErrNotFinite))
			}
		}
	}
	return nil
}

// moments gives the memory of both solvers by name.
func (t *Trainer) moments() map[string][]float32 {
	t.solver.reserve()
	t.scales.reserve()
	moments := map[string][]float32{}
	for i, p := range t.params {
		moments[prefixMoments+p.Node.Name] = t.solver.slots[i].moments
	}
	for i, p := range t.scales.scales {
		moments[prefixMoments+p.Node.Name] = t.scales.slots[i].moments
	}
	return moments
}

// Load restores a trainer from a checkpoint that Save wrote. Give it the same options as before.
func Load(path string, options Options) (*Trainer, error) {
	f, err := modelfile.LoadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := restore(f, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func restore(f *modelfile.File, options Options) (*Trainer, error) {
	var saved record
	if _, held := f.State[keyRun]; held {
		if err := getRecord(f, keyRun, &saved); err != nil {
			return nil, err
		}
	}
	latest, _, err := saved.models(f)
	if err != nil {
		return nil, err
	}
	t, err := New(latest, options)
	if err != nil {
		return nil, err
	}
	return t, t.restoreOptimizer(f)
}

func (t *Trainer) restoreOptimizer(f *modelfile.File) error {
	var record optimizerRecord
	if err := getRecord(f, keyOptimizer, &record); err != nil {
		return err
	}
	if record.Kind != t.solver.rule.Kind || record.Steps < 0 {
		return fmt.Errorf("it was saved after %d steps of %s, and cannot go on with %s", record.Steps, record.Kind, t.solver.rule.Kind)
	}
	moments := t.moments()
	for _, name := range slices.Sorted(maps.Keys(moments)) {
		saved := f.Tensors[name]
		if saved == nil || len(saved.Floats) != len(moments[name]) {
			return fmt.Errorf("it lacks the %d values of %q", len(moments[name]), name)
		}
		copy(moments[name], saved.Floats)
	}
	for i, p := range t.params {
		if units := f.Tensors[prefixUnits+p.Node.Name]; units != nil && t.options.Rate == 0 {
			if t.solver.slots[i].units = units.Floats; len(units.Floats) != len(p.Values) {
				return fmt.Errorf("it lacks the %d units of %q", len(p.Values), p.Node.Name)
			}
		}
	}
	t.solver.steps, t.scales.steps, t.defaults = record.Steps, record.Steps, record.Defaults
	if t.own.begun, t.own.HoldsNorms = record.Steps > 0, record.Own.HoldsNorms; t.options.Rate == 0 && record.BaseRate > 0 {
		t.baseRate, t.own.MostRate = record.BaseRate, record.Own.MostRate
	}
	if !t.scaleRateGiven && record.ScaleRate > 0 {
		t.scaleRate = record.ScaleRate
	}
	t.SetRate(record.Rate)
	return nil
}

func putRecord(f *modelfile.File, key string, record any) error {
	text, err := json.Marshal(record)
	f.State[key] = string(text)
	return err
}

func getRecord(f *modelfile.File, key string, record any) error {
	text, held := f.State[key]
	if !held {
		return fmt.Errorf("it holds a model, but no %s to go on with; start a new run from it instead", key)
	}
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return fmt.Errorf("the record of its %s: %w", key, err)
	}
	return nil
}
