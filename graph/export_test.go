package graph

import (
	"maps"
	"slices"
)

// Ops lists the operations that have a specification.
func Ops() []Op { return slices.Sorted(maps.Keys(specs)) }
