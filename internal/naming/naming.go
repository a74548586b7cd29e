// Package naming hands out unique names for nodes and tensors, and finds names by pattern.
package naming

import (
	"sort"
	"strconv"
)

// Set holds the names that are taken, each with the last suffix that was tried on it.
type Set map[string]int

// Claim returns name if it is free, and otherwise name with the first free suffix: "conv@2".
func (taken Set) Claim(name string) string {
	unique := name
	for taken[unique] > 0 {
		taken[name]++
		unique = name + "@" + strconv.Itoa(taken[name])
	}
	taken[unique] = 1
	return unique
}

// Sorted returns the keys of a map in order. slices.Sorted would add 10 kB to every service.
func Sorted[T any](named map[string]T) []string {
	names := make([]string, 0, len(named))
	for name := range named {
		names = append(names, name)
	}
	sort.SliceStable(names, func(i, j int) bool { return names[i] < names[j] })
	return names
}
