package data

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/rawbytes"
)

// Array is a named, row-major array. One of its slices holds the elements, except that Floats may hold a copy of Int64s.
type Array struct {
	Name   string
	Shape  []int
	Floats []float32
	Uint8s []uint8
	Int8s  []int8
	// Int64s holds integers exactly, and a uint64 by its bit pattern. Type is their dtype in a file; empty means int64.
	Int64s []int64
	Type   graph.DType
	// Integer says that the elements are, or were stored as, integers.
	Integer bool
}

// AsFloats returns the elements as float32: Floats itself, or a converted copy.
func (a Array) AsFloats() []float32 {
	if a.Floats != nil {
		return a.Floats
	}
	floats := make([]float32, len(a.Uint8s)+len(a.Int8s)+len(a.Int64s))
	a.copyTo(floats, 0)
	return floats
}

// copyTo fills dst with the elements from first on.
func (a *Array) copyTo(dst []float32, first int) {
	switch {
	case len(a.Uint8s) > 0:
		toFloats(dst, a.Uint8s[first:])
	case len(a.Int8s) > 0:
		toFloats(dst, a.Int8s[first:])
	case len(a.Floats) == 0:
		for i := range dst {
			dst[i] = a.Type.ToFloat(a.Int64s[first+i])
		}
	default:
		copy(dst, a.Floats[first:])
	}
}

type number interface{ int | rawbytes.Number }

func toFloats[T number](dst []float32, src []T) {
	for i, v := range src[:len(dst)] {
		dst[i] = float32(v)
	}
}

func (a *Array) validate() error {
	if err := graph.CheckShape(a.Shape); err != nil {
		return fmt.Errorf("array %q: %w", a.Name, err)
	}
	count, lengths := graph.Elements(a.Shape), []int{cmp.Or(len(a.Int64s), len(a.Floats)), len(a.Uint8s), len(a.Int8s)}
	if slices.Sort(lengths); !slices.Equal(lengths, []int{0, 0, count}) || len(a.Floats) > 0 && len(a.Floats) != count {
		return fmt.Errorf("array %q: the shape %v needs %d elements, in just one of Floats, Uint8s, Int8s and Int64s", a.Name, a.Shape, count)
	}
	return nil
}

// FromArrays returns a dataset that shares the memory of the arrays, whose first axis indexes the samples. Targets are optional.
func FromArrays(inputs, targets []Array) (Set, error) {
	if len(inputs) == 0 {
		return nil, errors.New("a set needs an input")
	}
	s := &arraySet{arrays: slices.Concat(inputs, targets)}
	for i, a := range s.arrays {
		if err := a.validate(); err != nil {
			return nil, err
		}
		if len(a.Shape) == 0 {
			return nil, fmt.Errorf("array %q is a single number; its first axis must count the samples", a.Name)
		}
		if first := inputs[0]; a.Shape[0] != first.Shape[0] {
			return nil, fmt.Errorf("array %q has %d samples, but %q has %d", a.Name, a.Shape[0], first.Name, first.Shape[0])
		}
		s.fields = append(s.fields, Field{
			Name: a.Name, Shape: slices.Clone(a.Shape[1:]), Target: i >= len(inputs), Integer: a.Integer || len(a.Floats) == 0,
		})
	}
	return s, nil
}

type arraySet struct {
	arrays []Array
	fields []Field
}

func (s *arraySet) Len() int        { return s.arrays[0].Shape[0] }
func (s *arraySet) Fields() []Field { return s.fields }

func (s *arraySet) Read(dst []float32, field int, indices []int) error {
	size := graph.Elements(s.fields[field].Shape)
	for i, index := range indices {
		s.arrays[field].copyTo(dst[i*size:][:size], index*size)
	}
	return nil
}

// moveAxis is numpy.moveaxis, into new memory.
func (a *Array) moveAxis(from, to int) {
	move := func(list []int) []int {
		return slices.Insert(slices.Delete(slices.Clone(list), from, from+1), to, list[from])
	}
	strides := move(rowMajorStrides(a.Shape))
	a.Shape = move(a.Shape)
	a.straighten(strides)
}
