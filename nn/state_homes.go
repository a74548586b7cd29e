package nn

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/qatkit/qatkit/internal/naming"
)

// PyTorch holds a layer and its batch norm in three ways:
//
//	plain              conv1    bn1
//	fuse_modules_qat   conv1.0  conv1.1
//	prepare_qat        conv1    conv1.bn
//
// A model has the first or the last. This file finds where a state dict has each of the model's modules.

// tree has the paths of the children of each module, in sorted order.
type tree map[string][]string

func treeOf[T any](leaves map[string]T) tree {
	t := tree{}
	for _, path := range naming.Sorted(leaves) {
		t[path] = nil
		for known := false; !known && path != ""; {
			parent, _ := split(path)
			_, known = t[parent]
			t[parent], path = append(t[parent], path), parent
		}
	}
	return t
}

func (t tree) has(path string) bool {
	parent, _ := split(path)
	return slices.Contains(t[parent], path)
}

func (t tree) isNorm(module string) bool { return t.has(join(module, "running_mean")) }

// modules gives the batch norms and the other modules with weights, at a path and below it.
func (t tree) modules(path string) (layers, norms []string) {
	switch {
	case t.isNorm(path):
		norms = []string{path}
	case t.has(join(path, "weight")) || t.has(join(path, "bias")):
		layers = []string{path}
	}
	for _, child := range t[path] {
		moreLayers, moreNorms := t.modules(child)
		layers, norms = append(layers, moreLayers...), append(norms, moreNorms...)
	}
	return layers, norms
}

// locate gives the file's path for one of the model.
func (l *loading) locate(path string) string {
	if home, moved := l.homes[path]; moved {
		return home
	}
	if path == "" {
		return ""
	}
	parent, name := split(path)
	return join(l.locate(parent), name)
}

func (l *loading) findHomes() {
	if !slices.ContainsFunc(naming.Sorted(l.parameters), func(path string) bool { return l.state[path] == nil }) {
		return // lest the place of a tied layer that was saved once pass for a gap in the numbering
	}
	sequences := everyPath[*Sequence](l.parts)
	for _, path := range naming.Sorted(sequences) { // which has outer ones first
		l.renumber(path, sequences[path])
	}
	// A batch norm that both sides have under one path is no candidate for any layer.
	settled := map[string]bool{}
	for path := range l.model {
		if l.model.isNorm(path) && l.file.isNorm(l.locate(path)) {
			settled[l.locate(path)] = true
		}
	}
	for _, path := range naming.Sorted(l.layers) {
		if layer := l.layers[path]; layer.node.Op.Weighted() && layer.Weight != nil {
			l.findLayer(path, settled)
		}
	}
}

// renumber follows a Sequential in which the batch norm and the ReLU of a fused layer have positions of their own.
func (l *loading) renumber(path string, s *Sequence) {
	home, shift, parts := l.locate(path), 0, 0
	for i, m := range s.modules {
		child := join(path, s.names[i])
		if !l.model.has(child) || s.names[i] != strconv.Itoa(i) {
			continue
		}
		at := func(shift int) string { return join(home, strconv.Itoa(i+shift)) }
		holds := func(place string) bool { return l.file.has(place) && l.file.isNorm(place) == l.model.isNorm(child) }
		if !holds(at(shift)) && holds(at(shift+parts)) {
			shift += parts
		}
		l.homes[child], parts = at(shift), 0
		if layer, ok := m.(*Layer); ok && layer.node.Op.Weighted() {
			if layer.BN != nil {
				parts++
			}
			if layer.node.Clip != nil {
				parts++
			}
		}
	}
}

// findLayer finds the homes of a convolution or a linear layer, and of its batch norm.
func (l *loading) findLayer(path string, settled map[string]bool) {
	layer, place := l.layers[path], l.locate(path)
	layers, norms := l.file.modules(place)
	if len(layers) > 1 || len(norms) > 1 || len(layers)+len(norms) == 0 {
		return
	}
	if len(layers) == 1 {
		l.homes[path] = layers[0]
	}
	channels := layer.Weight.value.Shape[:1]
	switch {
	case layer.BN != nil && norms != nil:
		l.homes[join(path, "bn")] = norms[0]
	case layer.BN != nil:
		norm, found := l.normBeside(l.file, place, func(norm string) bool {
			mean := l.state[join(norm, "running_mean")]
			return !settled[norm] && mean != nil && slices.Equal(mean.Shape, channels)
		})
		if found {
			l.homes[join(path, "bn")] = norm
		}
	case norms != nil:
		norm, found := l.normBeside(l.model, path, func(norm string) bool {
			mean := l.named[join(norm, "running_mean")]
			return !settled[l.locate(norm)] && mean != nil && slices.Equal(mean.value.Shape, channels)
		})
		if other := l.homes[norm]; found && l.file.isNorm(other) {
			l.refuse("the batch norm %q could be %q or %q; say which with nn.Rename", norm, other, norms[0])
		} else if found {
			l.homes[norm] = norms[0]
		}
	}
}

// normBeside gives the batch norm of a plain layer among its siblings that fit: the one at the next position, the only
// one, or the one whose name ends alike, as bn2 and conv2 do.
func (l *loading) normBeside(t tree, layer string, fits func(norm string) bool) (norm string, found bool) {
	parent, name := split(layer)
	if position, err := strconv.Atoi(name); err == nil {
		norm = join(parent, strconv.Itoa(position+1))
		return norm, fits(norm)
	}
	ending := func(path string) string {
		_, name := split(path)
		return strings.TrimLeftFunc(name, unicode.IsLetter)
	}
	all := slices.DeleteFunc(slices.Clone(t[parent]), func(norm string) bool { return !fits(norm) })
	alike := slices.DeleteFunc(slices.Clone(all), func(norm string) bool { return len(all) > 1 && ending(norm) != ending(layer) })
	if len(alike) == 1 {
		return alike[0], true
	}
	if len(all) > 1 {
		l.refuse("the batch norm of %q could be any of %q; say which with nn.Rename, from its path in the file to that in the model", layer, all)
	}
	return "", false
}
