package kernels

import "time"

// Under CPU contention a thread is preempted in the middle of a task, and the others wait for milliseconds. No portable
// call reports that, so a team tracks the time that running in parallel has saved.
const (
	// maxLoss is the net loss of time at which a team goes serial.
	maxLoss = time.Millisecond
	// maxSaved caps the time saved: enough to absorb a few lost time slices on a quiet machine.
	maxSaved = 20 * time.Millisecond
	// maxPause bounds how long a team stays serial before it tries again.
	maxPause    = 2 * time.Second
	pauseGrowth = 4
)

// backoff decides whether a team runs its jobs in parallel. Times count from any fixed moment.
type backoff struct{ saved, pause, resume time.Duration }

func (b *backoff) allowsParallel(now time.Duration) bool { return now >= b.resume }

// record notes a parallel job that ended now. gain is its estimated serial time less its actual time.
func (b *backoff) record(now, gain time.Duration) {
	switch b.saved += gain; {
	case b.saved >= maxSaved:
		b.saved, b.pause = maxSaved, 0
	case b.saved < -maxLoss:
		b.pause = min(pauseGrowth*max(b.pause, -b.saved), maxPause)
		b.saved, b.resume = 0, now+b.pause
	}
}

var epoch = time.Now()

// clock reads only the monotonic clock, in half the time of time.Now.
func clock() time.Duration { return time.Since(epoch) }
