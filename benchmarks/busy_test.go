package benchmarks

import (
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/infer"
)

// BenchmarkBusy gives the median and the 99th percentile of the default threads, over those of one thread.
func BenchmarkBusy(b *testing.B) {
	for _, name := range []string{"dscnn", "audio1d", "mobilenet_v2", "resnet18"} {
		path, cores := quantized(b, name, 8), runtime.NumCPU()
		for _, machine := range []struct {
			name            string
			spinners, procs int
		}{{"idle", 0, cores}, {"busy", cores, cores}, {"procs", 0, 8 * cores}, {"both", cores, 8 * cores}} {
			b.Run(name+"/"+machine.name, func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(machine.procs))
				for range machine.spinners {
					spinner := exec.CommandContext(b.Context(), "sh", "-c", "while kill -0 $PPID; do :; done")
					require.NoError(b, spinner.Start())
					b.Cleanup(func() { _ = spinner.Wait() }) // which reports that it was killed
				}
				var alone, team []time.Duration
				one, all := load(b, path, 1), load(b, path, 0)
				for b.Loop() {
					alone, team = append(alone, latencies(b, one)...), append(team, latencies(b, all)...)
				}
				slices.Sort(alone)
				slices.Sort(team)
				ratio := func(percentile int) float64 {
					return float64(team[len(team)*percentile/100]) / float64(alone[len(alone)*percentile/100])
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ratio(50), "median-ratio")
				b.ReportMetric(ratio(99), "p99-ratio")
			})
		}
	}
}

// latencies times runs for a second.
func latencies(b *testing.B, m *infer.Model) (times []time.Duration) {
	x, y := noise(m.Inputs()[0].Shape...), new(infer.Tensor)
	for end := time.Now().Add(time.Second); time.Now().Before(end); {
		start := time.Now()
		err := m.RunInto(b.Context(), y, x)
		times = append(times, time.Since(start))
		require.NoError(b, err)
	}
	return times
}
