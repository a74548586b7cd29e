package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/qatkit/qatkit/internal/naming"
)

// Discard is the output key that drops a result.
const Discard = "_"

// Keys lists entries of a Dict. Dots lead into nested dictionaries: "sensors.imu".
type Keys []string

// KeyedModule reads its inputs from a Dict and writes its outputs to one, like tensordict's TensorDictModule. Trace
// gives a flat graph whose inputs and outputs are named by their whole keys, such as "sensors.audio".
type KeyedModule struct {
	// It is either a module with the keys of its arguments and results, or a sequence of steps.
	module             any
	arguments, results Keys
	steps              []*KeyedModule

	name string
	// in and out are what the outside sees, each key once.
	in, out Keys
	err     error
}

// keyed is a *KeyedModule, or a user's struct that embeds one.
type keyed interface{ keyedModule() *KeyedModule }

func (m *KeyedModule) keyedModule() *KeyedModule { return m }

// Keyed wraps a module with one key for each argument of its Forward method and one for each result.
// The wrapper adds nothing to the paths of parameters.
func Keyed(module any, in, out Keys) *KeyedModule {
	m := &KeyedModule{module: module, arguments: slices.Clone(in), results: slices.Clone(out)}
	m.in = distinct(in)
	m.out = slices.DeleteFunc(distinct(out), func(key string) bool { return key == Discard })
	_, m.err = forwardOf(module)
	if slices.Contains(in, Discard) {
		m.err = fmt.Errorf("the key %q discards a result, and cannot be read", Discard)
	}
	m.err = cmp.Or(m.err, checkKeys(slices.Concat(m.in, m.out)))
	return m
}

// KeyedSequential chains keyed modules, like TensorDictSequential. Each sees what earlier ones wrote, and a later write
// to a key wins. Its inputs are the keys read before they are written, and its outputs are all keys written, unless
// Select narrows them. A module's name in paths is its position, unless it is Named.
func KeyedSequential(modules ...*KeyedModule) *KeyedModule {
	m := &KeyedModule{}
	written := map[string]bool{}
	var names []string
	for i, step := range modules {
		if step == nil {
			return &KeyedModule{err: fmt.Errorf("the module %d of a keyed sequence is nil", i)}
		}
		for _, key := range step.in {
			if !written[key] {
				m.in = append(m.in, key)
			}
		}
		for _, key := range step.out {
			m.out, written[key] = append(m.out, key), true
		}
		m.steps, names = append(m.steps, step), append(names, step.nameAt(i))
	}
	m.in, m.out = distinct(m.in), distinct(m.out)
	m.err = cmp.Or(checkDistinct("module name", names), checkKeys(slices.Concat(m.in, m.out)))
	return m
}

// Named gives a copy of m that shares its parameters, and has a name in place of its position in a KeyedSequential.
func (m *KeyedModule) Named(name string) *KeyedModule {
	twin := *m
	twin.name = name
	return &twin
}

// Select gives a copy of m that shares its parameters, and outputs only the given keys. Drop the keys that you do not
// need: an output cannot be fused into the next layer.
func (m *KeyedModule) Select(keys ...string) *KeyedModule {
	twin := *m
	twin.out = distinct(keys)
	for _, key := range keys {
		if twin.err == nil && !slices.Contains(m.out, key) {
			twin.err = fmt.Errorf("the selected key %q is not one of those written, %q", key, m.out)
		}
	}
	return &twin
}

// InKeys lists the input keys, in the order of their first read.
func (m *KeyedModule) InKeys() Keys { return slices.Clone(m.in) }

// OutKeys lists the output keys, in the order of their first write.
func (m *KeyedModule) OutKeys() Keys { return slices.Clone(m.out) }

func (m *KeyedModule) nameAt(position int) string { return cmp.Or(m.name, strconv.Itoa(position)) }

// Run evaluates m on the tensors of src, and writes its outputs to dst, which may be src itself. An error names any
// missing key, and leaves dst unchanged.
func (m *KeyedModule) Run(dst, src Dict) error {
	c, err := newCall(m)
	if err != nil {
		return err
	}
	if err := dst.checkRoom(m.out); err != nil {
		return err
	}
	results, err := c.guard(func() ([]*Value, error) {
		return m.evaluate(c, func(key string) (*Value, error) {
			t, err := src.Get(key)
			if err != nil {
				return nil, err
			}
			return c.tensorInput(key, t), nil
		})
	})
	if err != nil {
		return err
	}
	tensors, err := tensorsOf(results)
	if err != nil {
		return err
	}
	for i, key := range m.out {
		dst.put(key, tensors[i])
	}
	return nil
}

// evaluate reads each input key once, and gives the values of the output keys.
func (m *KeyedModule) evaluate(c *call, read func(key string) (*Value, error)) ([]*Value, error) {
	if m == nil {
		return nil, errors.New("the keyed module is nil")
	}
	values := map[string]*Value{}
	for _, key := range m.in {
		v, err := read(key)
		if err := cmp.Or(err, c.err); err != nil {
			return nil, err
		}
		values[key] = v
	}
	if err := m.update(c, values); err != nil {
		return nil, err
	}
	return lookUp(values, m.out), nil
}

// update runs m on values, which has all of its input keys, and adds its output keys.
func (m *KeyedModule) update(c *call, values map[string]*Value) error {
	defer c.enter(c.pathOf(m, c.scope))()
	inner := make(map[string]*Value, len(m.in))
	for _, key := range m.in {
		inner[key] = values[key]
	}
	if m.module != nil {
		if err := m.callModule(inner); err != nil {
			return cmp.Or(c.err, fmt.Errorf("%s, from %q to %q: %w", describe(c.scope), m.arguments, m.results, err))
		}
	}
	for _, step := range m.steps {
		if err := step.update(c, inner); err != nil {
			return err
		}
	}
	for _, key := range m.out {
		values[key] = inner[key]
	}
	return nil
}

func (m *KeyedModule) callModule(values map[string]*Value) error {
	f, err := forwardOf(m.module)
	if err != nil {
		return err
	}
	results, err := f.run(lookUp(values, m.arguments))
	if err != nil {
		return err
	}
	if len(results) != len(m.results) {
		return fmt.Errorf("the Forward method gives %d outputs; give each a key, or %q to drop it", len(results), Discard)
	}
	for i, key := range m.results {
		values[key] = results[i]
	}
	return nil
}

func lookUp(values map[string]*Value, keys Keys) []*Value {
	found := make([]*Value, len(keys))
	for i, key := range keys {
		found[i] = values[key]
	}
	return found
}

func distinct(keys Keys) Keys {
	seen := make(map[string]bool, len(keys))
	var first Keys
	for _, key := range keys {
		if !seen[key] {
			first, seen[key] = append(first, key), true
		}
	}
	return first
}

// checkKeys reports keys that cannot all name tensors of one dictionary.
func checkKeys(keys Keys) error {
	leaves := make(map[string]bool, len(keys))
	for _, key := range keys {
		leaves[key] = true
	}
	for _, key := range naming.Sorted(leaves) {
		if slices.Contains(strings.Split(key, "."), "") {
			return fmt.Errorf("the key %q has an empty part", key)
		}
		for i, letter := range key {
			if letter == '.' && leaves[key[:i]] {
				return fmt.Errorf("the key %q names both a tensor and the dictionary that holds %q", key[:i], key)
			}
		}
	}
	return nil
}
