package data

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/qatkit/qatkit/data/internal/sheet"
)

// looseName is alike for names that differ only in letter case, spacing, Unicode form or leading zeros.
func looseName(name string) string {
	if number, err := strconv.Atoi(name); err == nil {
		return strconv.Itoa(number)
	}
	return sheet.Fold(name)
}

// numbering finds the label of a class by its name.
type numbering struct{ exact, loose map[string]int }

func numberingOf(names []string) numbering {
	n := numbering{map[string]int{}, map[string]int{}}
	for label, name := range slices.Backward(names) {
		n.exact[name] = label
	}
	for name, label := range n.exact {
		if _, taken := n.loose[looseName(name)]; taken {
			label = -1
		}
		n.loose[looseName(name)] = label
	}
	return n
}

// find takes another spelling of a name if only one class has it.
func (n numbering) find(name string) (label int, found bool) {
	if label, found = n.exact[name]; !found {
		label, found = n.loose[looseName(name)]
	}
	return label, found && label >= 0
}

// classesAmong gives the commonest spelling of each name, from how often each occurs. Spellings stay apart if they are single
// letters, or as many as the model has outputs.
func (o options) classesAmong(counts map[string]int, outputs int) (classes []string) {
	usual := map[string]string{}
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(b, a)) }) {
		key := looseName(name)
		if other, taken := usual[key]; taken && len([]rune(key)) > 1 && (len(counts) != outputs || o.ownClasses) {
			o.note("the class %+q is taken for %+q; --classes FILE can keep them apart", name, other)
			continue
		}
		usual[key], classes = name, append(classes, name)
	}
	slices.Sort(classes)
	return classes
}

func noSuchClass(what string, names []string) error {
	return fmt.Errorf("%s is none of the model's %d classes, which begin with %q; rename it, or give the model other class names or a new head",
		what, len(names), names[:min(len(names), 10)])
}
