package naming

import (
	"slices"
	"strings"
)

// Matches reports whether a pattern, in which * stands for any text, names a node or a module that holds it.
func Matches(pattern, name string) bool {
	return slices.ContainsFunc(Paths(name), func(path string) bool { return glob(pattern, path) })
}

// Paths lists a name and the modules that hold it: "a.b@2" gives "a", "a.b" and "a.b@2".
func Paths(name string) []string {
	var list []string
	for i, r := range name {
		if i > 0 && strings.ContainsRune("./@", r) {
			list = append(list, name[:i])
		}
	}
	return append(list, name)
}

// glob is not path.Match, to which the slashes and brackets of imported names would be special.
func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, found := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return found && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if found {
			_, text, found = strings.Cut(text, part)
		}
	}
	return found && strings.HasSuffix(text, parts[len(parts)-1])
}
