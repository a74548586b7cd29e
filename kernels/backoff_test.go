package kernels

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBackoffPausesWhileSharingLoses(t *testing.T) {
	const slice = 4 * time.Millisecond
	var b backoff
	now, tries := time.Duration(0), 0
	for ; now < time.Minute; now += time.Millisecond {
		if b.allowsParallel(now) {
			b.record(now, -slice)
			tries++
		}
	}
	require.InDelta(t, time.Minute/maxPause, tries, 5)

	for now += maxPause; b.saved < maxSaved; now += time.Millisecond {
		require.True(t, b.allowsParallel(now))
		b.record(now, time.Millisecond)
	}
	b.record(now, -2*slice)
	require.True(t, b.allowsParallel(now), "a quiet machine may lose a few slices")
	b.record(now, -maxSaved)
	require.False(t, b.allowsParallel(now))
	require.True(t, b.allowsParallel(now+10*slice), "the long pause is forgotten")
}

func TestPausedTeamKeepsToItsCaller(t *testing.T) {
	team := NewTeam(3)
	team.backoff.record(clock()+time.Hour, -time.Second)
	var threads []int
	team.Run(3, func(thread, _ int) {
		time.Sleep(time.Millisecond) // room for a worker to start
		threads = append(threads, thread)
	})
	require.Equal(t, []int{0, 0, 0}, threads)
}
