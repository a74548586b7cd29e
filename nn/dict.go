package nn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gorgonia.org/tensor"
)

// Dict is a nested dictionary of tensors, like a TensorDict: its entries are *tensor.Dense or Dict. The key "a.b" names
// the entry "b" of the nested dictionary "a", or an entry that is itself spelled "a.b".
type Dict map[string]any

// locate follows key as far as there are dictionaries, and gives the last of them with what is left.
func (d Dict) locate(key string) (Dict, string) {
	for {
		head, rest, nested := strings.Cut(key, ".")
		inner, ok := asDict(d[head])
		if _, spelledOut := d[key]; spelledOut || !nested || !ok {
			return d, key
		}
		d, key = inner, rest
	}
}

func asDict(entry any) (Dict, bool) {
	if plain, ok := entry.(map[string]any); ok {
		entry = Dict(plain)
	}
	d, ok := entry.(Dict)
	return d, ok && d != nil
}

// Get gives the tensor under a key. The error for a missing key lists the existing ones.
func (d Dict) Get(key string) (*tensor.Dense, error) {
	holder, name := d.locate(key)
	entry, found := holder[name]
	if !found {
		return nil, fmt.Errorf("the key %q is missing; the dictionary has %q", key, slices.Sorted(maps.Keys(d.Flatten())))
	}
	t, ok := entry.(*tensor.Dense)
	if !ok {
		return nil, fmt.Errorf("the key %q holds %T, not a *tensor.Dense", key, entry)
	}
	return t, nil
}

// Set puts a tensor under a key, and makes the nested dictionaries on the way. It replaces a tensor,
// but never a dictionary.
func (d Dict) Set(key string, t *tensor.Dense) error {
	if err := d.checkRoom(Keys{key}); err != nil {
		return err
	}
	d.put(key, t)
	return nil
}

// checkRoom reports a key under which no tensor can be put.
func (d Dict) checkRoom(keys Keys) error {
	if d == nil {
		return errors.New("the dictionary to write to is nil; make one with nn.Dict{}")
	}
	for _, key := range keys {
		holder, name := d.locate(key)
		entry, found := holder[name]
		if _, nested := asDict(entry); nested {
			return fmt.Errorf("the key %q holds a dictionary, which a tensor may not replace", key)
		}
		if head, _, _ := strings.Cut(name, "."); !found && holder[head] != nil {
			return fmt.Errorf("the key %q leads through %q, which is not a dictionary", key, head)
		}
	}
	return checkKeys(keys)
}

func (d Dict) put(key string, t *tensor.Dense) {
	holder, name := d.locate(key)
	if head, rest, nested := strings.Cut(name, "."); nested && holder[name] == nil {
		delete(holder, name)
		inner := Dict{}
		holder[head] = inner
		inner.put(rest, t)
		return
	}
	holder[name] = t
}

// Flatten gives every tensor by its whole key, which is the name of that input or output in a traced model.
func (d Dict) Flatten() map[string]*tensor.Dense {
	flat := map[string]*tensor.Dense{}
	for name, entry := range d {
		if inner, nested := asDict(entry); nested {
			for key, t := range inner.Flatten() {
				if _, spelledOut := d[join(name, key)]; !spelledOut {
					flat[join(name, key)] = t
				}
			}
		} else if t, ok := entry.(*tensor.Dense); ok {
			flat[name] = t
		}
	}
	return flat
}
