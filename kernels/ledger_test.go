package kernels

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLedgerPausesWhileSharingLoses(t *testing.T) {
	const slice = 4 * time.Millisecond
	var l ledger
	now, tries := time.Duration(0), 0
	for ; now < time.Minute; now += time.Millisecond {
		if l.shares(now) {
			l.enter(now, -slice)
			tries++
		}
	}
	require.InDelta(t, time.Minute/longestPause, tries, 5)

	for now += longestPause; l.saved < reserve; now += time.Millisecond {
		require.True(t, l.shares(now))
		l.enter(now, time.Millisecond)
	}
	l.enter(now, -2*slice)
	require.True(t, l.shares(now), "a quiet machine may lose a few slices")
	l.enter(now, -reserve)
	require.False(t, l.shares(now))
	require.True(t, l.shares(now+10*slice), "the long pause is forgotten")
}

func TestPausedTeamKeepsToItsCaller(t *testing.T) {
	team := NewTeam(3)
	team.ledger.enter(clock()+time.Hour, -time.Second)
	var threads []int
	team.Run(3, func(thread, _ int) {
		time.Sleep(time.Millisecond) // room for a worker to start
		threads = append(threads, thread)
	})
	require.Equal(t, []int{0, 0, 0}, threads)
}
