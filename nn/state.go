package nn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/modelfile"
)

// LoadState gives a model the parameters and running statistics of a PyTorch state dict, saved with
// safetensors.torch.save_file. Its keys are the paths that Parameters lists. If any is missing, left over or of
// another shape, the error lists them, and the model stays as it was.
func LoadState(model any, path string) error {
	p, err := partsOf(model)
	if err != nil {
		return err
	}
	state, err := modelfile.LoadTensors(path)
	if err != nil {
		return err
	}
	state = p.unwrapped(state)
	for _, l := range p.layers {
		if key := p.paths[l.Weight]; l.node.Op == graph.ConvTranspose && state[key] != nil {
			state[key] = outputsFirst(state[key], max(l.node.Groups, 1))
		}
	}
	if mismatches := p.mismatches(state); mismatches != nil {
		return fmt.Errorf("%s does not fit the model; a field's tag, such as `nn:\"fc1\"`, renames it:\n%s", path, strings.Join(mismatches, "\n"))
	}
	for key, parameter := range p.parameters {
		copy(parameter.value.Floats, state[key].Floats)
	}
	return nil
}

// unwrapped drops the counters of batch norms, and the prefixes that DataParallel and torch.compile give every key.
func (p *parts) unwrapped(state map[string]*graph.Tensor) map[string]*graph.Tensor {
	plain := map[string]*graph.Tensor{}
	for key, t := range state {
		for _, prefix := range []string{"_orig_mod.", "module.", "_orig_mod."} {
			if rest, found := strings.CutPrefix(key, prefix); found && p.parameters[key] == nil && state[rest] == nil {
				key = rest
			}
		}
		if !strings.HasSuffix(key, "num_batches_tracked") {
			plain[key] = t
		}
	}
	return plain
}

func (p *parts) mismatches(state map[string]*graph.Tensor) (lines []string) {
	var missing, unexpected []string
	for _, key := range slices.Sorted(maps.Keys(p.parameters)) {
		switch t, want := state[key], p.parameters[key].value.Shape; {
		case t == nil:
			missing = append(missing, key)
		case !t.DType.IsFloat():
			lines = append(lines, fmt.Sprintf("%q holds integers in the file; save the float model", key))
		case !slices.Equal(t.Shape, want) && (len(t.Shape) > 0 || graph.Elements(want) > 1):
			lines = append(lines, fmt.Sprintf("%q has the shape %v in the file, and %v in the model", key, t.Shape, want))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if p.parameters[key] == nil {
			unexpected = append(unexpected, key)
		}
	}
	if missing != nil {
		lines = append(lines, fmt.Sprintf("missing from the file: %q", missing))
	}
	if unexpected != nil {
		lines = append(lines, fmt.Sprintf("not in the model: %q", unexpected))
	}
	return lines
}

// outputsFirst turns the weight of PyTorch's transposed convolution, (in, out/groups, ...), into (out, in/groups, ...).
func outputsFirst(t *graph.Tensor, groups int) *graph.Tensor {
	if len(t.Shape) < 3 || t.Shape[0]%groups != 0 || !t.DType.IsFloat() {
		return t
	}
	in, out, taps := t.Shape[0]/groups, t.Shape[1], graph.Elements(t.Shape[2:])
	turned := graph.Floats(make([]float32, 0, len(t.Floats)), slices.Concat([]int{groups * out, in}, t.Shape[2:])...)
	for o := range groups * out {
		for i := range in {
			turned.Floats = append(turned.Floats, t.Floats[((o/out*in+i)*out+o%out)*taps:][:taps]...)
		}
	}
	return turned
}
