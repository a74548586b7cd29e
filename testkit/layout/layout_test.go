// Package layout_test holds the tree to the table of packages in docs/development.md.
package layout_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/qatkit/qatkit/"

var root = os.DirFS("../..")

// floors gives the row of each package or folder that the table names.
func floors(t *testing.T) map[string]int {
	page, err := fs.ReadFile(root, "docs/development.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| Package | Job |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for row, line := range strings.Split(table, "\n")[2:] {
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
			_, err := fs.Stat(root, strings.TrimSuffix(name[1], "/..."))
			assert.NoError(t, err)
			rows[name[1]] = row + 1
		}
	}
	return rows
}

// floorOf gives 0 for a package that the table lacks. What is internal to a package is on its floor.
func floorOf(rows map[string]int, pkg string) int {
	pkg, _, _ = strings.Cut(pkg, "/internal/")
	floor := rows[pkg]
	for ; floor == 0 && pkg != "."; pkg = path.Dir(pkg) {
		floor = rows[pkg+"/..."]
	}
	return floor
}

func TestImportsGoOnlyDownTheTable(t *testing.T) {
	rows, imports := floors(t), 0
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == "testdata" || name != "." && name[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		require.NoError(t, err)
		floor := floorOf(rows, path.Dir(name))
		assert.NotZero(t, floor, "%s is not in the table", path.Dir(name))
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
				imports++
				assert.LessOrEqual(t, floorOf(rows, imported), floor, "%s imports %s", name, imported)
				assert.False(t, spec.Name != nil && spec.Name.Name == "_", "%s imports %s for its side effects", name, imported)
			}
		}
		return nil
	}))
	require.NotZero(t, imports)
}
