//go:build mpi

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// These are Debian's, kept to shared memory and the loopback interface.
const (
	openMPI = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"
	mpich   = "mpiexec.mpich -launcher fork -hosts 127.0.0.1"

	sharedRun = "train prepared.safetensors --data train.npz --val test.npz --batch 16 --epochs 12 --flip --threads 1 --resume"
)

var launchers = map[string]string{"Open MPI": openMPI, "MPICH": mpich}

// job gives a command line, in which qatctl stands for this program. One that hangs is killed.
func job(t *testing.T, format string, args ...any) (*exec.Cmd, *bytes.Buffer) {
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(func() {
		require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded)
		cancel()
	})
	line := regexp.MustCompile(`\bqatctl\b`).ReplaceAllLiteralString(format, self)
	cmd, output := exec.CommandContext(ctx, "sh", "-c", "exec "+fmt.Sprintf(line, args...)), new(bytes.Buffer)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), asChild+"=1"), output, output, time.Second
	return cmd, output
}

func jobSucceeds(t *testing.T, format string, args ...any) string {
	t.Helper()
	cmd, output := job(t, format, args...)
	require.NoError(t, cmd.Run(), "%s\n%s", cmd, output)
	return output.String()
}

// jobSignalled sends a signal to one rank at a random moment after the first checkpoint, and gives what the job printed.
// On a busy machine the job may be over by then, so it has several tries.
func jobSignalled(t *testing.T, random *rand.Rand, signal syscall.Signal, launcher string, size int, out string) string {
	t.Helper()
	for range 5 {
		cmd, output := job(t, `%s -np %d sh -c 'echo $$ >>%[4]s.pids; exec qatctl %[3]s --save-every 2 --log %[4]s.log -o %[4]s'`, launcher, size, sharedRun, out)
		require.NoError(t, cmd.Start())
		steps := 3 + random.IntN(20)
		require.Eventually(t, func() bool {
			log, _ := os.ReadFile(out + ".log")
			return bytes.Count(log, []byte("\n")) >= steps
		}, time.Minute, 100*time.Microsecond)
		pid, err := strconv.Atoi(strings.Fields(string(contentOf(t, out+".pids")))[random.IntN(size)])
		require.NoError(t, err)
		_ = syscall.Kill(pid, signal) // which fails if the rank has ended
		if err := cmd.Wait(); !bytes.Contains(contentOf(t, out), []byte(`\"finished\":true`)) {
			require.Error(t, err, "%s", output)
			return output.String()
		}
		require.NoError(t, errors.Join(os.Remove(out), os.Remove(out+".log"), os.Remove(out+".pids")))
	}
	require.FailNow(t, "no signal stopped the job")
	return ""
}

func TestMPIGivesTheSameBytesOnBothLibrariesAndAfterAKill(t *testing.T) {
	enterWorkspace(t)
	random := rand.New(rand.NewPCG(1, 1))
	for size := 2; size <= 4; size++ {
		whole := fmt.Sprint("whole", size)
		output := jobSucceeds(t, "%s -np %d qatctl %s -o %s", openMPI, size, sharedRun, whole)
		require.Equal(t, 1, strings.Count(output, fmt.Sprint("ranks: ", size)), output)
		require.Equal(t, 1, strings.Count(output, "prepared model"), output)
		jobSucceeds(t, "%s -np %d qatctl %s -o other%[2]d", mpich, size, sharedRun)
		requireSameFiles(t, whole, fmt.Sprint("other", size))

		for i, launcher := range []string{openMPI, mpich} {
			broken := fmt.Sprint("broken", size, "-", i)
			jobSignalled(t, random, syscall.SIGKILL, launcher, size, broken)
			jobSucceeds(t, "%s -np %d qatctl %s -o %s", launcher, size, sharedRun, broken)
			requireSameFiles(t, whole, broken)
		}
		succeeds(t, "convert "+whole+" -o converted")
		require.Equal(t, outputsOf(t, whole), outputsOf(t, "converted"))
		require.Greater(t, accuracyOf(t, "converted", "test.npz"), 0.9)
	}
	require.NotEqual(t, contentOf(t, "whole2"), contentOf(t, "whole3"), "each rank has samples of its own")
}

func TestMPIResumesWithAnotherNumberOfRanks(t *testing.T) {
	enterWorkspace(t)
	jobSignalled(t, rand.New(rand.NewPCG(2, 2)), syscall.SIGKILL, mpich, 2, "out")
	writeText(t, "copy", string(contentOf(t, "out")))
	jobSucceeds(t, "%s -np 3 qatctl %s -o out", openMPI, sharedRun)
	succeeds(t, sharedRun+" -o copy")
	require.Greater(t, min(accuracyOf(t, "out", "test.npz"), accuracyOf(t, "copy", "test.npz")), 0.9)
}

func TestMPIEndsAllRanksWithOneMessage(t *testing.T) {
	enterWorkspace(t)
	for name, launcher := range launchers {
		for flags, message := range map[string]string{
			"--seed 5":           "seed is 0 on rank 0 and 5 on rank 1",
			"--data missing.npz": "rank 1: ",
			"--no-such-flag":     "rank 1: unknown flag: --no-such-flag",
		} {
			cmd, output := job(t, "%s -np 1 qatctl %s -o out : -np 1 qatctl %[2]s -o out %s", launcher, sharedRun, flags)
			require.Error(t, cmd.Run())
			require.Equal(t, 1, strings.Count(output.String(), message), "%s\n%s", name, output)
			require.NoFileExists(t, "out")
		}
	}
	cmd, output := job(t, "env QAT_MPI=libmpi.so.40 %s -np 2 qatctl %s -o out", mpich, sharedRun)
	require.Error(t, cmd.Run())
	require.Contains(t, output.String(), "that library's own launcher")
}

func TestMPISavesWhenOneRankIsInterrupted(t *testing.T) {
	enterWorkspace(t)
	jobSucceeds(t, "%s -np 2 qatctl %s -o whole", mpich, sharedRun)
	output := jobSignalled(t, rand.New(rand.NewPCG(3, 3)), syscall.SIGINT, openMPI, 2, "out")
	require.Equal(t, 1, strings.Count(output, "the same command with --resume continues it"), output)
	jobSucceeds(t, "%s -np 2 qatctl %s -o out", mpich, sharedRun)
	requireSameFiles(t, "whole", "out")
}

func TestMPIPoolsTheMAPOfAllRanks(t *testing.T) {
	t.Chdir(t.TempDir())
	writeDetector(t)
	succeeds(t, "prepare yolox.safetensors --weight-bits 4 --rounding nearest --calibrate coco -o narrow.safetensors"+asDetector)
	for name, launcher := range launchers {
		output := jobSucceeds(t, "%s -np 3 qatctl train narrow.safetensors --data coco --val coco --distill --batch 6 --threads 1 -o '%s'", launcher, name)
		want := jsonOf[struct{ MAP float64 }](t, "eval narrow.safetensors --data coco").MAP
		require.True(t, want > 0.05 && want < 0.95, want)
		require.Regexp(t, fmt.Sprintf(`the start has loss \S+ mAP %.2f%%`, 100*want), output)
	}
}

func TestMPIFromAGoProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "ranks")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-tags", "mpi", "-o", program, "../../examples/ranks").CombinedOutput()
	require.NoError(t, err, "%s", output)
	enterWorkspace(t)
	for name, launcher := range launchers {
		jobSucceeds(t, "%s -np 2 %s untrained.safetensors train.npz '%s'", launcher, program, name)
	}
	requireSameFiles(t, "Open MPI", "MPICH")
}

func TestMPIOverTCP(t *testing.T) {
	if exec.CommandContext(t.Context(), "unshare", "--net", "true").Run() != nil {
		t.Skip("network namespaces need root")
	}
	script, err := filepath.Abs("../../tools/two-hosts")
	require.NoError(t, err)
	enterWorkspace(t)
	output := jobSucceeds(t, "%s -x %s qatctl %s -o remote", script, asChild, sharedRun)
	require.Regexp(t, `ranks: 2(?s:.*)bytes over TCP: \d{6,}`, output)
	jobSucceeds(t, "%s -np 2 qatctl %s -o local", mpich, sharedRun)
	requireSameFiles(t, "local", "remote")
}
