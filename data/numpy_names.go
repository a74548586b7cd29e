package data

import (
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
)

// What people call the arrays x and y, in lower case. numpy.savez(file, x, y) numbers them.
var (
	inputAliases  = strings.Fields("x images image imgs inputs input features data arr0")
	targetAliases = strings.Fields("y labels label targets target masks arr1")
)

// The words for the splits, with the most wanted first.
var (
	trainingSplits = strings.Fields("train training")
	heldOutSplits  = strings.Fields("val valid validation test testing")
)

// nameUsualArrays renames arrays such as X, or Keras's x_train and y_train, to x and y, unless the file has the names that g takes.
func (o options) nameUsualArrays(members []member, g *graph.Graph) {
	index := func(name string) int { return slices.IndexFunc(members, func(m member) bool { return m.name == name }) }
	// find gives the only array that has one of the aliases, and the word for a split before or after it.
	find := func(aliases []string, split string) int {
		found := -1
		for i, m := range members {
			name := looseName(m.name)
			if g.Find(m.name) != nil && g.Find(m.name).Op == graph.Input || !slices.ContainsFunc(aliases, func(alias string) bool { return name == alias+split || name == split+alias }) {
				continue
			}
			if found >= 0 {
				return -1
			}
			found = i
		}
		return found
	}
	splits := slices.Concat([]string{""}, trainingSplits, heldOutSplits)
	if o.test {
		splits = slices.Concat([]string{""}, heldOutSplits, trainingSplits)
	}
	rename := func(i int, name string) {
		if i >= 0 && index(name) < 0 {
			o.note("the array %q is taken for %s", members[i].name, name)
			members[i].name = name
		}
	}
	split := ""
	if inputs := g.Inputs(); len(inputs) == 1 && index(inputs[0].Name) < 0 && index(inputName) < 0 {
		if at := slices.IndexFunc(splits, func(split string) bool { return find(inputAliases, split) >= 0 }); at >= 0 {
			split = splits[at]
			rename(find(inputAliases, split), inputName)
		} else if len(members) == 1 && members[0].name != targetName {
			rename(0, inputName)
		}
	}
	if !slices.ContainsFunc(g.Outputs, func(out graph.Output) bool { return index(out.Name) >= 0 }) {
		rename(find(targetAliases, split), targetName)
	}
}
