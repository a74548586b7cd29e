package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommandsOfEveryPageRun(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	commands := 0
	for _, page := range append(pages, "../../README.md") {
		text := string(contentOf(t, page))
		lines := regexp.MustCompile(`(?m)^qatctl .*\n`).FindAllString(text, -1)
		if len(lines) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			enterWorkspaceOf(t, text)
			commands += runScript(t, strings.Join(lines, ""))
		})
	}
	require.Greater(t, commands, 30)
}

// enterWorkspaceOf adds to the workspace the files that only a page names.
func enterWorkspaceOf(t *testing.T, page string) {
	if strings.Contains(page, "minilm/") {
		inHub(t)
		require.NoError(t, os.Rename("encoder", "minilm"))
		table := strings.Replace(string(contentOf(t, "questions.csv")), "topic,question", "category,text", 1)
		writeText(t, "train.csv", table)
		writeText(t, "test.csv", table)
		return
	}
	enterWorkspace(t)
	if strings.Contains(page, "--mean 0.5 --std 0.25") { // the workspace's model takes other inputs
		succeeds(t, "train untrained.safetensors --data photos/ --mean 0.5 --std 0.25 --classes names.txt --epochs 40 --lr 0.02 -o normalized")
		succeeds(t, "export normalized -o model.onnx")
	}
	if strings.Contains(page, "yolox.onnx") {
		writeDetector(t)
	}
	for _, name := range regexp.MustCompile(`(unet|spotter|sensor|yolox)\.onnx`).FindAllStringSubmatch(page, -1) {
		succeeds(t, "export "+name[1]+".safetensors -o "+name[0])
	}
	if _, block, ok := strings.Cut(page, "```yaml\n"); ok {
		block, _, _ = strings.Cut(block, "```")
		writeText(t, "layers.yaml", block)
	}
}
