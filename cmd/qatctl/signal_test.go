//go:build unix

package main

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// signalled runs qatctl as a process, and sends it a signal a while after the file named log has
// that many lines. The code of a process that the signal ended is -1.
func signalled(t *testing.T, line string, lines int, while time.Duration, signal os.Signal) outcome {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	var stdout, stderr strings.Builder
	child := exec.CommandContext(t.Context(), self, strings.Fields(line)...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), asChild+"=1"), &stdout, &stderr
	if err = child.Start(); errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated test binary cannot start itself")
	}
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for len(ended) == 0 {
		if log, _ := os.ReadFile("log"); bytes.Count(log, []byte("\n")) >= lines {
			time.Sleep(while)
			_ = child.Process.Signal(signal) // it may have ended
			break
		}
		time.Sleep(time.Millisecond)
	}
	if err := <-ended; err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return outcome{child.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestAKilledRunResumesToTheSameBytes(t *testing.T) {
	enterElaborate(t)
	const line = elaborate + "--epochs 24 "
	succeeds(t, line+"-o whole --log whole.jsonl")
	want := metricsOf(t, "whole.jsonl")

	// A checkpoint at every step makes it likely that a kill falls within a write.
	random, kills := rand.New(rand.NewPCG(3, 4)), 0
	for round := 0; kills < 8; round++ { // on a busy machine, a run may end before its signal
		require.Less(t, round, 20)
		require.NoError(t, errors.Join(os.RemoveAll("killed"), os.RemoveAll("log")))
		for lines := 0; lines < len(want); lines += 8 + random.IntN(16) {
			while := time.Duration(random.IntN(3000)) * time.Microsecond
			if o := signalled(t, line+"-o killed --log log --save-every 1", lines, while, os.Kill); o.code != 0 {
				require.Equal(t, -1, o.code, o.stderr)
				kills++
			}
		}
		succeeds(t, line+"-o killed --log log")
		requireSameFiles(t, "whole", "killed")
		require.Equal(t, want, metricsOf(t, "log"))
	}
}

func TestASignalWritesACheckpoint(t *testing.T) {
	// Under nohup, a child would inherit an ignored SIGHUP unless this process handles it.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			enterWorkspace(t)
			const line = "train prepared.safetensors --data train.npz --epochs 1000000 --save-every 1000000 --keep-last --resume --log log -o out"
			o := signalled(t, line, 3, 0, signal)
			require.Equal(t, exitFailure, o.code, o.stderr)
			require.Empty(t, o.stdout)
			said := regexp.MustCompile(`interrupted after step (\d+); out holds the run`).FindStringSubmatch(o.stderr)
			require.NotNil(t, said, o.stderr)
			before := metricsOf(t, "log")
			require.Equal(t, said[1], strconv.Itoa(len(before)))
			succeeds(t, "convert out -o converted")

			// A step has half of the data, so the next epoch to end shows where the run went on.
			o = cancelledAt(t, "epoch", line)
			require.Contains(t, o.stderr, "epoch "+strconv.Itoa(len(before)/2+1)+"/")
			require.Equal(t, before, metricsOf(t, "log")[:len(before)])
		})
	}
}
