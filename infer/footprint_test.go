package infer_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("the go command is not on the path")
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

func TestImportsOnlyTheStandardLibraryAndSys(t *testing.T) {
	modules := goTool(t, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".")
	require.Subset(t, []string{"github.com/qatkit/qatkit", "golang.org/x/sys"}, strings.Fields(modules))
}

func TestStrippedProgramIsUnderFiveMegabytes(t *testing.T) {
	program := filepath.Join(t.TempDir(), "service")
	goTool(t, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./testdata/service")
	info, err := os.Stat(program)
	require.NoError(t, err)
	t.Logf("%d bytes", info.Size())
	require.Less(t, info.Size(), int64(5_000_000))
}
