package kernels

import "time"

// When other processes hold the cores, a thread loses its own in the middle of a task, and the rest wait for
// milliseconds. No portable call tells of that, so a team keeps count of what sharing its jobs has saved.
const (
	// overdraft is what a team may lose before it has saved anything.
	overdraft = time.Millisecond
	// reserve is the most that it saves up: enough to ride out a few lost time slices on a quiet machine.
	reserve = 20 * time.Millisecond
	// longestPause bounds how long it goes without trying its workers again.
	longestPause = 2 * time.Second
	pauseGrowth  = 4
)

// ledger decides whether a team shares its jobs. Times count from any fixed moment.
type ledger struct{ saved, pause, resume time.Duration }

func (l *ledger) shares(now time.Duration) bool { return now >= l.resume }

// enter notes a job that ended now, and took less than it would have on one thread by the gain.
func (l *ledger) enter(now, gain time.Duration) {
	switch l.saved += gain; {
	case l.saved >= reserve:
		l.saved, l.pause = reserve, 0
	case l.saved < -overdraft:
		l.pause = min(pauseGrowth*max(l.pause, -l.saved), longestPause)
		l.saved, l.resume = 0, now+l.pause
	}
}

var epoch = time.Now()

// clock reads only the monotonic clock, in half the time of time.Now.
func clock() time.Duration { return time.Since(epoch) }
