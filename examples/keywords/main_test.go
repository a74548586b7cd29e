package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/testkit"
)

func TestFromFoldersToAStream(t *testing.T) {
	root, pitches := t.TempDir(), map[string]float64{"high": 2000, "low": 400, "silence": 0}
	for word, hertz := range pitches {
		require.NoError(t, os.Mkdir(filepath.Join(root, word), 0o700))
		for i := range 30 {
			sound := testkit.Tone(hertz*(0.85+float64(i)/100), 6000+300*i, 16000)
			require.NoError(t, os.WriteFile(filepath.Join(root, word, fmt.Sprint(i, ".wav")), testkit.WAV(sound, 16000), 0o600))
		}
	}
	var printed strings.Builder
	model := filepath.Join(t.TempDir(), "spotter")
	require.NoError(t, run(t.Context(), &printed, root, model))
	require.Contains(t, printed.String(), "100.00% of 9")

	const header = 44
	pause := make([]float32, 20000)
	stream := testkit.WAV(slices.Concat(pause, testkit.Tone(400, 8000, 16000), pause, testkit.Tone(2000, 8000, 16000), pause), 16000)[header:]
	service := exec.CommandContext(t.Context(), "go", "run", "./service", model)
	service.Stdin = bytes.NewReader(stream)
	heard, err := service.CombinedOutput()
	require.NoError(t, err, string(heard))
	require.Regexp(t, `^1s silence\n\S+ low\n\S+ silence\n\S+ high\n\S+ silence\n$`, string(heard))
}
