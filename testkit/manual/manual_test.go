// Package manual_test checks the manual's Go code, links and length. Its commands run in cmd/qatctl.
package manual_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var root = os.DirFS("../..")

// pages gives the text of each page by its path.
func pages(t *testing.T) map[string]string {
	names, err := fs.Glob(root, "docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, "README.md", "CHANGELOG.md") {
		text, err := fs.ReadFile(root, name)
		require.NoError(t, err)
		texts[name] = strings.ReplaceAll(string(text), "\r", "")
	}
	return texts
}

func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for _, text := range pages(t) {
		words += len(strings.Fields(text))
	}
	assert.LessOrEqual(t, len(pages(t)), 14)
	assert.LessOrEqual(t, words, 18000)
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts, links := pages(t), 0
	for name, text := range texts {
		for _, link := range regexp.MustCompile(`]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			links++
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := fs.Stat(root, target)
			assert.NoError(t, err, name)
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(link[2], "-", "[ -]") + `$`)
			assert.True(t, link[2] == "" || heading.MatchString(texts[target]), "%s links to %s#%s", name, target, link[2])
		}
	}
	assert.NotZero(t, links)
}

// prelude declares what the excerpts take for granted.
const prelude = `package excerpt
import (
	"context"; "fmt"; "image"; "net/http"; "time"
	"github.com/qatkit/qatkit/data"; "github.com/qatkit/qatkit/fused"; "github.com/qatkit/qatkit/infer"
	"github.com/qatkit/qatkit/infer/text"; "github.com/qatkit/qatkit/nn"; "github.com/qatkit/qatkit/onnx"
	"github.com/qatkit/qatkit/preprocess/imagefile"; "github.com/qatkit/qatkit/qat"; "github.com/qatkit/qatkit/train"
	"gorgonia.org/tensor"
)
var (
	ctx context.Context; request *http.Request; img image.Image; documents []string; pixels, chunk []float32
	model *nn.Layer; value, step *nn.Value; prepared *qat.Model; inputs, labels []*tensor.Dense
	m *infer.Model; x infer.Tensor
)
`

func TestGoCodeTypeChecks(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	files, blocks := token.NewFileSet(), 0
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(pkg string) (io.ReadCloser, error) {
		archive, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", pkg).Output()
		require.NoError(t, err, pkg)
		return os.Open(strings.TrimSpace(string(archive)))
	})}
	for name, text := range pages(t) {
		for _, block := range strings.Split(text, "```go\n")[1:] {
			blocks++
			source, _, _ := strings.Cut(block, "```")
			if strings.HasPrefix(source, "type ") {
				source = prelude + source
			} else if !strings.HasPrefix(source, "package ") {
				source = prelude + "func _() {\n" + source + "}"
			}
			file, err := parser.ParseFile(files, name, source, 0)
			require.NoError(t, err)
			config.Error = func(err error) {
				if !strings.Contains(err.Error(), "and not used") { // an excerpt need not use its results
					t.Error(err)
				}
			}
			_, _ = config.Check(name, files, []*ast.File{file}, nil)
		}
	}
	assert.NotZero(t, blocks)
}
