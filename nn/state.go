package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/naming"
	"github.com/qatkit/qatkit/modelfile"
)

// StateOption changes how LoadState reads a file.
type StateOption func(*loading)

// Left lists what a partial load did not match, in sorted order. A tensor of the wrong shape is in both lists.
type Left struct {
	// Missing has the paths of the parameters that stay as they were, and Unused the keys that nothing read.
	Missing, Unused []string
}

// Partial is PyTorch's strict=False. It loads what fits, such as a backbone under a new head, and reports the rest in
// left, which may be nil. It is still an error if nothing fits.
func Partial(left *Left) StateOption {
	return func(l *loading) { l.partial, l.report = true, left }
}

// Rename reads a module or a tensor of the file under another path, as in Rename("norm", "stem.bn"). The empty path is
// the whole file, or the whole model. A key follows the first Rename that applies to it.
func Rename(from, to string) StateOption {
	return func(l *loading) { l.renames = append(l.renames, rename{from, to}) }
}

type rename struct{ from, to string }

// loading is the state of one LoadState.
type loading struct {
	partial bool
	report  *Left
	renames []rename

	*parts
	named  map[string]*Parameter // under every path
	layers map[string]*Layer     // likewise
	state  map[string]*graph.Tensor
	// model and file are the paths on either side, and homes has the file's path for each module that it holds elsewhere.
	model, file tree
	homes       map[string]string
	problems    []string
}

// LoadState is load_state_dict, from a safetensors file that save_file or save_model wrote. Keys are the paths that
// Parameters lists, with or without the prefixes of DataParallel and torch.compile. If any is missing, unexpected,
// ambiguous or of the wrong shape, the error lists them and nothing is loaded.
//
// A layer and its batch norm load into plain or fused layers from each of PyTorch's forms: conv1 and bn1; conv1.0 and
// conv1.1 after fuse_modules_qat; conv1 and conv1.bn after prepare_qat.
//   - A fused layer has the path of its convolution, or of a module that holds only that and its batch norm. In a
//     Sequential, the file may give the batch norm and the ReLU positions of their own.
//   - The batch norm of a plain layer is at the next position. Among named siblings it is the only unmatched one of
//     that width, or the one whose name ends alike, as bn2 and conv2 do.
//   - Tied weights load from any of their names, and copies must be equal.
//   - The ranges of PyTorch's observers are not loaded: calibrate or train. Unexpected tensors that are empty, or hold
//     integers or 8-bit floats, are no error.
func LoadState(model any, path string, options ...StateOption) error {
	p, err := partsOf(model)
	if err != nil {
		return err
	}
	tensors, err := modelfile.LoadTensors(path)
	if err != nil {
		return err
	}
	l := &loading{parts: p, named: everyPath[*Parameter](p), layers: everyPath[*Layer](p), homes: map[string]string{}}
	for _, option := range options {
		option(l)
	}
	values, left, err := l.match(tensors)
	if err != nil {
		return fmt.Errorf("%s does not fit the model; a field's tag, such as `nn:\"fc1\"`, or nn.Rename changes a path, "+
			"and nn.Partial loads a part:\n%w", path, err)
	}
	for parameter, floats := range values {
		copy(parameter.value.Floats, floats)
	}
	if l.report != nil {
		*l.report = left
	}
	return nil
}

func (l *loading) refuse(format string, args ...any) {
	l.problems = append(l.problems, fmt.Sprintf(format, args...))
}

func (l *loading) match(tensors map[string]*graph.Tensor) (values map[*Parameter][]float32, left Left, _ error) {
	l.model = treeOf(l.named)
	l.setState(tensors)
	l.findHomes()
	values, used := l.read()
	for _, path := range naming.Sorted(l.parameters) {
		if _, found := values[l.parameters[path]]; !found {
			left.Missing = append(left.Missing, path)
		}
	}
	for _, key := range naming.Sorted(l.state) {
		if !used[l.state[key]] {
			left.Unused = append(left.Unused, key)
		}
	}
	if !l.partial || len(values) == 0 {
		l.refuseLeft(left)
	}
	if l.problems != nil {
		return nil, Left{}, errors.New(strings.Join(l.problems, "\n"))
	}
	return values, left, nil
}

// setState takes the tensors under their plain keys, and without what PyTorch keeps for its own books: the state of
// observers, and the counters of batch norms.
func (l *loading) setState(tensors map[string]*graph.Tensor) {
	l.state = map[string]*graph.Tensor{}
	originals, applied := map[string]string{}, map[rename]bool{}
	for _, original := range naming.Sorted(tensors) {
		key := l.unwrapped(original)
		for _, r := range l.renames {
			if rest, found := within(key, l.unwrapped(r.from)); found {
				key, applied[r] = join(r.to, rest), true
				break
			}
		}
		if l.named[key] == nil && slices.ContainsFunc(strings.Split(key, "."), isBookkeeping) {
			continue
		}
		if other, taken := originals[key]; taken {
			l.refuse("%q and %q both stand for %q; save only one of them", other, original, key)
		}
		l.state[key], originals[key] = tensors[original], original
	}
	for _, r := range l.renames {
		if !applied[r] {
			l.refuse("nn.Rename(%q, %q) applies to no key; name a module or a tensor of the file", r.from, r.to)
		}
	}
	l.file = treeOf(l.state)
}

func isBookkeeping(name string) bool {
	return name == "num_batches_tracked" || name == "weight_fake_quant" || strings.HasPrefix(name, "activation_post_process")
}

// unwrapped drops the names that DataParallel and torch.compile add, at any depth, unless they are the model's own.
func (l *loading) unwrapped(key string) (plain string) {
	names := strings.Split(key, ".")
	for i, name := range names {
		if name != "module" && name != "_orig_mod" || i+1 == len(names) || l.model.has(join(join(plain, name), names[i+1])) {
			plain = join(plain, name)
		}
	}
	return plain
}

// read gives the numbers of each parameter that the file has under any of its paths, and the tensors that they are from.
func (l *loading) read() (values map[*Parameter][]float32, used map[*graph.Tensor]bool) {
	values, used = map[*Parameter][]float32{}, map[*graph.Tensor]bool{}
	sources, readers := map[*Parameter]string{}, map[string]string{}
	for _, path := range naming.Sorted(l.named) {
		parameter, key := l.named[path], l.locate(path)
		t := l.state[key]
		if t == nil {
			continue
		}
		if owner, name := split(path); name == "weight" && l.layers[owner] != nil && l.layers[owner].node.Op == graph.ConvTranspose {
			t = outputsFirst(t, max(l.layers[owner].node.Groups, 1))
		}
		switch want := parameter.value.Shape; {
		case !slices.Equal(t.Shape, want) && (len(t.Shape) > 0 || graph.Elements(want) > 1):
			if l.partial {
				continue
			}
			l.refuse("%q has the shape %v in the file, and %v in the model", key, t.Shape, want)
		case !t.DType.IsFloat():
			l.refuse("%q holds no floats of 16 bits or more; save the float model", key)
		case readers[key] != "" && l.named[readers[key]] != parameter:
			l.refuse("%q could be %q or %q; say which with nn.Rename", key, readers[key], path)
		case values[parameter] != nil && !slices.EqualFunc(values[parameter], t.Floats, sameBits):
			l.refuse("%q and %q differ, but are one parameter in the model; untie them, or save only one", sources[parameter], key)
		}
		values[parameter], sources[parameter], readers[key], used[l.state[key]] = t.Floats, key, path, true
	}
	return values, used
}

func sameBits(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }

// refuseLeft lets tensors without floats pass, since no parameter could take them.
func (l *loading) refuseLeft(left Left) {
	if left.Missing != nil {
		l.refuse("missing from the file: %q", left.Missing)
	}
	if floats := slices.DeleteFunc(slices.Clone(left.Unused), func(key string) bool { return !l.state[key].DType.IsFloat() }); len(floats) > 0 {
		l.refuse("not in the model: %q", floats)
	}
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
